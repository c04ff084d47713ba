//! Shared with the fuzz target.

use std::io::Cursor;

use wavehost_loader::kpack::Archive;
use wavehost_loader::{CodeObject, Error, Image, measure};

const MOST_TO_LOAD: usize = 1 << 24;

/// Reads every member of a kpack archive.
pub fn unpack_all(bytes: &[u8]) -> Result<(), Error> {
    let file = &mut Cursor::new(bytes);
    let archive = Archive::read(file)?;
    let members = archive.keys().flat_map(|key| archive.members(key));
    for member in members.filter(|member| member.size <= MOST_TO_LOAD as u64) {
        assert_eq!(archive.code(file, member)?.len() as u64, member.size);
    }
    Ok(())
}

/// Does all that a runtime would, and checks what the loader promises of its results.
pub fn load_all(bytes: &[u8]) -> Result<(), Error> {
    let image = Image::parse(measure(|length| &bytes[..length.min(bytes.len())])?)?;
    for entry in
        image.entries().iter().filter(|entry| entry.offset + entry.size <= MOST_TO_LOAD as u64)
    {
        let code = image.code(entry)?;
        let object = CodeObject::parse(&code)?;
        for symbol in object.symbols()? {
            assert!(symbol.offset + symbol.size <= object.loaded_size() as u64);
            assert!(object.symbol(symbol.name)?.is_none_or(|found| found.name == symbol.name));
        }
        for kernel in object.metadata()?.kernels {
            assert!(
                kernel
                    .arguments
                    .iter()
                    .all(|argument| argument.offset + argument.size <= kernel.kernarg_size)
            );
        }
        if object.loaded_size() <= MOST_TO_LOAD {
            assert_eq!(object.load(0, |_| None)?.len(), object.loaded_size());
        }
    }
    Ok(())
}
