//! Running sequences on both runtimes, and making a short, sure case of each difference.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::time::Duration;

use anyhow::Result;

use super::allowed::Allowance;
use super::compare::{Comparison, Difference};
use super::driver::Driver;
use super::record::Record;
use super::sequence::Sequence;
use crate::Vendor;
use crate::process::parallel_map;

/// How long a call may take before it counts as waiting. On a busy machine the first makes false
/// differences, which the second clears up. The last is for the cases that are reported.
const HASTY: Duration = Duration::from_millis(5);
const CAREFUL: Duration = Duration::from_millis(80);
const SURE: Duration = Duration::from_secs(1);

const SEQUENCES_IN_A_PROCESS: usize = 200;

pub struct Trial<'a> {
    pub driver: &'a Driver<'a>,
    pub allowances: &'a [Allowance],
    pub jobs: usize,
}

/// A sequence that shows a difference.
pub struct Case {
    pub sequence: Sequence,
    pub difference: Difference,
    /// How many of the sequences had one like it.
    pub count: usize,
}

impl Trial<'_> {
    /// A comparison for each sequence. One that differs after steps in which the runtimes were
    /// allowed to part ways loses those steps, and is compared again.
    pub fn compare(&self, sequences: &mut [Sequence]) -> Result<Vec<Comparison>> {
        let mut comparisons = self.compare_with(sequences, HASTY)?;
        let mut doubtful = Vec::from_iter(comparisons.iter_mut().zip(sequences));
        doubtful.retain(|(comparison, _)| comparison.difference.is_some());
        while !doubtful.is_empty() {
            for (comparison, sequence) in &mut doubtful {
                **sequence = sequence.without(|step| comparison.parted.contains(&step));
            }
            let again = Vec::from_iter(doubtful.iter().map(|(_, sequence)| (*sequence).clone()));
            let anew = self.compare_with(&again, CAREFUL)?;
            doubtful.iter_mut().zip(anew).for_each(|((comparison, _), new)| **comparison = new);
            doubtful.retain(|(it, _)| it.difference.is_some() && !it.parted.is_empty());
        }
        Ok(comparisons)
    }

    /// Our record and AMD's, each from a process of its own, and their comparison.
    pub fn replay(&self, sequence: &Sequence) -> Result<([Record; 2], Comparison)> {
        let (ours, amd) = self.run(std::slice::from_ref(sequence), SURE)?.remove(0);
        let comparison = Comparison::of(&ours, &amd, self.allowances);
        Ok(([ours, amd], comparison))
    }

    /// One case for each kind of difference, from which no one step can be dropped.
    pub fn shrink(&self, sequences: &[Sequence], comparisons: &[Comparison]) -> Result<Vec<Case>> {
        let mut kinds = BTreeMap::new();
        for (sequence, comparison) in sequences.iter().zip(comparisons) {
            let Some(difference) = comparison.difference.clone() else { continue };
            let sequence = sequence.without(|index| index > difference.step);
            let signature = difference.signature.clone();
            kinds.entry(signature).or_insert(Case { sequence, difference, count: 0 }).count += 1;
        }
        let mut cases = Vec::from_iter(kinds.into_values());
        // Most need only their last step.
        let last_alone = |it: &Sequence| vec![it.without(|index| index + 1 < it.0.len())];
        let each_dropped = |it: &Sequence| {
            (0..it.0.len()).map(|dropped| it.without(|index| index == dropped)).collect()
        };
        let mut shrinking = Vec::from_iter(&mut cases);
        self.take_shorter(&mut shrinking, last_alone)?;
        while !shrinking.is_empty() {
            let mut has_shrunk = self.take_shorter(&mut shrinking, each_dropped)?.into_iter();
            shrinking.retain(|_| has_shrunk.next() == Some(true));
        }
        Ok(cases)
    }

    /// Gives each case the first of its `candidates` that differs alike, and says which had one.
    fn take_shorter(
        &self,
        cases: &mut [&mut Case],
        candidates: impl Fn(&Sequence) -> Vec<Sequence>,
    ) -> Result<Vec<bool>> {
        let long = cases.iter().enumerate().filter(|(_, case)| case.sequence.0.len() > 1);
        let (owners, sequences): (Vec<_>, Vec<_>) =
            long.flat_map(|(owner, it)| repeat(owner).zip(candidates(&it.sequence))).unzip();
        let comparisons = self.compare_with(&sequences, CAREFUL)?;
        let mut has_shrunk = vec![false; cases.len()];
        for ((owner, sequence), comparison) in owners.into_iter().zip(sequences).zip(comparisons) {
            let case = &mut cases[owner];
            let alike =
                comparison.difference.filter(|it| it.signature == case.difference.signature);
            if let Some(difference) = alike.filter(|_| !has_shrunk[owner]) {
                (case.sequence, case.difference, has_shrunk[owner]) = (sequence, difference, true);
            }
        }
        Ok(has_shrunk)
    }

    fn compare_with(&self, sequences: &[Sequence], patience: Duration) -> Result<Vec<Comparison>> {
        let size = sequences.len().div_ceil(self.jobs.max(1)).clamp(1, SEQUENCES_IN_A_PROCESS);
        let batches = parallel_map(&Vec::from_iter(sequences.chunks(size)), self.jobs, |batch| {
            let compare = |(ours, amd)| Comparison::of(&ours, &amd, self.allowances);
            Ok(Vec::from_iter(self.run(batch, patience)?.into_iter().map(compare)))
        });
        Ok(batches.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn run(&self, sequences: &[Sequence], patience: Duration) -> Result<Vec<(Record, Record)>> {
        let ours = self.driver.run(Vendor::Ours, sequences, patience)?;
        Ok(ours.into_iter().zip(self.driver.run(Vendor::Amd, sequences, patience)?).collect())
    }
}
