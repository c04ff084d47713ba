//! Why the driver refused.

use crate::{DeviceNode, Errno, linux};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot open {}: {errno}. {}", linux::path(*.node), linux::remedy(*.node, *.errno))]
    Open { node: DeviceNode, errno: Errno },
    #[error("{call} failed: {errno}")]
    Call { call: &'static str, errno: Errno },
    #[error("cannot read {path} in the KFD topology: {errno}")]
    Topology { path: String, errno: Errno },
    #[error("the kernel has KFD {major}.{minor}, and only 1.x is supported")]
    Version { major: u32, minor: u32 },
}

impl Error {
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Open { errno, .. } | Self::Call { errno, .. } | Self::Topology { errno, .. } => {
                Some(*errno)
            }
            Self::Version { .. } => None,
        }
    }

    pub(crate) fn of<E: Into<Errno>>(call: &'static str) -> impl Fn(E) -> Self {
        move |error| Self::Call { call, errno: error.into() }
    }
}
