//! Tells a wave that polls from one that works.
//!
//! A wave *hears* something at each access that could bring it news. One that hears the same thing
//! twice is probably polling, and gives way. It may only be checking a flag as it works, so it gives
//! way less and less often, unless its registers show that it is getting nowhere.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

/// The most accesses in a polling loop that is recognised.
const LONGEST_PERIOD: u8 = 64;

/// A hash. A collision changes only when a wave runs, and never what it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(u32);

impl Digest {
    #[inline]
    pub fn of(value: impl std::hash::Hash) -> Self {
        Self(FxBuildHasher.hash_one(value) as u32)
    }
}

/// Finds a cycle in what a wave hears, by Brent's method.
#[derive(Clone, Copy, Default)]
pub struct Listener {
    anchor: Digest,
    /// How often the anchor has been heard again.
    repeats: u32,
    /// What has been heard since the anchor last was. It moves on when this reaches `period`.
    age: u8,
    period: u8,
    /// These two are since the wave last waited.
    has_news: bool,
    has_repeated: bool,
}

impl Listener {
    /// Says whether the wave should give way.
    #[inline]
    pub fn hear(&mut self, message: Digest) -> bool {
        self.age += 1;
        if message == self.anchor {
            (self.period, self.age) = (self.age, 0);
            (self.repeats, self.has_repeated) = (self.repeats.wrapping_add(1), true);
            return self.repeats.is_power_of_two();
        }
        if self.age >= self.period {
            let period = (2 * self.period).clamp(1, LONGEST_PERIOD);
            *self = Self { anchor: message, period, has_news: true, ..Self::default() };
        }
        false
    }

    pub fn has_listened(&self) -> bool {
        self.period != 0
    }

    pub fn has_repeated(&self) -> bool {
        self.has_repeated
    }

    /// Notes that the wave waits, and says whether it has had news since it last did.
    pub fn wait(&mut self) -> bool {
        self.has_repeated = false;
        std::mem::take(&mut self.has_news)
    }

    /// The wave is known to be polling, so the next repeat makes it give way.
    pub fn lose_patience(&mut self) {
        self.repeats = 0;
    }
}

/// A wave's place and registers at a pause.
#[derive(Clone, Copy, Default)]
pub struct Stance {
    scalars: Digest,
    vectors: Digest,
}

impl Stance {
    /// Takes the new stance, and says whether it is the old one. `vectors` is far dearer to work out,
    /// and is asked only if the scalars are the same.
    #[inline]
    pub fn repeats(&mut self, scalars: Digest, vectors: impl FnOnce() -> Digest) -> bool {
        if std::mem::replace(&mut self.scalars, scalars) != scalars {
            return false;
        }
        let vectors = vectors();
        std::mem::replace(&mut self.vectors, vectors) == vectors
    }
}
