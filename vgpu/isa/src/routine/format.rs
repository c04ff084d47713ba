//! The data formats of typed buffers and images: how a texel's bytes become four channels.

use half::f16;

use super::{Call, Faulted, Memory};
use crate::decode::Generation;

/// Four channels as they are in registers: floats, or integers for the integer formats.
pub type Texel = [u32; 4];

/// One lane's inputs, by number.
pub type Inputs<'a> = &'a dyn Fn(usize) -> u32;

/// How a component's bits are read. The numbers are those of gfx9's `NUM_FORMAT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Unorm = 0,
    Snorm = 1,
    Uscaled = 2,
    Sscaled = 3,
    Uint = 4,
    Sint = 5,
    Float = 7,
    Srgb = 9,
}

use Kind::*;

const KINDS: &[Kind] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float, Srgb];
const FIXED: &[Kind] = KINDS.split_at(6).0;
const ANY: &[Kind] = KINDS.split_at(7).0;
const WORD: &[Kind] = &[Uint, Sint, Float];

/// Each component's width, lowest first; and the kinds that gfx10 and gfx11 have numbers for.
/// gfx9's `DATA_FORMAT` counts the rows from 1. Its successors count every kind of every row.
const LAYOUTS: [(&[u32], [&[Kind]; 2]); 14] = [
    (&[8], [FIXED, FIXED]),
    (&[16], [ANY, ANY]),
    (&[8, 8], [FIXED, FIXED]),
    (&[32], [WORD, WORD]),
    (&[16, 16], [ANY, ANY]),
    (&[11, 11, 10], [ANY, &[Float]]),
    (&[10, 11, 11], [ANY, &[Float]]),
    (&[2, 10, 10, 10], [FIXED, &[Unorm, Snorm, Uint, Sint]]),
    (&[10, 10, 10, 2], [FIXED, FIXED]),
    (&[8, 8, 8, 8], [FIXED, FIXED]),
    (&[32, 32], [WORD, WORD]),
    (&[16, 16, 16, 16], [ANY, ANY]),
    (&[32, 32, 32], [WORD, WORD]),
    (&[32, 32, 32, 32], [WORD, WORD]),
];

/// Fractions that only images have: their widths, and their numbers on gfx9, gfx10 and gfx11.
const PACKED: [(&[u32], [u32; 3]); 2] =
    [(&[5, 6, 5], [16, 133, 68]), (&[5, 5, 5, 1], [17, 134, 69])];

fn packed(column: usize, number: u32) -> Option<&'static [u32]> {
    PACKED.iter().find(|row| row.1[column] == number).map(|row| row.0)
}

/// A format, and the descriptor's choice of a component for each channel.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    widths: &'static [u32],
    kind: Kind,
    /// Three bits a channel: 0 and 1 are those constants, and 4 to 7 the components.
    selects: u32,
}

impl Format {
    /// `selects` that leave the components in order.
    pub const IN_ORDER: u32 = 0o7654;

    /// From gfx9's two numbers. A format that we lack has no components, like the invalid one.
    pub fn split(data: u32, number: u32, selects: u32) -> Self {
        let widths = LAYOUTS.get((data as usize).wrapping_sub(1)).map(|row| row.0);
        let widths = widths.or(packed(0, data)).unwrap_or_default();
        let kind = KINDS.iter().copied().find(|&kind| kind as u32 == number).unwrap_or(Uint);
        Self { widths, kind, selects }
    }

    /// From the one number that later generations have.
    pub fn unified(generation: Generation, number: u32, selects: u32) -> Self {
        let (column, first_srgb) = if generation == Generation::Gfx10 { (0, 128) } else { (1, 64) };
        let all = LAYOUTS.iter().flat_map(|row| row.1[column].iter().map(|&kind| (row.0, kind)));
        let found = match number.checked_sub(first_srgb) {
            Some(index) => [1, 2, 4].get(index as usize).map(|&count| (&[8; 4][..count], Srgb)),
            None => all.into_iter().nth((number as usize).wrapping_sub(1)),
        };
        let found = found.or(packed(1 + column, number).map(|widths| (widths, Unorm)));
        let (widths, kind) = found.unwrap_or((&[], Uint));
        Self { widths, kind, selects }
    }

    pub fn bytes(self) -> usize {
        self.widths.iter().sum::<u32>() as usize / 8
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, Uint | Sint)
    }

    pub fn one(self) -> u32 {
        if self.is_integer() { 1 } else { 1f32.to_bits() }
    }

    /// Each component's first bit, width and kind. Alpha is never gamma-encoded.
    fn components(self) -> impl Iterator<Item = (u32, u32, Kind)> {
        self.widths.iter().enumerate().scan(0, move |end, (index, &width)| {
            *end += width;
            let kind = if (self.kind, index) == (Srgb, 3) { Unorm } else { self.kind };
            Some((*end - width, width, kind))
        })
    }

    fn select(self, channel: usize) -> usize {
        (self.selects >> (3 * channel) & 7) as usize
    }

    /// Gives each channel its component, or its constant.
    pub fn arrange(self, [x, y, z, w]: Texel) -> Texel {
        std::array::from_fn(|channel| [0, self.one(), 0, 0, x, y, z, w][self.select(channel)])
    }

    pub fn load(self, memory: &mut dyn Memory, lane: u32, address: u64) -> Result<Texel, Faulted> {
        let mut bytes = [0; 16];
        if self.widths.is_empty() {
            return Ok([0; 4]);
        }
        memory.read(lane, address, &mut bytes[..self.bytes()])?;
        let mut texel = [0, 0, 0, self.one()];
        for (component, (at, width, kind)) in texel.iter_mut().zip(self.components()) {
            *component = kind.decode((u128::from_le_bytes(bytes) >> at) as u32, width);
        }
        Ok(self.arrange(texel))
    }

    pub fn store(
        self,
        memory: &mut dyn Memory,
        lane: u32,
        address: u64,
        texel: Texel,
    ) -> Result<(), Faulted> {
        let mut bits = 0u128;
        for (index, (at, width, kind)) in self.components().enumerate() {
            let channel = (0..4).find(|&channel| self.select(channel) == 4 + index);
            let encoded = kind.encode(channel.map_or(0, |channel| texel[channel]), width);
            bits |= u128::from(encoded & u32::MAX >> (32 - width)) << at;
        }
        match self.bytes() {
            0 => Ok(()),
            count => memory.write(lane, address, &bits.to_le_bytes()[..count]),
        }
    }

    /// A channel as a `d16` instruction delivers it.
    pub fn halve(self, channel: u32) -> u32 {
        if self.is_integer() { channel & 0xffff } else { Float.encode(channel, 16) }
    }

    /// A channel from what a `d16` instruction supplies.
    pub fn widen(self, half: u32) -> u32 {
        if self.is_integer() { self.kind.decode(half, 16) } else { Float.decode(half, 16) }
    }
}

impl Kind {
    /// Reads the low `width` bits.
    fn decode(self, bits: u32, width: u32) -> u32 {
        let (spare, most) = (32 - width, u32::MAX >> (32 - width));
        let (unsigned, signed) = (bits & most, (bits << spare) as i32 >> spare);
        let number = match self {
            Uint => return unsigned,
            Sint => return signed as u32,
            Float if width == 32 => return bits,
            // The 10-bit and 11-bit floats are halves without a sign, cut short.
            Float => f16::from_bits((unsigned << 15u32.saturating_sub(width)) as u16).to_f32(),
            Unorm => unsigned as f32 / most as f32,
            Snorm => (signed as f32 / (most / 2) as f32).max(-1.0),
            Uscaled => unsigned as f32,
            Sscaled => signed as f32,
            Srgb => match unsigned as f32 / most as f32 {
                dark @ ..=0.04045 => dark / 12.92,
                light => ((light + 0.055) / 1.055).powf(2.4),
            },
        };
        number.to_bits()
    }

    fn encode(self, channel: u32, width: u32) -> u32 {
        let (number, most) = (f32::from_bits(channel), u32::MAX >> (32 - width));
        let fit_signed = |value: i32| value.clamp(!(most / 2) as i32, (most / 2) as i32) as u32;
        let normalized = |number: f32| ((number * most as f32).round_ties_even() as u32).min(most);
        match self {
            Uint => channel.min(most),
            Sint => fit_signed(channel as i32),
            Float if width == 32 => channel,
            Float if width == 16 => f16::from_f32(number).to_bits().into(),
            Float => u32::from(f16::from_f32(number.max(0.0)).to_bits()) >> (15 - width),
            Unorm => normalized(number),
            Snorm => {
                fit_signed((number.clamp(-1.0, 1.0) * (most / 2) as f32).round_ties_even() as i32)
            }
            Uscaled => (number as u32).min(most),
            Sscaled => fit_signed(number as i32),
            Srgb if number <= 0.003_130_8 => normalized(12.92 * number),
            Srgb => normalized(1.055 * number.powf(1.0 / 2.4) - 0.055),
        }
    }
}

/// A buffer access that converts its data.
///
/// The inputs are the address's two words, whether it is in range, the descriptor's last word,
/// and for a store four channels. A load gives four channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FormattedAccess {
    pub(crate) generation: Generation,
    /// The instruction's own format, if it overrides the descriptor's.
    pub(crate) typed: Option<u8>,
    pub(crate) halves: bool,
}

impl FormattedAccess {
    pub(super) fn run(self, call: Call<'_>) -> Result<(), Faulted> {
        let word = call.inputs[3][0];
        let format = match (self.generation, self.typed.map(u32::from)) {
            (Generation::Gfx9, Some(both)) => Format::split(both & 15, both >> 4, Format::IN_ORDER),
            (Generation::Gfx9, None) => Format::split(word >> 15 & 15, word >> 12 & 7, word),
            (_, Some(number)) => Format::unified(self.generation, number, Format::IN_ORDER),
            (_, None) => Format::unified(self.generation, word >> 12 & 0x7f, word),
        };
        call.transfer(format, self.halves, 4, |inputs| {
            (inputs(2) != 0).then_some(u64::from(inputs(0)) | u64::from(inputs(1)) << 32)
        })
    }
}

impl Call<'_> {
    /// Loads a texel in each active lane, or stores the inputs from `data` on if there are no outputs.
    /// `locate` is given the lane's inputs; a texel that it does not find is zero, and is not stored.
    pub(super) fn transfer(
        self,
        format: Format,
        halves: bool,
        data: usize,
        locate: impl Fn(Inputs) -> Option<u64>,
    ) -> Result<(), Faulted> {
        self.for_each_texel(format, halves, |memory, lane, inputs, is_load| {
            match locate(inputs) {
                Some(address) if is_load => return format.load(memory, lane, address),
                Some(address) => {
                    let given = std::array::from_fn(|channel| inputs(data + channel));
                    let texel = if halves { given.map(|half| format.widen(half)) } else { given };
                    format.store(memory, lane, address, texel)?;
                }
                None => {}
            }
            Ok(format.arrange([0; 4]))
        })
    }

    /// Sets each active lane's outputs, if there are any, to the texel that `texel` gives for it.
    pub(super) fn for_each_texel(
        self,
        format: Format,
        halves: bool,
        texel: impl Fn(&mut dyn Memory, u32, Inputs, bool) -> Result<Texel, Faulted>,
    ) -> Result<(), Faulted> {
        for lane in (0..self.wave_size.lanes()).filter(|lane| self.active >> lane & 1 != 0) {
            let inputs = |index: usize| self.inputs[index][lane as usize];
            let texel = texel(self.memory, lane, &inputs, !self.outputs.is_empty())?;
            for (output, channel) in self.outputs.iter_mut().zip(texel) {
                output[lane as usize] = if halves { format.halve(channel) } else { channel };
            }
        }
        Ok(())
    }
}
