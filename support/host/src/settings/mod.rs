//! Environment variables, read as people type them.
//!
//! Case does not matter, and nor do the spaces, line endings and quotes that an environment file
//! leaves round a value. A blank variable counts as unset. A wrong value is an [`Error`] that names
//! the choices; but AMD's runtime starts whatever its variables hold, so theirs are only warned of.

mod visibility;

mod setting;

mod environment;
mod values;

pub use environment::{all, exact, overwrite, path};
pub use setting::{Error, OnFault, Result, Setting, or_ignore};
pub use values::{parse_size, parse_switch};
pub use visibility::{Layer, visible_gpus};
