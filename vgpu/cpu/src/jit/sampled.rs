//! Shows the compiler the wave that made a block hot.

use wavehost_compiler::specialize;
use wavehost_engine::AccessKind::{Read, Write};
use wavehost_isa::ir::{Input, ScalarRegister, Shape, VectorRegister};

use crate::file::Slot;
use crate::machine::Machine;
use crate::memory::Site;

impl specialize::Wave for Machine<'_> {
    fn scalar(&self, register: ScalarRegister) -> u32 {
        self.file.word(Slot::scalar(register))
    }

    fn vector(&self, register: VectorRegister, lane: u32) -> u32 {
        self.file.word(self.file.layout.vector(register).plus(lane))
    }

    fn input(&self, input: Input, lane: u32) -> Option<u64> {
        let slot = self.file.layout.input(input)?;
        Some(match input.shape() {
            Shape::Lanes => self.file.word(slot.plus(lane)).into(),
            Shape::Uniform => self.file.pair([slot, slot.plus(1)]) & input.ty().all_ones(),
        })
    }

    fn lds_size(&self) -> u64 {
        self.memory.lds.len() as u64
    }

    fn mapping_size(&mut self, address: u64, size: u32, for_writing: bool) -> Option<u64> {
        let site = Site::new(if for_writing { Write } else { Read }, 0);
        self.memory.host(site, address, size)?;
        Some(self.memory.translations.windows[site.index()].size)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.mapping_size(address, bytes.len() as u32, false)?;
        self.memory.read(Site::new(Read, 0), address, bytes, None).ok()
    }
}
