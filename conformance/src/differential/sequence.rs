//! Sequences of operations, and how a seed makes one.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use fastrand::Rng;

const LONGEST: usize = 12;

/// Something that a driver can do, named `area/operation`.
pub struct Operation {
    pub name: String,
    pub weight: usize,
}

impl Operation {
    fn area(&self) -> Option<&str> {
        self.name.split('/').next()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    operation: String,
    seed: u32,
}

/// Written as `area/operation:seed` for each step, with spaces between.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence(pub Vec<Step>);

impl Sequence {
    /// Half the steps stay in the area of the one before, so that they meet each other's objects.
    pub fn generate(seed: u64, operations: &[Operation]) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut area = None;
        let steps = (0..random.usize(2..=LONGEST)).map(|_| {
            let wanted = area.filter(|_| random.bool());
            let choices = operations.iter().filter(|it| wanted.is_none() || it.area() == wanted);
            let tickets = choices.flat_map(|it| std::iter::repeat_n(it, it.weight));
            let operation = random.choice(Vec::from_iter(tickets)).expect("there are operations");
            area = operation.area();
            Step { operation: operation.name.clone(), seed: random.u32(..) }
        });
        Self(steps.collect())
    }

    /// The same steps, but for those at the positions that `is_dropped` picks.
    pub fn without(&self, is_dropped: impl Fn(usize) -> bool) -> Self {
        let kept = self.0.iter().enumerate().filter(|(index, _)| !is_dropped(*index));
        Self(kept.map(|(_, step)| step.clone()).collect())
    }

    pub fn uses_only(&self, operations: &[Operation]) -> bool {
        self.0.iter().all(|step| operations.iter().any(|it| it.name == step.operation))
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.0.iter().map(|Step { operation, seed }| format!("{operation}:{seed}"));
        f.write_str(&Vec::from_iter(steps).join(" "))
    }
}

impl FromStr for Sequence {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let step = |word: &str| {
            let (operation, seed) = word.rsplit_once(':').context("a step is OPERATION:SEED")?;
            Ok(Step { operation: operation.to_owned(), seed: seed.parse()? })
        };
        text.split_whitespace().map(step).collect::<Result<_>>().map(Self)
    }
}
