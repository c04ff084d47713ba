//! The runtime's own GPU code, built from `kernels/`.

use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::{Buffer, GpuAddress, Note};
use wavehost_loader::{CodeObject, Error as LoadError, Processor};

use crate::Result;
use crate::chip::{Chip, processor};

/// Instruction prefetch reads up to three cache lines past the last instruction.
pub(crate) const PREFETCH_PADDING: u64 = 384;

macro_rules! binaries {
    ($($target:literal),*) => {
        [$(($target, include_bytes!(concat!("../../kernels/built/", $target, ".co")))),*]
    };
}

const BINARIES: [(&str, &[u8]); 10] = binaries![
    "gfx9-generic",
    "gfx908",
    "gfx90a",
    "gfx9-4-generic",
    "gfx10-1-generic",
    "gfx10-3-generic",
    "gfx11-generic",
    "gfx12-generic",
    "gfx1250",
    "gfx1251"
];

pub(crate) fn builtins_for(chip: Processor) -> Option<&'static [u8]> {
    let fits =
        |name| Processor::named(name).is_some_and(|it| it == chip || Some(it) == chip.generic());
    BINARIES.into_iter().find(|(name, _)| fits(name)).map(|(_, binary)| binary)
}

pub(crate) struct Builtins {
    _memory: Buffer,
    pub trap_handler: GpuAddress,
    pub copy: GpuAddress,
    pub fill: GpuAddress,
}

impl Builtins {
    /// They go in host memory, since filling VRAM behind a small BAR takes one of them. No cache
    /// can hold their addresses yet: this precedes the GPU's first queue.
    pub fn load(chip: &Chip) -> Result<Self> {
        let elf = processor(chip.version())
            .and_then(builtins_for)
            .expect("an unsupported GPU is not an agent");
        let object = CodeObject::parse(elf)?;
        let size = object.loaded_size() as u64;
        let flags = AllocFlags::GTT
            | AllocFlags::WRITABLE
            | AllocFlags::EXECUTABLE
            | AllocFlags::NO_SUBSTITUTE;
        let memory = Buffer::allocate(&chip.device, size + PREFETCH_PADDING, flags)?;
        let base = memory.address();
        memory.write(0, &object.load(base.0, |_| None)?);
        chip.kfd.driver().note(Note::CodeLoaded { base, size, elf });

        let symbols = object.symbols()?;
        let find = |name: &str| match symbols.iter().find(|symbol| symbol.name == name) {
            Some(symbol) => Ok(base + symbol.offset),
            None => Err(LoadError::UndefinedSymbol(name.to_owned())),
        };
        Ok(Self {
            trap_handler: find("wavehost_trap_handler")?,
            copy: find("wavehost_copy.kd")?,
            fill: find("wavehost_fill.kd")?,
            _memory: memory,
        })
    }
}
