//! The program's arguments to a kernel, gathered into the kernel's layout.

use std::cell::Cell;
use std::ops::Deref;

use wavehost_host::per_thread;

use crate::code::Kernel;
use crate::prelude::*;

/// The keys of a module launch's `extra` list.
pub const EXTRA_BUFFER: Address = Address(1);
pub const EXTRA_SIZE: Address = Address(2);
pub const EXTRA_END: Address = Address(3);

per_thread!(
    /// Carries each launch's arguments in turn, so that a launch allocates nothing.
    static SPARE: Cell<Vec<u8>>
);

/// Where a launch's arguments come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// A pointer to each argument.
    Pointers(In<In<u8>>),
    /// A list of keys and values that names a buffer already laid out.
    Extra(In<In<u8>>),
    Packed(&'a [u8]),
    /// Each argument's bytes.
    Bytes(&'a [&'a [u8]]),
    /// Both pointers and a list, which is refused once the kernel has been found.
    Ambiguous,
}

impl Source<'_> {
    /// A module launch takes either, but not both.
    pub fn either(pointers: In<In<u8>>, extra: In<In<u8>>) -> Self {
        match (pointers.is_null(), extra.is_null()) {
            (_, true) => Self::Pointers(pointers),
            (true, false) => Self::Extra(extra),
            (false, false) => Self::Ambiguous,
        }
    }
}

/// The explicit part of a kernel's argument block.
#[derive(Clone)]
pub struct Arguments {
    bytes: Vec<u8>,
    pub came_as_extra: bool,
}

impl Arguments {
    pub(super) fn pack(kernel: &Kernel, source: Source<'_>) -> Result<Self> {
        let bytes = SPARE.with(Cell::take);
        let mut packed = Self { bytes, came_as_extra: matches!(source, Source::Extra(_)) };
        packed.bytes.clear();
        packed.bytes.resize(kernel.explicit_size, 0);
        let places = kernel
            .metadata
            .explicit_arguments()
            .map(|argument| (argument.offset as usize, argument.size as usize));
        match source {
            Source::Pointers(pointers) => {
                for (index, (offset, size)) in places.enumerate() {
                    packed.put(offset, pointers.element(index)?.slice(size)?);
                }
            }
            Source::Ambiguous => return Err(Error::InvalidValue),
            Source::Bytes(values) => {
                places.zip(values).for_each(|((offset, _), value)| packed.put(offset, value))
            }
            Source::Packed(buffer) => {
                packed.put(0, &buffer[..buffer.len().min(kernel.explicit_size)])
            }
            Source::Extra(list) => {
                // Programs state sizes both too large and too small, and AMD's runtime goes by the
                // metadata. A stated size helps only where that lists no arguments.
                let (buffer, stated_size) = read_extra(list)?;
                if kernel.metadata.arguments.is_empty() {
                    packed
                        .bytes
                        .resize(stated_size.read()?.min(kernel.metadata.kernarg_size as usize), 0);
                }
                packed.put(0, buffer.slice(packed.len())?);
            }
        }
        Ok(packed)
    }

    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

fn read_extra(list: In<In<u8>>) -> Result<(In<u8>, In<usize>)> {
    let (mut buffer, mut size) = (None, None);
    for index in (0..).step_by(2) {
        match list.element(index)?.address() {
            EXTRA_BUFFER if buffer.is_none() => buffer = Some(list.element(index + 1)?),
            EXTRA_SIZE if size.is_none() => size = Some(list.element(index + 1)?.cast()),
            EXTRA_END => break,
            _ => return Err(Error::InvalidValue),
        }
    }
    buffer.zip(size).ok_or(Error::InvalidValue)
}

impl Deref for Arguments {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Arguments {
    fn drop(&mut self) {
        SPARE.with(|spare| spare.set(std::mem::take(&mut self.bytes)));
    }
}
