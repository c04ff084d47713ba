//! The differences from AMD's runtime that are meant, each with its ground.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use regex::Regex;
use serde::Deserialize;
use wavehost_device::Profile;

use crate::expectations::read_rows;

/// Why AMD's behaviour is not the specification here. There are no other grounds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Ground {
    /// It corrupts memory, or shows what it never wrote.
    Corruption,
    /// It contradicts AMD's own documentation.
    Documentation,
    /// It refuses what a release of Wavehost documents as working.
    Promised,
    /// AMD's releases differ, and a program does not say which it means.
    Releases,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Regex::new(&text).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allowance {
    subject: Pattern,
    ours: Option<Pattern>,
    amd: Option<Pattern>,
    hip_majors: Option<Vec<u32>>,
    /// Whether the driver must have shared virtual memory, or must lack it.
    svm: Option<bool>,
    /// Whether the runtimes' states differ from then on, so that later steps cannot be compared.
    #[serde(default)]
    pub lasting: bool,
    ground: Ground,
    reason: String,
}

impl Allowance {
    /// Those of every file in `folder` that hold for this release on this machine.
    pub fn read_all(folder: &Path, hip_major: u32, profile: Profile) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = read_rows(folder, "difference")?;
        all.retain(|it| it.hip_majors.as_ref().is_none_or(|majors| majors.contains(&hip_major)));
        all.retain(|it| it.svm != Some(profile.contains(Profile::NO_SVM)));
        Ok(all)
    }

    pub fn covers(&self, subject: &str, ours: &str, amd: &str) -> bool {
        let matches =
            |pattern: &Option<Pattern>, text| pattern.as_ref().is_none_or(|it| it.0.is_match(text));
        self.subject.0.is_match(subject) && matches(&self.ours, ours) && matches(&self.amd, amd)
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.ground, self.reason)
    }
}
