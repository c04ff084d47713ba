//! Results held against expectations, as a table and as JUnit XML.

use std::fmt;
use std::time::Duration;

use crate::Finished;
use crate::expectations::KnownFailure;

/// The one reason for which a whole suite may be skipped.
pub(crate) const NO_NVIDIA_GPU: &str = "there is no NVIDIA GPU";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Skipped(String),
    Failed(String),
    /// It failed, but so it does on AMD's libraries alone.
    NoReferee(String),
}

impl Verdict {
    pub fn failure_of(Finished { ending, output, .. }: &Finished) -> Self {
        Self::Failed(format!("{ending}\n{output}"))
    }
}

/// What one case, or one program without cases, did.
#[derive(Debug)]
pub struct Outcome {
    pub name: String,
    pub verdict: Verdict,
    pub time: Duration,
}

impl Outcome {
    pub fn untimed(name: &str, verdict: Verdict) -> Self {
        Self { name: name.to_owned(), verdict, time: Duration::ZERO }
    }

    pub fn skipped(name: &str, why: &str) -> Self {
        Self::untimed(name, Verdict::Skipped(why.to_owned()))
    }

    /// What stops one program from being built or run fails that program only.
    pub fn not_run(name: &str, error: &anyhow::Error) -> Self {
        Self::untimed(name, Verdict::Failed(format!("{}\n{error}", error.root_cause())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Passed,
    Skipped,
    KnownFailure,
    NoReferee,
    Failed,
}

struct Row {
    name: String,
    standing: Standing,
    detail: String,
    time: Duration,
}

pub(crate) struct Section {
    title: String,
    rows: Vec<Row>,
}

/// The results of a suite, one section for each configuration. `Display` gives the table.
#[derive(Default)]
pub struct Report {
    pub(crate) sections: Vec<Section>,
    /// The cases that a sample did not reach.
    pub(crate) left_out: usize,
}

/// How many rows have each standing, in their order.
fn tally<'a>(rows: impl IntoIterator<Item = &'a Row>) -> [usize; 5] {
    let mut counts = [0; 5];
    rows.into_iter().for_each(|row| counts[row.standing as usize] += 1);
    counts
}

impl Report {
    pub(crate) fn add<'a>(
        &mut self,
        title: String,
        outcomes: Vec<Outcome>,
        known_failure: impl Fn(&str) -> Option<&'a KnownFailure>,
    ) {
        let judge = |Outcome { name, verdict, time }| {
            let (standing, detail) = match (verdict, known_failure(&name)) {
                (Verdict::Skipped(why), _) => (Standing::Skipped, why),
                (Verdict::Passed, None) => (Standing::Passed, String::new()),
                (Verdict::Failed(why), None) => (Standing::Failed, why),
                (Verdict::NoReferee(why), None) => (Standing::NoReferee, why),
                (Verdict::Failed(_) | Verdict::NoReferee(_), Some(known)) => {
                    (Standing::KnownFailure, known.cause.clone())
                }
                // The toolchain's packages change under us, and may mend their own faults.
                (Verdict::Passed, Some(known)) if known.is_amds() => {
                    (Standing::Passed, format!("AMD's fault is gone: {}", known.cause))
                }
                (Verdict::Passed, Some(KnownFailure { cause, .. })) => (
                    Standing::Failed,
                    format!("passed, but the expectations say that it fails: {cause}"),
                ),
            };
            Row { name, standing, detail, time }
        };
        self.sections.push(Section { title, rows: outcomes.into_iter().map(judge).collect() });
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.sections.iter().flat_map(|section| &section.rows)
    }

    /// Whether every result was the expected one, and something passed if anything could.
    pub fn is_success(&self) -> bool {
        let lacks_gpu = self.rows().any(|row| row.detail == NO_NVIDIA_GPU);
        let [passed, .., failed] = tally(self.rows());
        failed == 0 && (passed > 0 || lacks_gpu)
    }

    pub fn junit_xml(&self) -> String {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for Section { title, rows } in &self.sections {
            let [_, skipped, known, unjudged, failed] = tally(rows);
            let (title, tests, skipped) = (escape(title), rows.len(), skipped + known + unjudged);
            xml += &format!(
                "  <testsuite name=\"{title}\" tests=\"{tests}\" failures=\"{failed}\" skipped=\"{skipped}\">\n"
            );
            for row in rows {
                let (name, detail) = (escape(&row.name), escape(&row.detail));
                let summary = detail.lines().next().unwrap_or_default();
                let brief = |label| format!("<skipped message=\"{label}{summary}\"/>");
                let full =
                    |tag, label| format!("<{tag} message=\"{label}{summary}\">{detail}</{tag}>");
                let body = match row.standing {
                    Standing::Passed => String::new(),
                    Standing::Skipped => brief(""),
                    Standing::KnownFailure => brief("known failure: "),
                    Standing::NoReferee => full("skipped", "no referee: "),
                    Standing::Failed => full("failure", ""),
                };
                let time = row.time.as_secs_f64();
                xml += &format!("    <testcase classname=\"{title}\" name=\"{name}\" ");
                xml += &format!("time=\"{time:.3}\">{body}</testcase>\n");
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

fn escape(text: &str) -> String {
    let text =
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// How much of a failure's output the table shows. JUnit has all of it.
        const LAST_LINES: usize = 12;
        let program = |row: &Row| row.name.split("::").next().unwrap_or_default().to_owned();

        writeln!(f, "{}", self.title)?;
        let heads = ["passed", "skipped", "known", "no referee", "failed"].map(str::to_owned);
        let mut table = vec![("program".to_owned(), heads, "seconds".to_owned())];
        for rows in self.rows.chunk_by(|a, b| program(a) == program(b)) {
            let time: f64 = rows.iter().map(|row| row.time.as_secs_f64()).sum();
            table.push((
                program(&rows[0]),
                tally(rows).map(|it| it.to_string()),
                format!("{time:.2}"),
            ));
        }
        for (name, [passed, skipped, known, unjudged, failed], time) in table {
            let counts = format!("{passed:>7}{skipped:>8}{known:>7}{unjudged:>12}{failed:>7}");
            writeln!(f, "  {name:<36}{counts}{time:>9}")?;
        }
        for row in &self.rows {
            let label = match row.standing {
                Standing::Passed if row.detail.is_empty() => continue,
                Standing::Passed => "passed",
                Standing::NoReferee => "no referee",
                Standing::Skipped => "skipped",
                Standing::KnownFailure => "known",
                Standing::Failed => "FAILED",
            };
            let mut lines = row.detail.lines().filter(|line| !line.is_empty());
            writeln!(f, "  {label} {}: {}", row.name, lines.next().unwrap_or_default())?;
            let lines: Vec<_> = lines.collect();
            for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
                writeln!(f, "      {line}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sections.iter().try_for_each(|section| writeln!(f, "{section}"))?;
        let [passed, skipped, known, unjudged, failed] = tally(self.rows());
        write!(f, "{passed} passed, {skipped} skipped, {known} known to fail, {failed} failed")?;
        let remarks = [(unjudged, "with no referee"), (self.left_out, "left out")];
        let mut remarks = remarks.iter().filter(|(count, _)| *count > 0);
        remarks.try_for_each(|(count, text)| write!(f, ", {count} {text}"))
    }
}
