//! Where the engine's time goes, from the samples that it logs.

use std::collections::BTreeMap;

/// Makes the engine log lines of `spent NANOSECONDS ns in ACTIVITY`.
pub const SAMPLE: (&str, &str) = ("WAVEHOST_LOG", "wavehost_cpu::profile=trace");
const COMPILED: &str = "compiled code";

#[derive(Default)]
pub struct Profile(BTreeMap<String, f64>);

impl Profile {
    /// Adds the line's sample, if it has one.
    pub fn note(&mut self, line: &str) {
        let sample = line.split_once("wavehost: spent ").and_then(|it| it.1.split_once(" ns in "));
        if let Some((time, activity)) = sample
            && let Ok(time) = time.parse::<f64>()
        {
            *self.0.entry(activity.to_owned()).or_default() += time;
        }
    }

    /// Each activity's percentage but that of compiled code, largest first. None without samples.
    pub fn outside_compiled_code(&self) -> Option<Vec<(&str, f64)>> {
        let total: f64 = self.0.values().sum();
        let others = self.0.iter().filter(|(activity, _)| *activity != COMPILED);
        let mut shares = Vec::from_iter(others.map(|(it, time)| (&**it, 100.0 * time / total)));
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        (total > 0.0).then_some(shares)
    }
}
