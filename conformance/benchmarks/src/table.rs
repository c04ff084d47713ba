//! Figures as Markdown tables, with their targets.

use std::fmt;

use crate::profile::Profile;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

pub struct Table {
    headings: Vec<String>,
    rows: Vec<Vec<String>>,
    missed: bool,
}

/// Three significant digits, or all of the whole ones.
fn rounded(number: f64) -> String {
    if number.fract() == 0.0 {
        return number.to_string();
    }
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{number:.decimals$}")
}

pub fn geometric_mean(numbers: &[f64]) -> f64 {
    (numbers.iter().map(|number| number.ln()).sum::<f64>() / numbers.len() as f64).exp()
}

pub fn worst(ratios: &[f64]) -> f64 {
    ratios.iter().copied().fold(0.0, f64::max)
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let headings = headings.iter().map(|&heading| heading.to_owned()).collect();
        Self { headings, rows: Vec::new(), missed: false }
    }

    /// A table for [`Self::profiled_row`].
    pub fn profiled(headings: &[&str]) -> Self {
        Self::new(&[headings, &["Outside compiled code, %", "Most of that, %"]].concat())
    }

    pub fn row(&mut self, name: &str, figures: &[f64]) {
        let figures = figures.iter().map(|&figure| rounded(figure));
        self.rows.push([name.to_owned()].into_iter().chain(figures).collect());
    }

    pub fn profiled_row(&mut self, name: &str, figures: &[f64], profile: &Profile) {
        self.row(name, figures);
        let row = self.rows.last_mut().expect("just added");
        let Some(shares) = profile.outside_compiled_code() else {
            return row.push("no samples".to_owned());
        };
        let total = shares.iter().fold(0.0, |total, (_, share)| total + share);
        let most = shares.iter().take(3).map(|(activity, share)| format!("{activity} {share:.0}"));
        row.extend([format!("{total:.0}"), Vec::from_iter(most).join(", ")]);
    }

    /// A row whose last figure is held against a target.
    pub fn judged(&mut self, name: &str, figures: &[f64], target: Target) {
        let figure = figures[figures.len() - 1];
        let (met, wanted) = match target {
            Target::AtMost(limit) => (figure <= limit, format!("at most {limit}")),
            Target::AtLeast(limit) => (figure >= limit, format!("at least {limit}")),
        };
        self.missed |= !met;
        self.row(name, figures);
        let verdict = if met { wanted } else { format!("{wanted}: **missed**") };
        self.rows.last_mut().expect("just added").push(verdict);
    }

    /// A figure, its baseline, and their ratio, which may be `most`.
    pub fn ratio(&mut self, name: &str, figure: f64, baseline: f64, most: f64) {
        self.judged(name, &[figure, baseline, figure / baseline], Target::AtMost(most));
    }

    pub fn meets_targets(&self) -> bool {
        !self.missed
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} |", self.headings.join(" | "))?;
        write!(f, "|---|{}", "---:|".repeat(self.headings.len() - 1))?;
        self.rows.iter().try_for_each(|row| write!(f, "\n| {} |", row.join(" | ")))
    }
}
