//! What a driver saw of one sequence, in the lines that `differential/driver.cpp` writes.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A call's status.
    Call,
    /// Something that a successful call did.
    Effect,
    /// The same for an amount of memory, which need only be near AMD's.
    Held,
    Fact,
    /// The process ended here.
    Crash,
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub kind: Kind,
    pub export: String,
    /// For the reader. They name addresses, and so are not compared.
    arguments: String,
    pub label: String,
    pub value: String,
}

impl Observation {
    fn parse(line: &str) -> Option<Self> {
        let [kind, export, arguments, label, value] = *Vec::from_iter(line.split('\t')) else {
            return None;
        };
        let kind = match kind {
            "call" => Kind::Call,
            "effect" => Kind::Effect,
            "held" => Kind::Held,
            _ => Kind::Fact,
        };
        let [export, arguments, label, value] = [export, arguments, label, value].map(Into::into);
        Some(Self { kind, export, arguments, label, value })
    }

    /// The call with its arguments, and which thing about it this is.
    pub fn subject(&self) -> String {
        format!("{}{}: {}", self.export, self.arguments, self.label)
    }

    pub fn has_subject_of(&self, other: &Self) -> bool {
        (&self.export, &self.label) == (&other.export, &other.label)
    }

    /// With one that has its subject.
    pub fn agrees_with(&self, amd: &Self) -> bool {
        let numbers = |it: &Self| -> Option<(u64, u64)> {
            let (bytes, slack) = it.value.split_once(' ').filter(|_| it.kind == Kind::Held)?;
            bytes.parse().ok().zip(slack.parse().ok())
        };
        match numbers(self).zip(numbers(amd)) {
            Some(((ours, slack), (amd, _))) => ours <= amd.saturating_mul(2).saturating_add(slack),
            None => self.value == amd.value,
        }
    }
}

/// The observations of each step. One more step, the last, destroys what the sequence made.
#[derive(Debug, Default)]
pub struct Record {
    pub steps: Vec<Vec<Observation>>,
}

impl Record {
    /// The records of one process. If it did not finish the last, that ends in a crash.
    pub fn parse_all(text: &str, ending: &str) -> Vec<Self> {
        let (mut records, mut open) = (Vec::new(), None);
        for line in text.lines() {
            match (line, &mut open) {
                ("sequence", _) => open = Some(Self::default()),
                ("step", Some(record)) => record.steps.push(Vec::new()),
                ("end", _) => records.extend(open.take()),
                (_, Some(Self { steps })) => {
                    steps.last_mut().into_iter().for_each(|it| it.extend(Observation::parse(line)));
                }
                _ => {}
            }
        }
        records.extend(open.map(|record| record.ended_by(ending)));
        records
    }

    fn ended_by(mut self, ending: &str) -> Self {
        let mut step = self.steps.pop().unwrap_or_default();
        let unfinished = step.pop_if(|last| last.kind == Kind::Call && last.value.is_empty());
        let site = unfinished.unwrap_or_else(|| Observation {
            kind: Kind::Crash,
            export: step.last().map_or("setting up".into(), |last| last.export.clone()),
            arguments: step.last().map(|last| last.arguments.clone()).unwrap_or_default(),
            label: "afterwards".into(),
            value: String::new(),
        });
        step.push(Observation { kind: Kind::Crash, value: ending.to_owned(), ..site });
        self.steps.push(step);
        self
    }

    pub fn crash(&self) -> Option<&Observation> {
        self.steps.last()?.last().filter(|last| last.kind == Kind::Crash)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().flatten().try_for_each(|it| match it.kind {
            Kind::Call | Kind::Crash => writeln!(f, "  {} {}", it.subject(), it.value),
            _ => writeln!(f, "      {}: {}", it.label, it.value),
        })
    }
}
