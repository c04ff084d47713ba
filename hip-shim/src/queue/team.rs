//! Which timelines may be put behind each other in a hardware queue.
//!
//! A kernel that spins holds up everything behind it. AMD's runtime gives each stream one queue for
//! life, and programs rely on streams with different queues not holding each other up. Our queues
//! go to whoever has work, so streams are dealt into teams as AMD's are into queues, and only a
//! team shares.

use wavehost_host::sync::parking::Mutex;

use crate::settings::settings;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Team {
    Streams(usize),
    /// One branch of the graphs that are launched in a team of streams.
    Branch {
        streams: usize,
        branch: usize,
    },
    /// What the library does for itself, which must not wait for the program's kernels.
    Library,
}

impl Team {
    pub fn branch(self, branch: usize) -> Self {
        match self {
            Self::Streams(streams) | Self::Branch { streams, .. } => {
                Self::Branch { streams, branch }
            }
            Self::Library => Self::Branch { streams: 0, branch },
        }
    }
}

/// How many streams each team has.
#[derive(Default)]
pub(super) struct Roster(Mutex<Vec<usize>>);

impl Roster {
    /// A new team while there may be more, and then the newest of the smallest.
    pub fn enrol(&self) -> Team {
        let mut sizes = self.0.lock();
        if sizes.len() < settings().hardware_queues && !sizes.contains(&0) {
            sizes.push(0);
        }
        let smallest = (0..sizes.len()).rev().min_by_key(|team| sizes[*team]);
        let team = smallest.expect("there is at least one queue");
        sizes[team] += 1;
        Team::Streams(team)
    }

    pub fn leave(&self, team: Team) {
        if let Team::Streams(team) = team {
            self.0.lock()[team] -= 1;
        }
    }
}
