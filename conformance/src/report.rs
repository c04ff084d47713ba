//! Results held against expectations, as a table and as JUnit XML.

use std::fmt;
use std::time::Duration;

use crate::expectations::{Configuration, Expectations, KnownFailure};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Passed,
    Skipped,
    KnownFailure,
    NoReferee,
    Failed,
}

const STANDINGS: [Standing; 5] = [
    Standing::Passed,
    Standing::Skipped,
    Standing::KnownFailure,
    Standing::NoReferee,
    Standing::Failed,
];

struct Row {
    name: String,
    standing: Standing,
    detail: String,
    time: Duration,
}

struct Section {
    title: String,
    rows: Vec<Row>,
}

/// The results of a suite, one section for each configuration. `Display` gives the table.
#[derive(Default)]
pub struct Report {
    sections: Vec<Section>,
    /// The cases that a sample did not reach.
    left_out: usize,
}

fn count<'a>(rows: impl IntoIterator<Item = &'a Row>, standing: Standing) -> usize {
    rows.into_iter().filter(|row| row.standing == standing).count()
}

impl Report {
    pub(crate) fn add(
        &mut self,
        run: &Configuration,
        outcomes: Vec<Outcome>,
        expectations: &Expectations,
    ) {
        self.judge(run.to_string(), outcomes, |name| expectations.known_failure(name, run));
    }

    /// Adds results of which none is expected to be a failure.
    pub(crate) fn add_section(&mut self, title: String, outcomes: Vec<Outcome>) {
        self.judge(title, outcomes, |_| None);
    }

    fn judge<'a>(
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

    pub(crate) fn leave_out(&mut self, cases: usize) {
        self.left_out += cases;
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.sections.iter().flat_map(|section| &section.rows)
    }

    /// Whether every result was the expected one, and something passed if anything could.
    pub fn is_success(&self) -> bool {
        let lacks_gpu = self.rows().any(|row| row.detail == NO_NVIDIA_GPU);
        count(self.rows(), Standing::Failed) == 0
            && (count(self.rows(), Standing::Passed) > 0 || lacks_gpu)
    }

    pub fn junit_xml(&self) -> String {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for Section { title, rows } in &self.sections {
            let [_, skipped, known, unjudged, failed] =
                STANDINGS.map(|standing| count(rows, standing));
            let (title, tests, skipped) = (escape(title), rows.len(), skipped + known + unjudged);
            xml += &format!(
                "  <testsuite name=\"{title}\" tests=\"{tests}\" failures=\"{failed}\" skipped=\"{skipped}\">\n"
            );
            for row in rows {
                let (name, time, detail) =
                    (escape(&row.name), row.time.as_secs_f64(), escape(&row.detail));
                let summary = detail.lines().next().unwrap_or_default();
                let body = match row.standing {
                    Standing::Passed => String::new(),
                    Standing::Skipped => format!("<skipped message=\"{summary}\"/>"),
                    Standing::KnownFailure => {
                        format!("<skipped message=\"known failure: {summary}\"/>")
                    }
                    Standing::NoReferee => {
                        format!("<skipped message=\"no referee: {summary}\">{detail}</skipped>")
                    }
                    Standing::Failed => {
                        format!("<failure message=\"{summary}\">{detail}</failure>")
                    }
                };
                xml += &format!(
                    "    <testcase classname=\"{title}\" name=\"{name}\" time=\"{time:.3}\">{body}</testcase>\n"
                );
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
        writeln!(
            f,
            "  {:<36}{:>7}{:>8}{:>7}{:>12}{:>7}{:>9}",
            "program", "passed", "skipped", "known", "no referee", "failed", "seconds"
        )?;
        for rows in self.rows.chunk_by(|a, b| program(a) == program(b)) {
            let [passed, skipped, known, unjudged, failed] =
                STANDINGS.map(|standing| count(rows, standing));
            let time: f64 = rows.iter().map(|row| row.time.as_secs_f64()).sum();
            writeln!(
                f,
                "  {:<36}{passed:>7}{skipped:>8}{known:>7}{unjudged:>12}{failed:>7}{time:>9.2}",
                program(&rows[0])
            )?;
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
        for section in &self.sections {
            writeln!(f, "{section}")?;
        }
        let [passed, skipped, known, unjudged, failed] =
            STANDINGS.map(|standing| count(self.rows(), standing));
        write!(f, "{passed} passed, {skipped} skipped, {known} known to fail, {failed} failed")?;
        let remarks = [(unjudged, "with no referee"), (self.left_out, "left out")];
        remarks
            .iter()
            .filter(|it| it.0 > 0)
            .try_for_each(|(count, text)| write!(f, ", {count} {text}"))
    }
}
