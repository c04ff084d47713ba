//! The texture unit: image and sampler descriptors, addressing and filtering.
//!
//! An image has one level, so gradients, biases and levels of detail choose nothing. A tiled one is
//! stored as tightly packed rows: only the texture unit looks inside it, and its allocation is never
//! smaller than that.

use half::f16;

use super::format::{Format, Inputs, Texel};
use super::{Call, Faulted, Memory};
use crate::decode::Generation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageAction {
    /// A load, or a store if there are no outputs.
    Transfer,
    Sample(Sampling),
    Size,
    /// The two words of a texel's address, and whether it is inside the image.
    Locate,
}

/// A kind of sample. The operands that it has come before the coordinates, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampling {
    /// The channel to give of each of the four texels that a linear sample would blend.
    pub(crate) gathered: Option<u8>,
    /// A word with six signed bits in a byte for each axis, which move the sample by whole texels.
    pub(crate) has_offsets: bool,
    pub(crate) has_bias: bool,
    /// A depth. Each texel then counts as 1 if it passes the sampler's test, and else as 0.
    pub(crate) compares: bool,
    /// Two, each with a number for each dimension.
    pub(crate) has_gradients: bool,
    pub(crate) half_gradients: bool,
}

impl ImageAction {
    pub(crate) fn words_before_coordinates(self, dimensions: usize) -> usize {
        let Self::Sample(sampling) = self else { return 0 };
        let gradient = if sampling.half_gradients { dimensions.div_ceil(2) } else { dimensions };
        sampling.words_before_depth()
            + usize::from(sampling.compares)
            + usize::from(sampling.has_gradients) * 2 * gradient
    }
}

impl Sampling {
    fn words_before_depth(self) -> usize {
        usize::from(self.has_offsets) + usize::from(self.has_bias)
    }
}

/// An image instruction. Its inputs are laid out as the constants here say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageAccess {
    pub(crate) generation: Generation,
    pub(crate) action: ImageAction,
    pub(crate) unnormalized: bool,
    pub(crate) halves: bool,
    /// Whether the coordinates come two to a word.
    pub(crate) half_coordinates: bool,
    /// From gfx10 on, the dimensions and axes that the operands are laid out for, which may be more
    /// than the image has.
    pub(crate) stated_shape: Option<(u8, u8)>,
}

impl ImageAccess {
    /// After five words of the image descriptor come four of the sampler, or a store's channels.
    pub(crate) const DESCRIPTOR_WORDS: usize = 5;
    const FIRST_OPERAND: usize = Self::DESCRIPTOR_WORDS + 4;

    pub(super) fn run(self, call: Call<'_>) -> Result<(), Faulted> {
        let image = Image::new(self.generation, std::array::from_fn(|word| call.inputs[word][0]));
        let sampler =
            Sampler(std::array::from_fn(|word| call.inputs[Self::DESCRIPTOR_WORDS + word][0]));
        let dimensions = self.stated_shape.map_or(image.dimensions, |shape| shape.0.into());
        let first = Self::FIRST_OPERAND + self.action.words_before_coordinates(dimensions);
        // In operands that are for layers of planes the layer comes third, even if it is of lines.
        let is_lines = (image.dimensions, image.axes) == (1, 2);
        let order =
            if is_lines && self.stated_shape == Some((2, 3)) { [0, 2, 1] } else { [0, 1, 2] };
        let coordinates = |inputs: Inputs| -> [u32; 3] {
            order.map(|index| match self.half_coordinates {
                true => field(inputs(first + index / 2), 16 * (index as u32 % 2), 16),
                false => inputs(first + index),
            })
        };
        if self.action == ImageAction::Transfer {
            let locate = |inputs: Inputs| image.address(coordinates(inputs).map(i64::from));
            return call.transfer(image.format, self.halves, Self::DESCRIPTOR_WORDS, locate);
        }
        call.for_each_texel(image.format, self.halves, |memory, lane, inputs, _| {
            match self.action {
                ImageAction::Sample(sampling) => {
                    let point = coordinates(inputs).map(|bits| match self.half_coordinates {
                        true => f16::from_bits(bits as u16).to_f32(),
                        false => f32::from_bits(bits),
                    });
                    let depth = || inputs(Self::FIRST_OPERAND + sampling.words_before_depth());
                    let mut unit = Lookup {
                        image: &image,
                        sampler,
                        unnormalized: self.unnormalized,
                        offsets: if sampling.has_offsets { inputs(Self::FIRST_OPERAND) } else { 0 },
                        depth: sampling.compares.then(depth).map(f32::from_bits),
                        memory,
                        lane,
                    };
                    match sampling.gathered {
                        Some(channel) => unit.gather(point, channel.into()),
                        None => unit.sample(point),
                    }
                }
                ImageAction::Locate => {
                    let address = image.address(coordinates(inputs).map(i64::from));
                    Ok(address.map_or([0; 4], |at| [at as u32, (at >> 32) as u32, 1, 0]))
                }
                _ => Ok([image.size[0], image.size[1], image.size[2], 1]),
            }
        })
    }
}

fn field(word: u32, at: u32, width: u32) -> u32 {
    word >> at & ((1 << width) - 1)
}

struct Image {
    base: u64,
    format: Format,
    /// Texels along each axis. The layers of an array are the axis after its last dimension.
    size: [u32; 3],
    /// Texels from one row to the next, and from one slice to the next.
    pitch: u32,
    slice: u64,
    dimensions: usize,
    /// The dimensions, and one more for an array.
    axes: usize,
    is_cube: bool,
}

impl Image {
    fn new(generation: Generation, words: [u32; ImageAccess::DESCRIPTOR_WORDS]) -> Self {
        const CUBE: u32 = 11;
        let [_, second, third, fourth, fifth] = words;
        let kind = field(fourth, 28, 4);
        let (dimensions, axes) = match kind {
            8 => (1, 1),
            10 => (3, 3),
            12 => (1, 2),
            CUBE | 13 => (2, 3),
            _ => (2, 2),
        };
        let split_width = |high_bits| field(second, 30, 2) | field(third, 0, high_bits) << 2;
        let unified = |at| Format::unified(generation, field(second, at, 8), fourth);
        let (format, width, height, depth) = match generation {
            Generation::Gfx9 => {
                let format = Format::split(field(second, 20, 6), field(second, 26, 4), fourth);
                (format, field(third, 0, 14), field(third, 14, 14), field(fifth, 0, 13))
            }
            Generation::Gfx12 => {
                (unified(17), split_width(14), field(third, 14, 16), field(fifth, 0, 14))
            }
            _ => (unified(20), split_width(12), field(third, 14, 14), field(fifth, 0, 13)),
        };
        let size = match (dimensions, axes) {
            (1, 2) => [width, depth, 0],
            (_, 3) => [width, height, depth],
            _ => [width, height, 0],
        };
        let size = size.map(|last| last + 1);

        // Since gfx10, the pitch shares its field with the depth; without it, rows are aligned.
        let aligned = |bytes: u32| size[0].next_multiple_of(bytes / format.bytes().max(1) as u32);
        let stated = match generation {
            Generation::Gfx9 => field(fifth, 13, 16) + 1,
            _ if axes > dimensions || axes == 3 => 0,
            Generation::Gfx12 => field(fifth, 0, 16) + 1,
            _ => field(fifth, 0, 14) + 1,
        };
        let is_tiled = field(fourth, 20, 5) != 0;
        let (pitch, slice_width) = match stated {
            _ if is_tiled => (size[0], size[0]),
            _ if stated >= size[0].max(2) => (stated, stated),
            // gfx12 packs rows more tightly than its forerunners, but not slices.
            _ if generation == Generation::Gfx12 => (aligned(128), aligned(256)),
            _ => (aligned(256), aligned(256)),
        };
        let pitch = if (dimensions, axes) == (1, 2) { slice_width } else { pitch };
        let slice = u64::from(slice_width) * u64::from(size[1]);
        let base = (u64::from(words[0]) | u64::from(field(second, 0, 8)) << 32) << 8;
        Self { base, format, size, pitch, slice, dimensions, axes, is_cube: kind == CUBE }
    }

    /// Where a texel is, if it is inside the image.
    fn address(&self, mut texel: [i64; 3]) -> Option<u64> {
        texel[self.axes..].fill(0);
        let is_inside = texel.iter().zip(self.size).all(|(at, size)| (0..size.into()).contains(at));
        let [x, y, z] = is_inside.then_some(texel)?.map(i64::cast_unsigned);
        let index = z * self.slice + y * u64::from(self.pitch) + x;
        Some(self.base + index * self.format.bytes() as u64)
    }
}

#[derive(Clone, Copy)]
struct Sampler([u32; 4]);

impl Sampler {
    fn is_linear(self, axis: usize) -> bool {
        match (axis, field(self.0[2], 24, 2)) {
            (2, z_filter @ 1..) => z_filter == 2,
            _ => field(self.0[2], 20, 1) != 0,
        }
    }

    /// Brings a texel's place into `0..size`, or leaves it outside where the border is wanted.
    fn wrap(self, axis: usize, at: i64, size: i64) -> i64 {
        let mirrored = if at < 0 { !at } else { at };
        match field(self.0[0], 3 * axis as u32, 3) {
            0 => at.rem_euclid(size),
            1 => (mirrored % (2 * size)).min(2 * size - 1 - mirrored % (2 * size)),
            2 => at.clamp(0, size - 1),
            3 => mirrored.min(size - 1),
            5 | 7 => mirrored,
            _ => at,
        }
    }

    /// The test has a bit for each outcome: less, equal and greater.
    fn passes(self, depth: f32, texel: f32) -> bool {
        const NOT_EQUAL: u32 = 0b101;
        let test = field(self.0[0], 12, 3);
        match depth.partial_cmp(&texel) {
            Some(order) => test >> (order as i8 + 1) & 1 != 0,
            None => test & NOT_EQUAL == NOT_EQUAL,
        }
    }

    /// Transparent black, opaque black or white.
    fn border(self, format: Format) -> Texel {
        match field(self.0[3], 30, 2) {
            1 => [0, 0, 0, format.one()],
            2 => [format.one(); 4],
            _ => [0; 4],
        }
    }
}

/// Coordinates are rounded to this many steps between texels.
const STEPS: i64 = 256;

/// One lane's use of a sampler.
struct Lookup<'a> {
    image: &'a Image,
    sampler: Sampler,
    unnormalized: bool,
    offsets: u32,
    depth: Option<f32>,
    memory: &'a mut dyn Memory,
    lane: u32,
}

impl Lookup<'_> {
    /// The first texel along an axis, and the weight of the one after it.
    fn locate(&self, axis: usize, coordinate: f32, is_linear: bool) -> (i64, f64) {
        let (image, coordinate) = (self.image, f64::from(coordinate));
        let size = image.size[axis];
        if axis >= image.dimensions {
            // A cube's faces are numbered in eights, and stored in sixes.
            let layer = coordinate.round_ties_even() as i32;
            let layer = if image.is_cube { layer / 8 * 6 + layer % 8 } else { layer };
            return (i64::from(layer).clamp(0, i64::from(size) - 1), 0.0);
        }
        let is_unnormalized = self.unnormalized || field(self.sampler.0[0], 15, 1) != 0;
        let coordinate = if image.is_cube { coordinate - 1.0 } else { coordinate };
        let texels = if is_unnormalized { coordinate } else { coordinate * f64::from(size) };
        let steps = (texels.clamp(-1e12, 1e12) * STEPS as f64).round_ties_even() as i64;
        let offset = (self.offsets << (26 - 8 * axis)).cast_signed() >> 26;
        let steps = steps + i64::from(offset) * STEPS;
        if !is_linear {
            return (steps.div_euclid(STEPS), 0.0);
        }
        let from_centre = steps - STEPS / 2;
        (from_centre.div_euclid(STEPS), from_centre.rem_euclid(STEPS) as f64 / STEPS as f64)
    }

    fn fetch(&mut self, mut texel: [i64; 3]) -> Result<Texel, Faulted> {
        let Image { format, size, dimensions, .. } = *self.image;
        for (axis, at) in texel.iter_mut().enumerate().take(dimensions) {
            *at = self.sampler.wrap(axis, *at, size[axis].into());
        }
        let texel = match self.image.address(texel) {
            Some(address) => format.load(self.memory, self.lane, address)?,
            None => format.arrange(self.sampler.border(format)),
        };
        let outcome = |depth| f32::from(self.sampler.passes(depth, f32::from_bits(texel[0])));
        Ok(self.depth.map_or(texel, |depth| [outcome(depth).to_bits(); 4]))
    }

    fn sample(&mut self, point: [f32; 3]) -> Result<Texel, Faulted> {
        let blends = !self.image.format.is_integer();
        let places: [_; 3] = std::array::from_fn(|axis| {
            self.locate(axis, point[axis], blends && self.sampler.is_linear(axis))
        });
        if places.iter().all(|&(_, weight)| weight == 0.0) {
            return self.fetch(places.map(|(first, _)| first));
        }
        let mut sums = [0.0; 4];
        for corner in 0..8 {
            let step = |axis: usize| corner >> axis & 1;
            let share =
                |axis: usize| if step(axis) == 1 { places[axis].1 } else { 1.0 - places[axis].1 };
            let weight = share(0) * share(1) * share(2);
            if weight != 0.0 {
                let texel = self.fetch(std::array::from_fn(|axis| places[axis].0 + step(axis)))?;
                for (sum, channel) in sums.iter_mut().zip(texel) {
                    *sum += weight * f64::from(f32::from_bits(channel));
                }
            }
        }
        Ok(sums.map(|sum| (sum as f32).to_bits()))
    }

    fn gather(&mut self, point: [f32; 3], channel: usize) -> Result<Texel, Faulted> {
        let [x, y, z] = std::array::from_fn(|axis| self.locate(axis, point[axis], true).0);
        let mut gathered = [0; 4];
        for (result, (right, down)) in gathered.iter_mut().zip([(0, 1), (1, 1), (1, 0), (0, 0)]) {
            *result = self.fetch([x + right, y + down, z])?[channel];
        }
        Ok(gathered)
    }
}
