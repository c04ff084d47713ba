//! What the checker finds. `wavehost check --json` prints these fields, so their names are public.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Written in hexadecimal, as a string: many readers of JSON would round so large a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let number = u64::from_str_radix(text.trim_start_matches("0x"), 16);
        number.map(Self).map_err(serde::de::Error::custom)
    }
}

/// Declares an enum whose variants have the same names in text and in JSON.
macro_rules! named {
    ($type:ident { $($variant:ident $name:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $type {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

named!(Mistake {
    OutOfBounds "out-of-bounds",
    UseAfterFree "use-after-free",
    NullPointer "null-pointer",
    WrappingPointer "wrapping-pointer",
    WildPointer "wild-pointer",
    LdsOverrun "lds-overrun",
    LdsRace "lds-race",
    UninitialisedMemory "uninitialised-memory",
    UninitialisedLds "uninitialised-lds",
});

named!(Use {
    Read "read",
    Write "write",
    Atomic "atomic",
});

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Mistake,
    pub kernel: String,
    pub workgroup: [u32; 3],
    /// Those of the wave that were at fault.
    pub work_items: Vec<[u32; 3]>,
    #[serde(flatten)]
    pub site: Site,
    /// The first of those work-items', in global memory or in LDS.
    pub address: Address,
    pub width: u32,
    /// The nearest one, if any is near.
    pub allocation: Option<Allocation>,
    pub lds_size: Option<u32>,
    /// The earlier access of a race.
    pub other: Option<Site>,
}

/// An instruction, as one wave ran it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub access: Use,
    pub wave: u32,
    pub instruction: String,
    /// Bytes from the kernel's entry point.
    pub offset: i64,
    /// The code object, if it has a line table, and the instruction's address in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<(PathBuf, u64)>,
    /// The command works this out from `code`: the innermost inlined function comes first.
    pub source: Vec<SourceLine>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Allocation {
    pub address: Address,
    pub size: u64,
    pub freed: bool,
}
