//! kpack: device code that AMD's tools have moved out of a binary, into an archive for each GPU.

mod search;
mod archive_file;
mod archive;
mod reference;

pub(crate) use archive::MAGIC;
pub use archive::{Archive, Member};
pub(crate) use archive_file::ArchiveFile;
pub use reference::Reference;
pub use search::{Archives, Problem, Search};
