//! What is known while a block's instructions are chosen.

use std::pin::Pin;

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Block, Type, Value};

use super::vector::{Slice, Vectors};
use crate::file::{Layout, Slot};
use crate::interpreter::Simd;
use crate::jit::SLICE;
use crate::jit::runtime::Helper;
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
    /// The words of each direct load, by slice.
    pub loaded: FxHashMap<(Value, usize), Vec<Temp>>,
    /// The host address at which each run of each region starts.
    pub pointers: FxHashMap<(usize, usize), Temp>,
    pub next_site: u32,
    /// The planes to which words of values are copied as they are made, for helpers to read.
    pub exports: FxHashMap<(Value, usize), Slot>,
    /// The slots in which words of values are found for the rest of the block.
    pub planes: FxHashMap<(Value, usize), Slot>,
    pub helpers: Vec<Pin<Box<Helper>>>,
}

pub fn class_of(ty: Type) -> Class {
    if ty == Type::B64 { Class::Quad } else { Class::Word }
}

pub fn slice_of(plane: Slot, slice: usize) -> Slot {
    plane.plus((slice * SLICE) as u32)
}
