//! Reads what AMD's compilers emit: offload bundles, code objects and their metadata.
//!
//! Bytes go in and a load image comes out. The crate touches no device and no pointer, opens no file
//! but a kpack archive, and trusts no input: damaged or oversized bytes give an [`Error`], never a
//! panic, and the work and memory that they can cause are bounded by [`limits`].
//!
//! | From | To | With |
//! |---|---|---|
//! | Any file that a compiler makes | its device code, as [`Unit`]s | [`containers`], [`library_members`] |
//! | A host program or library | its HIP images | [`FatBinarySection`], [`images`] |
//! | The argument of `__hipRegisterFatBinary` | the address of an image or a reference | [`Wrapper`] |
//! | A [`kpack::Reference`] | the archives that hold its code | [`kpack::Search`] |
//! | An image's start, with no length | its bytes | [`measure`] |
//! | An image (bundle, compressed bundle or bare ELF) | the code for one GPU | [`Image`] |
//! | That code | symbols, [`Metadata`], relocated memory | [`CodeObject`] |
//! | A kernel's metadata and a launch | the arguments that a runtime adds | [`HiddenArguments`] |
//!
//! ```
//! use wavehost_loader::{CodeObject, Error, Image};
//!
//! fn load(bytes: &[u8], address: u64) -> Result<Option<Vec<u8>>, Error> {
//!     let image = Image::parse(bytes)?;
//!     let Some((entry, _fit)) = image.choose(&"gfx1100".parse()?) else { return Ok(None) };
//!     let code = image.code(entry)?;
//!     CodeObject::parse(&code)?.load(address, |_undefined| None).map(Some)
//! }
//! ```

#![forbid(unsafe_code)]

// Containers.
mod exports;
mod static_library;
mod container;
mod unit;
pub mod kpack;
mod host;
mod offload_binary;
mod image;
mod compressed;
mod bundle;

// One code object.
mod code_object;
mod hidden;
mod metadata;
mod target;
mod processor;

// Reading bytes that are not to be trusted.
mod message_pack;
mod elf;
mod source;
pub mod limits;
mod error;

pub use bundle::{Entry, EntryTarget};
pub use code_object::{CodeObject, KernelDescriptor, Piece, Segment, Symbol, SymbolKind};
pub use container::{Container, Opened, containers, is_host_file};
pub use error::{Error, Result};
pub use exports::working_exports;
pub use hidden::{HiddenArguments, QueueArguments};
pub use host::{FatBinarySection, Wrapper, images};
pub use image::{Format, Image, measure};
pub use metadata::{Argument, ArgumentKind, Kernel, KernelKind, KernelOutline, Metadata};
pub use processor::Processor;
pub use static_library::{LibraryMember, library_members};
pub use target::{Feature, Fit, TargetId};
pub use unit::{Unit, Variant, is_unlinked};
