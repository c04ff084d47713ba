//! A wave's registers. Each is 32 bits wide, and numbered alike for every family.

/// A register with one value for the whole wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScalarRegister(pub u8);

impl ScalarRegister {
    pub const COUNT: usize = 192;

    /// Numbers below this are `s0` onwards.
    pub const VCC_LO: Self = Self(106);
    /// The first of the sixteen trap temporaries.
    pub const TTMP0: Self = Self(108);
    pub const M0: Self = Self(125);
    pub const EXEC_LO: Self = Self(126);
    pub const EXEC_HI: Self = Self(127);
    /// Holds 0 or 1.
    pub const SCC: Self = Self(128);
    pub const FLAT_SCRATCH_LO: Self = Self(130);
    /// From here up, registers hold hardware state that only instruction meanings look at.
    pub const FIRST_HARDWARE: Self = Self(132);

    /// The register `count` places further on.
    #[must_use]
    pub const fn plus(self, count: u8) -> Self {
        Self(self.0 + count)
    }
}

/// A register with a value for each lane. Accumulation registers follow the ordinary ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VectorRegister(pub u16);

impl VectorRegister {
    pub const COUNT: usize = 1024;

    /// The register `count` places further on.
    #[must_use]
    pub const fn plus(self, count: u16) -> Self {
        Self(self.0 + count)
    }
}

const WORDS: usize = (ScalarRegister::COUNT + VectorRegister::COUNT) / 64;

/// A set of registers of both kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterSet([u64; WORDS]);

/// A register's place in a [`RegisterSet`].
pub struct Member(usize);

impl From<ScalarRegister> for Member {
    fn from(register: ScalarRegister) -> Self {
        Self(register.0.into())
    }
}

impl From<VectorRegister> for Member {
    fn from(register: VectorRegister) -> Self {
        Self(ScalarRegister::COUNT + usize::from(register.0))
    }
}

impl RegisterSet {
    pub const NONE: Self = Self([0; WORDS]);
    pub const ALL: Self = Self([u64::MAX; WORDS]);

    pub fn contains(&self, register: impl Into<Member>) -> bool {
        let Member(bit) = register.into();
        self.0[bit / 64] >> (bit % 64) & 1 != 0
    }

    pub fn insert(&mut self, register: impl Into<Member>) {
        let Member(bit) = register.into();
        self.0[bit / 64] |= 1 << (bit % 64);
    }

    pub fn remove(&mut self, register: impl Into<Member>) {
        let Member(bit) = register.into();
        self.0[bit / 64] &= !(1 << (bit % 64));
    }

    pub fn insert_all_scalars(&mut self) {
        self.0[..ScalarRegister::COUNT / 64].fill(u64::MAX);
    }

    pub fn insert_all_vectors(&mut self) {
        self.0[ScalarRegister::COUNT / 64..].fill(u64::MAX);
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    #[must_use]
    pub fn only_scalars(mut self) -> Self {
        self.0[ScalarRegister::COUNT / 64..].fill(0);
        self
    }

    #[must_use]
    pub fn only_vectors(mut self) -> Self {
        self.0[..ScalarRegister::COUNT / 64].fill(0);
        self
    }
}
