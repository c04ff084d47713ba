//! The bytes that stand for a colour.

use half::f16;
use wavehost_image::{Format, Order, Reading};

/// The channel that is never gamma-encoded.
const ALPHA: usize = 3;

/// `channels` are red, green, blue and alpha: floats' bits, or integers if the components are.
pub fn encode(format: Format, order: Order, channels: [u32; 4]) -> Vec<u8> {
    let widths = match order {
        Order::Rgb555 => vec![5; 3],
        Order::Rgb565 => vec![5, 6, 5],
        Order::Rgb101010 => vec![10; 3],
        _ => vec![format.bits; format.channels as usize],
    };
    let mut bits = 0u128;
    for (component, width) in widths.into_iter().enumerate().rev() {
        let channel = order.channel_of(format, component);
        let reading = match format.reading {
            Reading::Srgb if channel == ALPHA => Reading::UnsignedFraction,
            reading => reading,
        };
        bits = bits << width | u128::from(narrow(channels[channel], reading, width));
    }
    bits.to_le_bytes()[..format.size()].to_vec()
}

/// A channel in `width` bits. What they cannot hold becomes the nearest that they can.
fn narrow(channel: u32, reading: Reading, width: u32) -> u32 {
    let (number, ones) = (f32::from_bits(channel), u32::MAX >> (u32::BITS - width));
    let largest_signed = (ones / 2) as i32;
    let steps =
        |fraction: f32, count: u32| (fraction * count as f32).round_ties_even() as i32 as u32;
    let gamma = |light: f32| match light {
        ..=0.003_130_8 => 12.92 * light,
        _ => 1.055 * light.powf(2.4f32.recip()) - 0.055,
    };
    ones & match reading {
        Reading::Unsigned => channel.min(ones),
        Reading::Signed => (channel as i32).clamp(!largest_signed, largest_signed) as u32,
        Reading::UnsignedFraction => steps(number.clamp(0.0, 1.0), ones),
        Reading::SignedFraction => steps(number.clamp(-1.0, 1.0), ones / 2),
        Reading::Srgb => steps(gamma(number.clamp(0.0, 1.0)), ones),
        Reading::Float if width == u16::BITS => f16::from_f32(number).to_bits().into(),
        Reading::Float => channel,
    }
}
