//! What is known while a block's instructions are chosen.

use iced_x86::Code;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wavehost_compiler::specialize::Plan;
use wavehost_engine::AccessKind;
use wavehost_isa::ir::{Access, Block, Op, Primitive, ScalarRegister, Shape, Type, Value};

use super::chains::Batch;
use super::families::Families;
use super::planes::Assignment;
use crate::file::{Layout, Slot};
use crate::host::Extensions;
use crate::interpreter::{Simd, Step};
use crate::jit::misses::Desk;
use crate::jit::runtime::{Helper, Pinned};
use crate::jit::schedule::Manner;
use crate::jit::target::{Slice, Spot, Vectors};
use crate::jit::x86::codes::{VPBROADCASTD, VPBROADCASTQ};
use crate::jit::x86::{Class, Flags, Home, Operand, Temp};
use crate::memory::{Site, Sites};

pub type Words = SmallVec<[Temp; 4]>;

pub struct Selector<'a> {
    pub plan: &'a Plan,
    pub block: &'a Block,
    pub layout: Layout,
    pub slices: usize,
    pub extensions: Extensions,
    pub simd: Simd,
    pub manners: Vec<Manner>,
    pub x: Vectors,
    /// What holds each uniform value, and each slice of the others.
    pub scalars: Vec<Option<Temp>>,
    pub sliced: Vec<Option<Slice>>,
    pub broadcasts: FxHashMap<Value, Slice>,
    /// The words of each load, and the parts of each call, by slice.
    pub loaded: FxHashMap<(Value, usize), Words>,
    /// The accesses that are made together, and each family's words: all of them once it is loaded, or
    /// those that wait to be stored.
    pub families: Families,
    pub family_words: FxHashMap<usize, [Option<Temp>; 4]>,
    /// Where the anchor of each region is on the host, and the bytes of each direct scalar load.
    pub anchors: Vec<Option<Spot>>,
    pub scalar_spots: FxHashMap<Value, Spot>,
    /// Where the phase's loads are that give a whole slice the same words. Nothing stores there in
    /// the same phase, so a word is fetched when it is wanted, and need not be spilled.
    pub flat_loads: FxHashMap<(Value, usize), Spot>,
    pub reloads: FxHashMap<Spot, Temp>,
    /// The block has had no effect yet.
    pub may_decline: bool,
    /// Memory may no longer hold what a scalar load found.
    pub may_have_stored: bool,
    /// The lanes for the next routine.
    pub activated: Option<Temp>,
    /// Cache lines, counted from the anchor of their region.
    pub prefetched: FxHashSet<(usize, i32)>,
    /// Writes of words that are in memory, which wait to be done together.
    pub copies: Vec<(ScalarRegister, Value)>,
    /// By the size of an access.
    pub lds_limits: FxHashMap<usize, Slice>,
    pub desk: Desk,
    pub windows: Option<Temp>,
    /// Where calls find their operands and leave their results.
    pub planes: Assignment,
    pub batches: FxHashMap<Value, Batch>,
    pub helpers: Vec<Pinned>,
    pub sites: &'a Sites,
}

pub fn class_of(ty: Type) -> Class {
    if ty == Type::B64 { Class::Quad } else { Class::Word }
}

impl<'a> Selector<'a> {
    pub fn new(
        plan: &'a Plan,
        layout: Layout,
        sites: &'a Sites,
        mut x: Vectors,
        extensions: Extensions,
        manners: Vec<Manner>,
    ) -> Self {
        let (block, slices) = (&plan.block, layout.lanes() as usize / x.lanes());
        Self {
            plan,
            block,
            layout,
            slices,
            extensions,
            simd: Simd { avx2: Some(extensions.avx2()), wave_size: layout.wave_size },
            manners,
            desk: Desk::new(|words| x.listing.reserve(words)),
            families: Families::of(plan, x.lanes()),
            family_words: FxHashMap::default(),
            x,
            scalars: vec![None; block.insts.len()],
            sliced: vec![None; block.insts.len() * slices],
            broadcasts: FxHashMap::default(),
            loaded: FxHashMap::default(),
            anchors: vec![None; plan.regions.len()],
            scalar_spots: FxHashMap::default(),
            may_decline: true,
            may_have_stored: false,
            activated: None,
            flat_loads: FxHashMap::default(),
            reloads: FxHashMap::default(),
            lds_limits: FxHashMap::default(),
            copies: Vec::new(),
            prefetched: FxHashSet::default(),
            windows: None,
            planes: Assignment::default(),
            batches: FxHashMap::default(),
            helpers: Vec::new(),
            sites,
        }
    }

    pub fn scalar(&self, value: Value) -> Temp {
        self.scalars[value.index()].expect("a value is scheduled before its uses")
    }

    /// One slice of any value.
    pub fn slice(&mut self, value: Value, slice: usize) -> Slice {
        if self.block[value].shape == Shape::Uniform {
            return self.broadcast(value);
        }
        if let Op::Part(load, word) = self.block[value].op
            && let Some(spot) = self.flat_loads.get(&(load, slice))
        {
            let spot = spot.plus(4 * usize::from(word));
            return [*self
                .reloads
                .entry(spot)
                .or_insert_with(|| self.x.produce(VPBROADCASTD, &[spot.operand()]));
                2];
        }
        self.sliced[value.index() * self.slices + slice].expect("scheduled")
    }

    pub fn word(&mut self, value: Value, slice: usize) -> Temp {
        self.slice(value, slice)[0]
    }

    /// The lanes of a slice that take part in an access.
    pub fn enabled(&mut self, access: Access, slice: usize) -> Temp {
        match access.enabled {
            Some(enabled) => self.word(enabled, slice),
            None => self.x.truth(u32::MAX),
        }
    }

    /// Where memory still holds a word of a scalar load.
    pub fn in_memory(&self, word: Value) -> Option<Spot> {
        let Op::Part(load, part) = self.block[word].op else { return None };
        let spot = self.scalar_spots.get(&load).filter(|_| !self.may_have_stored)?;
        Some(spot.plus(4 * usize::from(part)))
    }

    fn broadcast(&mut self, value: Value) -> Slice {
        if let Some(&made) = self.broadcasts.get(&value) {
            return made;
        }
        let (inst, scalar) = (&self.block[value], self.scalar(value));
        let words = match (&inst.op, inst.ty) {
            (&Op::Constant(bits), Type::Bool) => [self.x.truth((bits as u32).wrapping_neg()); 2],
            (&Op::Constant(bits), Type::B64) => {
                [bits, bits >> 32].map(|it| self.x.splat(it as u32))
            }
            (_, Type::Bool) => {
                let bits = self.x.listing.update(Code::Neg_rm32, Class::Word, scalar, &[]);
                [self.x.truth_of_bits(bits, 0); 2]
            }
            (Op::Apply(Primitive::Pack, halves), _) => {
                let words = [0, 1].map(|n| self.broadcast(halves[n])[0]);
                let row = match [0, 1].map(|n| self.in_memory(halves[n])) {
                    [Some(low), Some(high)] if high == low.plus(4) => {
                        self.x.produce(VPBROADCASTQ, &[low.operand()])
                    }
                    _ => self.x.join(words)[0],
                };
                self.x.note_uniform(words, row);
                words
            }
            (_, Type::B64) => {
                let row = self.x.listing.broadcast(scalar);
                let words =
                    [0, 1].map(|word| self.x.pick_words(&[row], |lane| Some(lane / 2 * 2 + word)));
                self.x.note_uniform(words, row);
                words
            }
            _ if let Some(spot) = self.in_memory(value) => {
                [self.x.produce(VPBROADCASTD, &[spot.operand()]); 2]
            }
            _ => [self.x.listing.broadcast(scalar); 2],
        };
        self.broadcasts.insert(value, words);
        words
    }

    pub fn slice_of(&self, plane: Slot, slice: usize) -> Slot {
        plane.plus((slice * self.x.lanes()) as u32)
    }

    pub fn get(&mut self, plane: Slot, slice: usize) -> Temp {
        self.x.listing.define(Class::Vector, Home::File(self.slice_of(plane, slice)))
    }

    pub fn set_field(&mut self, offset: usize, class: Class, temp: Temp) {
        self.write(Operand::Field(offset), class, temp);
    }

    /// Stores a general register.
    pub fn write(&mut self, to: Operand, class: Class, temp: Temp) {
        let code = if class == Class::Quad { Code::Mov_rm64_r64 } else { Code::Mov_rm32_r32 };
        self.x.listing.emit(code, &[to, Operand::Read(temp, class.view())], Flags::Ignored);
    }

    pub fn site_of(&self, access: Value, kind: AccessKind) -> Site {
        let origin = self.block.instructions.get(self.block[access].origin as usize);
        self.sites.at(origin.map_or(0, |it| it.pc), kind)
    }

    /// Keeps a step for as long as the code, and gives its address. If it fails, `blamed` did.
    pub fn pin_helper(&mut self, step: Step, blamed: Option<Value>) -> usize {
        let origin =
            |value| self.block.instructions.get(self.block[value].origin as usize).copied();
        let helper = Box::pin(Helper { step, instruction: blamed.and_then(origin) });
        let address = std::ptr::from_ref::<Helper>(&helper).expose_provenance();
        self.helpers.push(helper);
        address
    }
}
