//! What is known while a block's instructions are chosen.

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Block, Type, Value};

use super::chains::Chain;
use super::planes::Assignment;
use super::vector::{Slice, Vectors};
use crate::file::{Layout, Slot};
use crate::interpreter::Simd;
use crate::jit::SLICE;
use crate::jit::runtime::Pinned;
use crate::jit::schedule::Manner;
use crate::jit::speculate::Plan;
use crate::jit::x86::{Class, Temp};

pub struct Selector<'a> {
    pub plan: &'a Plan,
    pub block: &'a Block,
    pub layout: Layout,
    pub slices: usize,
    pub simd: Simd,
    pub manners: Vec<Manner>,
    pub x: Vectors,
    /// What holds each uniform value, and each slice of the others.
    pub scalars: Vec<Option<Temp>>,
    pub sliced: Vec<Option<Slice>>,
    pub broadcasts: FxHashMap<Value, Slice>,
    /// A uniform mask's bits for one slice, a word to a lane.
    pub lane_masks: FxHashMap<(Value, usize), Temp>,
    /// The words of each direct load, and the parts of each call, by slice.
    pub loaded: FxHashMap<(Value, usize), Vec<Temp>>,
    /// The host address at which each run of each region starts.
    pub pointers: FxHashMap<(usize, usize), Temp>,
    pub next_site: u32,
    /// Where calls find their operands and leave their results.
    pub planes: Assignment,
    pub chains: FxHashMap<Value, Chain>,
    pub helpers: Vec<Pinned>,
}

pub fn class_of(ty: Type) -> Class {
    if ty == Type::B64 { Class::Quad } else { Class::Word }
}

pub fn slice_of(plane: Slot, slice: usize) -> Slot {
    plane.plus((slice * SLICE) as u32)
}
