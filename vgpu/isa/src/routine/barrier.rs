//! gfx1250's named barriers, at which some of a workgroup's waves meet.

use super::{Call, Faulted};

const BARRIERS: usize = 16;

/// What a wave does at a named barrier. Its operand has the barrier's number in the low bits, and a
/// number of members from bit 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierAction {
    Initialize,
    /// Chooses the one barrier that the wave waits for or leaves.
    Join,
    /// Answers whether the wave was the first to arrive.
    Signal,
    /// Answers whether the barrier has opened since the wave last passed it.
    Pass,
    /// Answers whether that left it without members.
    Leave,
    /// Answers with the counts, laid out as the hardware has them.
    Describe,
}

#[derive(Clone, Copy, Debug, Default)]
struct Barrier {
    members: u8,
    arrived: u8,
    /// A bit for each wave that has joined.
    joined: u32,
}

/// A workgroup's barriers. Each is set up before use, so the next workgroup can take them as they are.
#[derive(Clone, Debug, Default)]
pub struct NamedBarriers {
    barriers: [Barrier; BARRIERS],
    /// A bit for each wave whose barrier has opened.
    released: u32,
    /// How often any has opened.
    pub openings: u32,
}

impl BarrierAction {
    pub(super) fn run(self, call: Call<'_>) -> Result<(), Faulted> {
        let (wave, operand) = (1 << (call.inputs[0][0] % u32::BITS), call.inputs[1][0]);
        call.outputs[0].fill(call.memory.named_barriers()?.apply(self, wave, operand));
        Ok(())
    }
}

impl NamedBarriers {
    fn apply(&mut self, action: BarrierAction, wave: u32, operand: u32) -> u32 {
        use BarrierAction::*;
        let (number, members) = (operand as usize & 0x3f, (operand >> 16 & 0x7f) as u8);
        let index = match action {
            Pass | Leave => self.barriers.iter().position(|barrier| barrier.joined & wave != 0),
            _ => number.checked_sub(1).filter(|&index| index < BARRIERS),
        };
        let was_released = self.released & wave != 0;
        if matches!(action, Join | Leave) {
            self.barriers.iter_mut().for_each(|barrier| barrier.joined &= !wave);
        }
        if matches!(action, Join | Leave | Pass) {
            self.released &= !wave;
        }
        // Barrier 0 is none, and holds no wave up.
        let Some(barrier) = index.map(|index| &mut self.barriers[index]) else {
            return (action == Pass).into();
        };
        let answer = match action {
            Initialize => {
                barrier.arrived = 0;
                false
            }
            Join => {
                barrier.joined |= wave;
                false
            }
            Signal => {
                barrier.arrived += 1;
                barrier.arrived == 1
            }
            Pass => was_released,
            Leave => {
                barrier.members = barrier.members.saturating_sub(1);
                barrier.members == 0
            }
            Describe => {
                return 1 | u32::from(barrier.members) << 4 | u32::from(barrier.arrived) << 16;
            }
        };
        if matches!(action, Initialize | Signal) && members != 0 {
            barrier.members = members;
        }
        if barrier.arrived >= barrier.members.max(1) {
            barrier.arrived = 0;
            self.released |= barrier.joined;
            self.openings = self.openings.wrapping_add(1);
        }
        answer.into()
    }
}
