//! Images and formatted buffers. The IR gathers the operands, and routines do the rest.

use super::buffer::Buffer;
use super::memory::{atomic_op, with_loaded_half, write_result_words};
use super::step::Words;
use super::{Meaning, Step};
use crate::decode::{Generation, Image, Op, Space};
use crate::ir::{self, Access, AtomicOp, Value, VectorRegister};
use crate::routine::{FormattedAccess, ImageAccess, ImageAction, Routine, Sampling};

pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        image_load | image_load_mip | image_store | image_store_mip => {
            |s| access(s, |_| ImageAction::Transfer)
        }
        image_get_resinfo => |s| access(s, |_| ImageAction::Size),
        _ if op.says("sample") || op.says("gather4") => {
            |s| access(s, |image| ImageAction::Sample(sampling(s, image)))
        }
        _ => return atomic_op(op).and(Some(atomic)),
    })
}

/// The dimensions and the axes that an instruction's number for a kind of image stands for.
fn stated_shape(kind: u8) -> (u8, u8) {
    [(1, 1), (2, 2), (3, 3), (2, 3), (1, 2), (2, 3), (2, 3), (2, 4)][usize::from(kind)]
}

/// The descriptor says how many coordinates count, so all that could are read.
fn coordinates(s: &Step, image: &Image, count: usize) -> Vec<Value> {
    let listed = image.coordinates.iter().map(|&number| u16::from(number));
    let following = listed.clone().next_back().unwrap_or_default() + 1..;
    let read =
        |register| if s.has_register(register) { s.read_vector(register) } else { s.constant(0) };
    listed.chain(following).take(count).map(VectorRegister).map(read).collect()
}

/// The words of the name say which operands there are.
fn sampling(s: &Step, image: &Image) -> Sampling {
    let says = |word| s.op.says(word);
    Sampling {
        gathered: says("gather4").then_some(image.channels.trailing_zeros() as u8 % 4),
        has_offsets: says("o"),
        has_bias: says("b"),
        compares: says("c"),
        has_gradients: says("d") || says("cd"),
        // On gfx9 the gradients are as wide as the coordinates.
        half_gradients: says("g16") || s.generation() == Generation::Gfx9 && image.half_coordinates,
    }
}

/// A routine and its inputs. `middle` is the sampler, or the channels to store.
fn request(
    s: &Step,
    image: &Image,
    action: ImageAction,
    middle: [Value; 4],
) -> (Routine, Vec<Value>) {
    let descriptor = (0..ImageAccess::DESCRIPTOR_WORDS as u8)
        .map(|index| s.word(s.instruction.address.base, index));
    let count = action.words_before_coordinates(3) + 3;
    let inputs = descriptor.chain(middle).chain(coordinates(s, image, count)).collect();
    let Image { unnormalized, half_data: halves, half_coordinates, .. } = *image;
    let access = ImageAccess {
        generation: s.generation(),
        action,
        unnormalized,
        halves,
        half_coordinates,
        stated_shape: image.dimension.map(stated_shape),
    };
    (Routine::Image(access), inputs)
}

fn access(s: &Step, action: impl Fn(&Image) -> ImageAction) {
    let Some(image) = &s.instruction.image else { return };
    let action = action(image);
    let channels = if s.op.says("gather4") { 0xf } else { image.channels.max(1) };
    let data = Data { channels, halves: image.half_data };
    let sampler = || [0, 1, 2, 3].map(|index| s.word(image.sampler, index));
    let (routine, inputs) = request(s, image, action, data.stored(s).unwrap_or_else(sampler));
    data.run(s, routine, &inputs);
}

/// The channel mask counts the words of the data, and then those of the comparand if there is one.
fn atomic(s: &Step) {
    let (Some(image), Some(op)) = (&s.instruction.image, atomic_op(s.op)) else { return };
    let compares = matches!(op, AtomicOp::CompareSwap | AtomicOp::CompareSwapFloat);
    let (data, compare) = match (&s.words(s.instruction.sources[0].operand)[..], compares) {
        _ if image.half_data => return s.refuse("an atomic cannot take 16-bit data"),
        (&[data], false) => (data, None),
        (&[low, high], false) => (s.pack(low, high), None),
        (&[data, compare], true) => (data, Some(compare)),
        (&[a, b, c, d], true) => (s.pack(a, b), Some(s.pack(c, d))),
        _ => return s.refuse("its channel mask fits neither 32 nor 64 bits"),
    };
    let (routine, inputs) = request(s, image, ImageAction::Locate, [s.constant(0); 4]);
    let texel = s.routine(routine, &inputs, 3);
    let access = Access::new(ir::Space::Global, s.pack(texel[0], texel[1]), 0);
    let access = Access { enabled: Some(s.ne(texel[2], 0)), ..access };
    s.write_result_bits(s.atomic(access, op, data, compare));
}

pub fn transfer_formatted(s: &Step) {
    let address = &s.instruction.address;
    if address.to_lds {
        return s.refuse("the virtual GPU does not convert data on its way to LDS");
    }
    // The name ends in the channels: `x` to `xyzw`.
    let count = s.op.name().rsplit('_').next().map_or(0, str::len);
    let data = Data { channels: (1 << count) - 1, halves: s.op.says("d16") };
    let (place, is_inside) = Buffer::new(s).locate();
    let mut inputs =
        vec![s.low(place), s.high(place), s.select(is_inside, 1, 0), s.word(address.base, 3)];
    inputs.extend(data.stored(s).into_iter().flatten());
    let typed = (s.op.space() == Space::Typed).then_some(address.format);
    let access = FormattedAccess { generation: s.generation(), typed, halves: data.halves };
    data.run(s, Routine::Formatted(access), &inputs);
}

/// How a texel lies in registers: the chosen channels, one after another, whole or as halves.
#[derive(Clone, Copy)]
struct Data {
    channels: u8,
    halves: bool,
}

impl Data {
    fn chosen(self) -> impl Iterator<Item = usize> {
        (0..4).filter(move |channel| self.channels >> channel & 1 != 0)
    }

    /// The four channels that a store supplies.
    fn stored(self, s: &Step) -> Option<[Value; 4]> {
        let operand = s.instruction.sources[0].operand;
        let mut texel = operand.registers().map(|_| [s.constant(0); 4])?;
        for (channel, index) in self.chosen().zip(u8::from(s.op.says("hi"))..) {
            texel[channel] = match self.halves {
                true => s.shr(s.word(operand, index / 2), 16 * u32::from(index % 2)),
                false => s.word(operand, index),
            };
        }
        Some(texel)
    }

    /// Runs a routine, and writes the channels that it gives if the instruction is a load.
    fn run(self, s: &Step, routine: Routine, inputs: &[Value]) {
        if s.instruction.destination.operand.is_none() {
            s.routine(routine, inputs, 0);
            return;
        }
        let texel = s.routine(routine, inputs, 4);
        let mut words: Words = self.chosen().map(|channel| texel[channel]).collect();
        if self.halves {
            let pack = |(pair, index): (&[Value], u8)| match *pair {
                [lower, upper] => s.join_halves(lower, upper),
                _ => with_loaded_half(s, index, pair[0]),
            };
            words = words.chunks(2).zip(0..).map(pack).collect();
        }
        write_result_words(s, &words);
    }
}
