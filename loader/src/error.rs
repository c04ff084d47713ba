//! Why some bytes were refused.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not an offload bundle, a compressed bundle or an ELF file")]
    UnknownFormat,
    #[error("truncated: {what} ends at byte {end}, but there are only {available}")]
    Truncated { what: &'static str, end: u64, available: u64 },
    #[error("{} is {found}, past the limit of {}", .limit.what, .limit.most)]
    PastLimit { limit: Limit, found: u64 },
    #[error("malformed {what}: {why}")]
    Malformed { what: &'static str, why: String },
    #[error("unsupported {0}")]
    Unsupported(String),
    #[error("`{0}` is not a target id such as gfx1100 or gfx90a:xnack-")]
    BadTargetId(String),
    #[error("the code object needs the symbol `{0}`, which nothing defines")]
    UndefinedSymbol(String),
    #[error("no memory for {0} bytes")]
    OutOfMemory(u64),
    #[error("{0}")]
    Unreadable(String),
    #[error("{}: {error}", path.display())]
    InFile { path: PathBuf, error: Box<Error> },
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl Error {
    pub(crate) fn malformed(what: &'static str, why: impl ToString) -> Self {
        Self::Malformed { what, why: why.to_string() }
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        match self {
            Self::OutOfMemory(_) => self,
            _ => Self::InFile { path: path.to_owned(), error: Box::new(self) },
        }
    }
}

/// The largest accepted value of some quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub what: &'static str,
    pub most: u64,
}

impl Limit {
    pub(crate) fn check(self, found: u64) -> Result<usize> {
        usize::try_from(found)
            .ok()
            .filter(|_| found <= self.most)
            .ok_or(Error::PastLimit { limit: self, found })
    }
}
