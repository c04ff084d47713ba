//! Every instruction of every family, with seeded random operands and modifiers.

use std::collections::BTreeMap;

use fastrand::Rng;
use wavehost_isa::{Family, Instruction, Op, Space, Target, decode};

use crate::{Machine, assert_none, llvm, targets};

/// A way to encode an opcode: the bits that say so, and likely settings of the other bits.
struct Template {
    fixed: u128,
    /// The bits that are not to be varied.
    mask: u128,
    likely: Vec<u128>,
}

impl Template {
    /// Fixes another field, of `width` bits from bit `at`.
    fn with(self, value: u128, at: u32, width: u32) -> Self {
        Self { fixed: self.fixed | value << at, mask: self.mask | ((1 << width) - 1) << at, ..self }
    }
}

/// `prefix` is the top `width` bits of the first word, and the opcode fills bits `high..=low`.
fn template(
    prefix: u128,
    width: u32,
    opcode: u128,
    [high, low]: [u32; 2],
    likely: &[u128],
) -> Template {
    let blank = Template { fixed: 0, mask: 0, likely: likely.to_vec() };
    blank.with(prefix, 32 - width, width).with(opcode, low, high - low + 1)
}

fn templates(target: Target, op: Op) -> Vec<Template> {
    let Some(opcode) = op.opcode(target).map(u128::from) else { return Vec::new() };
    let generation = usize::from(target.version().0 - 9);
    let pick = |choices: [u32; 4]| choices[generation];
    let prefix = |choices| u128::from(pick(choices));
    let field = |lows, bits: u32| [pick(lows) + bits - 1, pick(lows)];
    // Vector sources, a literal, and the announcements of SDWA and the two kinds of DPP.
    let short = [0, 0x100, 0xfe, 0xff, 0xf9 | 0x06_0606 << 40, 0xf9 | 0x06 << 48, 0xfa, 0xe9, 0xea];
    let vectors = [0, 1 << 40, 1 << 40 | 1 << 49, 1 << 40 | 1 << 49 | 1 << 58, 1 << 49 | 1 << 58];
    let mut long = vectors.to_vec();
    for first in [0xfa, 0xe9, 0xff] {
        long.extend([0, vectors[4], 1 << 49].map(|others| first << 32 | others));
    }
    let flat = |segment: u128| match generation {
        3 => template(0xec | segment, 8, opcode, [21, 14], &[0, 0x7c, 0x7c | 1 << 52, 1 << 49]),
        _ => {
            let (at, off) = (pick([14, 14, 16, 0]), prefix([0x7f, 0x7d, 0x7c, 0]) << 48);
            let returns = 1 << pick([16, 16, 14, 0]);
            let likely = [0, off, off | returns, returns, off | 1 << 55];
            template(0x37, 6, opcode, [24, 18], &likely).with(segment, at, 2)
        }
    };
    let buffer = [0, 1 << 14, 1 << 52, 1 << 12, 1 << 54, 1 << 62];
    let image = [1, 3, 15].map(|channels| channels << pick([8, 8, 8, 22]));
    let one = match op.space() {
        Space::Sop1 => template(0x17d, 9, opcode, [15, 8], &[0, 0xff, 0x80]),
        Space::Sop2 => template(2, 2, opcode, [29, 23], &[0, 0xff, 0x8000]),
        Space::Sopc => template(0x17e, 9, opcode, [22, 16], &[0, 0xff]),
        Space::Sopk => template(0xb, 4, opcode, [27, 23], &[0, 0x7c << 16]),
        Space::Sopp => template(0x17f, 9, opcode, [22, 16], &[0]),
        Space::Smem if generation == 3 => template(0x3d, 6, opcode, [18, 13], &[0, 0x7c << 57]),
        Space::Smem => template(prefix([0x30, 0x3d, 0x3d, 0]), 6, opcode, [25, 18], &[0, 1 << 17]),
        Space::Valu => {
            let first_vop1 = prefix([0x140, 0x180, 0x180, 0x180]);
            let mut both =
                vec![template(prefix([0x34, 0x35, 0x35, 0x35]), 6, opcode, [25, 16], &long)];
            both.extend(match opcode {
                ..0x100 => Some(template(0x3e, 7, opcode, [24, 17], &short)),
                0x100..0x13e => Some(template(0, 1, opcode - 0x100, [30, 25], &short)),
                _ if (first_vop1..first_vop1 + 128).contains(&opcode) => {
                    Some(template(0x3f, 7, opcode - first_vop1, [16, 9], &short))
                }
                _ => None,
            });
            return both;
        }
        Space::Packed => {
            // A matrix instruction's result may not overlap its factors.
            let likely = long.iter().flat_map(|&bits| [bits | 64, bits | 3 << 59 | 1 << 14 | 64]);
            let likely = Vec::from_iter(likely);
            let plain = match generation {
                3 => template(0xcc, 8, opcode, [23, 16], &likely),
                _ => template(prefix([0x1a7, 0x198, 0x198, 0]), 9, opcode, [22, 16], &likely),
            };
            let prefixes: &[u128] = match generation {
                _ if !op.name().ends_with("f8f6f4") && !op.name().ends_with("fp4") => &[],
                0 => &[0xd3ac_0000],
                _ => &[0xcc35_0000 | 1 << 58, 0xcc3a_0000 | 1 << 58],
            };
            // A scaled MFMA says so again in `abid`, and the fp4 WMMA has the usual `op_sel_hi`.
            let marker = match op {
                Op::v_wmma_f32_32x16x128_fp4 => 3 << 59 | 1 << 14,
                _ => u128::from(generation == 0) << 11,
            };
            let scaled = |&first: &u128| Template {
                fixed: plain.fixed << 64 | first,
                mask: plain.mask << 64 | 0x1ff << 50 | 0xffff_00ff,
                likely: vec![(vectors[3] | 64 | marker) << 64 | vectors[2]],
            };
            let scaled = Vec::from_iter(prefixes.iter().map(scaled));
            return scaled.into_iter().chain([plain]).collect();
        }
        Space::Dual => {
            let beside = |other: u128| other | 1 << 32 | 1 << 41;
            // VOPD3's halves go beside a move, and use other banks of registers than it does.
            let apart = 0x100 | 0x102 << 32 | 2 << 72 | 2 << 80 | 2 << 88;
            let has_long = target.family() == Family::Cdna5;
            return Vec::from_iter(
                [
                    (opcode < 32).then(|| {
                        template(0x32, 6, opcode, [21, 17], &[beside(0), beside(3 << 22)])
                    }),
                    (opcode < 16).then(|| template(0x32, 6, opcode, [25, 22], &[beside(3 << 17)])),
                    has_long.then(|| template(0xcf, 8, opcode, [23, 18], &[apart | 8 << 12])),
                    has_long.then(|| template(0xcf, 8, opcode, [17, 12], &[apart | 8 << 18])),
                ]
                .into_iter()
                .flatten(),
            );
        }
        Space::Ds => {
            template(0x36, 6, opcode, field([17, 18, 18, 18], 8), &[0, 1 << pick([16, 17, 17, 0])])
        }
        Space::Flat => flat(0),
        Space::Scratch => flat(1),
        Space::Global => flat(2),
        Space::Buffer if generation == 3 => template(0x31, 6, opcode, [21, 14], &buffer),
        Space::Typed if generation == 3 => template(0x31, 6, opcode | 0x80, [21, 14], &buffer),
        Space::Buffer => template(0x38, 6, opcode, [pick([24, 25, 25, 0]), 18], &buffer),
        Space::Typed if generation == 1 => {
            template(0x3a, 6, opcode & 7, [18, 16], &buffer).with(opcode >> 3, 53, 1)
        }
        Space::Typed => template(0x3a, 6, opcode, [18, 15], &buffer),
        Space::Image if generation == 3 => {
            return [0x34, 0x39].map(|prefix| template(prefix, 6, opcode, [21, 14], &image)).into();
        }
        Space::Image if generation == 1 => {
            template(0x3c, 6, opcode & 127, [24, 18], &image).with(opcode >> 7, 0, 1)
        }
        Space::Image => template(0x3c, 6, opcode, [25, 18], &image),
        Space::Tensor => {
            let short = 1 | 1 << 22 | 0x7c << 56;
            template(0x34, 6, opcode, [21, 14], &[short, short | 0x7c7c << 80])
        }
    };
    vec![one]
}

/// A likely setting, with a few runs of its bits changed.
fn sample(rng: &mut Rng, template: &Template) -> Vec<u8> {
    let mut bits = template.likely[rng.usize(..template.likely.len())];
    for _ in 0..rng.u32(0..8) {
        bits ^= rng.u128(..) >> rng.u32(119..128) << rng.u32(0..96);
    }
    let mut code = (bits & !template.mask | template.fixed).to_le_bytes().to_vec();
    code.resize(Instruction::MAX_SIZE, 0);
    code
}

/// `count` attempts at each encoding of each of `ops`. Many are no instruction.
pub fn attempts(rng: &mut Rng, target: Target, ops: &[Op], count: usize) -> Vec<(Op, Vec<u8>)> {
    let mut attempts = Vec::new();
    for &op in ops {
        for template in templates(target, op) {
            attempts.extend((0..count).map(|_| (op, sample(rng, &template))));
        }
    }
    attempts
}

/// Sparse resources and 128-bit image descriptors are for graphics, and the decoder refuses them.
/// So it does a prefix with no product after it.
fn is_compute(text: &str) -> bool {
    ![".long", "/*", "tfe", "r128", "lds_direct", "pops_exiting", "_ld_scale"]
        .iter()
        .any(|word| text.contains(word))
}

/// LLVM lets a comparison's result name a source such as `src_execz`. The manuals allow registers only.
fn writes_a_source(target: Target, text: &str) -> bool {
    let (name, operands) = text.split_once(' ').unwrap_or_default();
    let has_result = !name.starts_with("v_cmpx") || target.version().0 == 9;
    name.starts_with("v_cmp") && has_result && operands.starts_with("src_")
}

/// LLVM's disassembler crashes on the values that SDWA's selectors reserve, on gfx9 where the second
/// word of an instruction asks for a literal, on 32 `fp6` in scalar registers, and on a literal for a
/// barrier. Finding each such piece by halving would be slow.
fn is_printable(target: Target, code: &[u8]) -> bool {
    let words = Vec::from_iter(code.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    words.array_windows().all(|&[first, second]| {
        let is_sdwa = first & 0x8000_00ff == 0xf9;
        let is_reserved =
            [8, 16, 24].iter().any(|at| second >> at & 7 == 7) || second >> 11 & 3 == 3;
        let has_literal = [0, 9, 18, 24].iter().any(|at| second >> at & 0xff == 0xff)
            || first >> 9 & 0xff == 0xff;
        let is_scalar_fp6 = (0xd256..=0xd263).contains(&(first >> 16)) && second & 0x100 == 0;
        let is_barrier = first >> 23 == 0x17d && (0x4e..=0x57).contains(&(first >> 8 & 0xff));
        !(is_sdwa && is_reserved
            || is_scalar_fp6
            || is_barrier && first & 0xff == 0xff && target.family() == Family::Cdna5
            || target.version().0 == 9 && (is_sdwa || first >> 30 == 3) && has_literal)
    })
}

/// Those of the attempts that LLVM can both print and assemble, in the bytes that it gives them.
fn valid(machine: Machine, attempts: Vec<(Op, Vec<u8>)>) -> (Vec<Op>, Vec<Vec<u8>>) {
    let (ops, pieces): (Vec<_>, Vec<_>) =
        attempts.into_iter().filter(|(_, code)| is_printable(machine.target, code)).unzip();
    let texts = ops.into_iter().zip(llvm::disassemble(machine, &pieces));
    let is_wanted = |text: &str| is_compute(text) && !writes_a_source(machine.target, text);
    let (ops, texts): (Vec<_>, Vec<_>) = texts.filter(|(_, text)| is_wanted(text)).unzip();
    let pieces = ops.into_iter().zip(llvm::assemble(machine, &texts));
    pieces.filter_map(|(op, piece)| Some((op, piece?))).unzip()
}

/// Compares samples, making more attempts in each round for the instructions that have had few.
fn check(machine: Machine, rounds: &[usize]) -> Vec<String> {
    const ENOUGH: usize = 2;
    let Machine { target, wave_size } = machine;
    let mut rng = Rng::with_seed(target.version().0.into());
    let exists = |op: &&Op| {
        op.opcode(target).is_some() && (op.space() != Space::Dual || wave_size.lanes() == 32)
    };
    let mut seen: BTreeMap<Op, usize> = Op::ALL.iter().filter(exists).map(|&op| (op, 0)).collect();
    let mut problems = Vec::new();
    for &count in rounds {
        let wanting = Vec::from_iter(seen.keys().copied().filter(|op| seen[op] < ENOUGH));
        let (ops, pieces) = valid(machine, attempts(&mut rng, target, &wanting, count));
        problems.extend(llvm::disputes(machine, &pieces).into_iter().map(|(_, why)| why));
        for (op, piece) in ops.into_iter().zip(&pieces) {
            let is_found = decode(target, wave_size, piece)
                .is_ok_and(|ours| ours.ops().any(|ours| ours == op));
            seen.entry(op).and_modify(|count| *count += usize::from(is_found));
        }
    }
    let unseen = seen.iter().filter(|&(_, &count)| count == 0);
    problems.extend(unseen.map(|(op, _)| format!("{machine:?}: no sample of {}", op.name())));
    problems
}

/// LLVM 21 knows only a part of gfx1250.
fn needs_llvm_22(target: &Target) -> bool {
    target.family() == Family::Cdna5
}

fn check_all(is_wanted: impl Fn(&Target) -> bool, rounds: &[usize]) {
    let machines = targets().into_iter().filter(is_wanted).flat_map(Machine::all);
    let problems = Vec::from_iter(machines.flat_map(|machine| check(machine, rounds)));
    assert_none(&problems);
}

#[test]
fn every_instruction_decodes_as_llvm_has_it() {
    check_all(|target| !needs_llvm_22(target), &[10, 40, 300]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn gfx1250_decodes_as_llvm_22_has_it() {
    check_all(needs_llvm_22, &[20, 80, 600]);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_operands_decode_as_llvm_has_them() {
    check_all(|target| !needs_llvm_22(target), &[200, 1000]);
}
