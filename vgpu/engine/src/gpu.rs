//! The rest of the GPU as a kernel sees it, and what watches the kernel instruction by instruction.

use std::sync::Arc;

use wavehost_isa::ir::{AtomicOp, Instruction};

use crate::{AccessKind, Mapping, WaveId};

/// The parts of a GPU that a wave can reach. Any of the engine's threads may call these.
pub trait Gpu: Send + Sync {
    /// The mapping that holds `address`. The engine remembers it for as long as the run
    /// lasts, or until [`Gpu::mapping_generation`] changes.
    fn translate(&self, address: u64, access: AccessKind) -> Option<Mapping>;

    /// A number that changes whenever a mapping is removed. Called often: keep it to one load.
    fn mapping_generation(&self) -> u64;

    /// A wave raised an interrupt with `s_sendmsg`, holding `payload` in `m0`.
    fn interrupt(&self, wave: &WaveId, payload: u32);

    /// A wave is about to apply `op` to global memory, in its first lane at `address`.
    fn note_atomic(&self, _address: u64, _op: AtomicOp) {}

    /// The constant-rate clock, in the ticks that signals are stamped with.
    fn clock(&self) -> u64;

    /// What is to be told of all that the waves do. Every dispatch of a GPU has one, or none has.
    fn monitor(&self) -> Option<&Arc<dyn Monitor>> {
        None
    }
}

/// Follows one dispatch.
pub trait Monitor: Send + Sync {
    /// A watch for one workgroup after another. The engine drops it before the dispatch finishes.
    fn watch(self: Arc<Self>) -> Box<dyn Watch>;

    /// The dispatch has ended, well or badly.
    fn finish(&self);
}

/// Is told what a workgroup's waves do, in the order in which they do it.
pub trait Watch: Send {
    fn begin_workgroup(&mut self, id: [u32; 3], size: [u32; 3]);

    /// A wave is about to run these. Those that work lane by lane do so on the `active` lanes.
    fn block(&mut self, _instructions: &[Instruction], _active: u64) {}

    /// A wave is about to use memory. Gives the lanes that must leave it alone.
    fn access(&mut self, gpu: &dyn Gpu, access: &Access<'_>) -> u64;

    /// Every wave has reached a barrier or ended.
    fn barrier(&mut self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segment {
    Global,
    Lds,
    Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// One read of global memory for the whole wave, given as lane 0's.
    ScalarRead,
    Write,
    Atomic(AtomicOp),
}

/// The lanes of one instruction that fall in one segment.
pub struct Access<'a> {
    pub instruction: &'a Instruction,
    pub wave: u32,
    /// The wave's `EXEC`.
    pub active: u64,
    pub segment: Segment,
    pub effect: Effect,
    pub lanes: u64,
    /// By lane, within the segment.
    pub addresses: &'a [u64; 64],
    /// The lanes whose addresses are from none to `bytes` past that of the lane before. It may miss some.
    pub followers: u64,
    pub bytes: u32,
    /// Whether a lane would write to LDS just what is there already.
    pub changes_nothing: &'a dyn Fn(usize) -> bool,
}
