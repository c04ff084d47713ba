//! Which of our libraries' exports the sequences reached.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};

pub struct Reach {
    implemented: usize,
    pub missed: BTreeSet<String>,
}

impl Reach {
    /// None of `library`'s exports has been reached yet.
    pub fn of(library: &Path) -> Result<Self> {
        let file = std::fs::read(library).with_context(|| library.display().to_string())?;
        let missed = wavehost_loader::working_exports(&file)?;
        Ok(Self { implemented: missed.len(), missed })
    }

    pub fn add(&mut self, exports: &BTreeSet<String>) {
        exports.iter().for_each(|export| _ = self.missed.remove(export));
    }

    pub fn percent(&self) -> f64 {
        100.0 * (self.implemented - self.missed.len()) as f64 / self.implemented as f64
    }
}

impl std::fmt::Display for Reach {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (reached, all) = (self.implemented - self.missed.len(), self.implemented);
        write!(f, "{reached} of {all} implemented exports reached ({:.1}%)", self.percent())
    }
}
