//! Holding our record of a sequence against AMD's.

use std::collections::BTreeSet;

use super::allowed::Allowance;
use super::record::{Kind, Observation, Record};

#[derive(Clone, Debug)]
pub struct Difference {
    pub step: usize,
    pub subject: String,
    pub ours: String,
    pub amd: String,
    /// What differences with one cause are likely to share.
    pub signature: String,
}

#[derive(Default)]
pub struct Comparison {
    /// The first that is not allowed. Nothing after it is compared.
    pub difference: Option<Difference>,
    /// Where AMD's runtime crashed or hung, and so left the rest without a referee.
    pub amd_crash: Option<String>,
    /// The positions of the allowances that were needed.
    pub allowed: Vec<usize>,
    /// The steps that were not compared to their ends, and may have left different things behind.
    pub parted: Vec<usize>,
    /// The exports of which a successful call had the same effect on both.
    pub reached: BTreeSet<String>,
    pub calls: usize,
}

impl Difference {
    /// At least one of the two is there.
    fn between(step: usize, ours: Option<&Observation>, amd: Option<&Observation>) -> Self {
        let first = ours.or(amd).expect("something was observed");
        let [ours, amd] = [ours, amd].map(|side| match side {
            Some(it) if it.has_subject_of(first) => it.value.clone(),
            Some(it) => format!("{} {}", it.subject(), it.value),
            None => "nothing".to_owned(),
        });
        let is_word = |value: &str| !value.contains(|c: char| c.is_ascii_digit() || c == ' ');
        let values = [&ours, &amd].map(|value| if is_word(value) { value } else { "" });
        let signature = format!("{} {} {values:?}", first.export, first.label);
        Self { step, subject: first.subject(), ours, amd, signature }
    }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\nours {}; AMD's {}", self.subject, self.ours, self.amd)
    }
}

impl Comparison {
    pub fn of(ours: &Record, amd: &Record, allowances: &[Allowance]) -> Self {
        let mut comparison = Self::default();
        comparison.difference = comparison.first_difference(ours, amd, allowances).or_else(|| {
            // Nothing excuses a crash of ours.
            Some(Difference::between(ours.steps.len() - 1, Some(ours.crash()?), None))
        });
        if ours.crash().is_some() {
            comparison.parted.clear();
        }
        comparison
    }

    fn first_difference(
        &mut self,
        ours: &Record,
        amd: &Record,
        allowances: &[Allowance],
    ) -> Option<Difference> {
        for (step, (ours, amd)) in ours.steps.iter().zip(&amd.steps).enumerate() {
            for index in 0..ours.len().max(amd.len()) {
                let (ours, amd) = (ours.get(index), amd.get(index));
                if let Some(crash) = amd.filter(|it| it.kind == Kind::Crash) {
                    self.amd_crash = Some(format!("{} {}", crash.subject(), crash.value));
                    return None;
                }
                let alike = ours.zip(amd).filter(|(ours, amd)| ours.has_subject_of(amd));
                if let Some((ours, _)) = alike.filter(|(ours, amd)| ours.agrees_with(amd)) {
                    self.count(ours);
                    continue;
                }
                let found = Difference::between(step, ours, amd);
                let covers = |it: &Allowance| it.covers(&found.subject, &found.ours, &found.amd);
                let Some(allowance) = allowances.iter().position(covers) else {
                    return Some(found);
                };
                self.allowed.push(allowance);
                if allowances[allowance].lasting {
                    return None;
                }
                // After another status, the operation has gone another way.
                if alike.is_none_or(|(ours, _)| ours.label == "status") {
                    self.parted.push(step);
                    break;
                }
            }
        }
        None
    }

    fn count(&mut self, agreed: &Observation) {
        match agreed.kind {
            Kind::Call => self.calls += 1,
            Kind::Effect | Kind::Held => _ = self.reached.insert(agreed.export.clone()),
            Kind::Fact | Kind::Crash => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = "call\tf\t(1)\tstatus\tok\n";

    fn compare(ours: &str, amd: &str, allowance: Option<&str>) -> Comparison {
        let [ours, amd] = [ours, amd].map(|lines| {
            Record::parse_all(&format!("sequence\nstep\n{lines}"), "signal: 11").remove(0)
        });
        let allowance = allowance
            .map(|row| toml::from_str(&format!("{row}\nground = 'corruption'\nreason = ''")));
        Comparison::of(&ours, &amd, &Vec::from_iter(allowance.map(Result::unwrap)))
    }

    fn with(kind: &str, value: &str) -> String {
        format!("{CALL}{kind}\tf\t(1)\tdata\t{value}\nend\n")
    }

    #[test]
    fn only_an_effect_that_agrees_reaches_an_export() {
        let reaches = |ours: &str, amd: &str| !compare(ours, amd, None).reached.is_empty();
        assert!(reaches(&with("effect", "1"), &with("effect", "1")));
        assert!(!reaches(&with("effect", "1"), &with("effect", "2")));
        assert!(!reaches(&with("fact", "1"), &with("fact", "1")));
    }

    #[test]
    fn memory_may_be_twice_amds_and_the_slack() {
        let differs = |ours| compare(&with("held", ours), &with("held", "100 5"), None).difference;
        assert!(differs("205 5").is_none() && differs("206 5").is_some());
    }

    #[test]
    fn a_missing_observation_is_a_difference() {
        let found = compare(&format!("{CALL}end\n"), &with("effect", "1"), None).difference;
        assert_eq!(found.unwrap().ours, "nothing");
    }

    #[test]
    fn a_crash_of_amds_has_no_referee_but_one_of_ours_is_a_fault() {
        let (whole, cut) = (format!("{CALL}end\n"), "call\tf\t(1)\tstatus\t");
        let theirs = compare(&whole, cut, None);
        assert!(theirs.difference.is_none() && theirs.amd_crash.is_some());
        for amd in [&whole, cut] {
            let found = compare(cut, amd, Some("subject = 'f'")).difference;
            assert_eq!(found.unwrap().ours, "signal: 11");
        }
    }

    #[test]
    fn an_allowance_covers_only_what_it_names() {
        let differs =
            |row| compare(&with("effect", "1"), &with("effect", "2"), Some(row)).difference;
        assert!(differs("subject = 'f.*data'\namd = '2'").is_none());
        assert!(differs("subject = 'f.*data'\namd = '3'").is_some());
        assert!(differs("subject = 'g'").is_some());
    }
}
