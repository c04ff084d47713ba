//! Reads what AMD's compilers emit: offload bundles, code objects and their metadata.
//!
//! Bytes go in and a load image comes out. The crate touches no device and no pointer, and trusts
//! no input: damaged or oversized bytes give an [`Error`], never a panic, and the work and memory
//! that they can cause are bounded by [`limits`].
//!
//! | From | To | With |
//! |---|---|---|
//! | A host program or library | its images | [`FatBinarySection`], [`images`] |
//! | The argument of `__hipRegisterFatBinary` | an image's address | [`wrapped_image_address`] |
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
mod host;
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
pub use error::{Error, Result};
pub use exports::working_exports;
pub use hidden::{HiddenArguments, QueueArguments};
pub use host::{FatBinarySection, WRAPPER_SIZE, images, wrapped_image_address};
pub use image::{Format, Image, measure};
pub use metadata::{Argument, ArgumentKind, Kernel, KernelKind, KernelOutline, Metadata};
pub use processor::Processor;
pub use target::{Feature, Fit, TargetId};
