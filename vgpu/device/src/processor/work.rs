//! What an AQL packet has left to do, once it has started.

use wavehost_engine::AccessKind;
use wavehost_kfd::uapi::QueueExceptions;

use super::cache::Sample;
use super::context::Context;
use super::dispatch::Launch;
use super::packet::{BarrierPacket, BarrierValuePacket, Packet, kind, vendor_format};
use super::pm4::Pm4;
use super::ring::{Activity, Halt, Ring};
use super::signal::Signal;
use super::streak::Streak;

pub enum Work {
    Kernel(Box<Launch>),
    AllSignals([u64; 5]),
    AnySignal([u64; 5]),
    SignalValue(BarrierValuePacket),
    Pm4(Box<Pm4>),
    /// Nothing. The strict device keeps what it saw a kernel touch.
    Done(Vec<Sample>),
}

impl Work {
    /// Starts a packet that is not a dispatch.
    pub fn start(context: &mut Context, ring: &Ring, packet: Packet) -> Result<Self, Halt> {
        let barrier: BarrierPacket = bytemuck::cast(packet);
        match (packet.header.kind(), packet.vendor_format) {
            (kind::BARRIER_AND, _) => Ok(Self::AllSignals(barrier.dependencies)),
            (kind::BARRIER_OR, _) => Ok(Self::AnySignal(barrier.dependencies)),
            (kind::VENDOR, vendor_format::BARRIER_VALUE) => {
                Ok(Self::SignalValue(bytemuck::cast(packet)))
            }
            (kind::VENDOR, vendor_format::PM4) => {
                Pm4::from_jump(context, ring, &packet.dwords[..4])
                    .map(|pm4| Self::Pm4(Box::new(pm4)))
            }
            (kind::VENDOR, format) => {
                let hint = if format == 0 {
                    "; is the ring filled with zeros, not with INVALID headers?"
                } else {
                    ""
                };
                let text = format!("vendor packet format {format} is unknown{hint}");
                Err(Halt::Exception(QueueExceptions::VENDOR_PACKET_UNSUPPORTED, text))
            }
            (kind, _) => {
                let text = format!("a GPU does not run packets of type {kind}");
                Err(Halt::Exception(QueueExceptions::PACKET_UNSUPPORTED, text))
            }
        }
    }

    /// Whether later packets must wait for this one, with or without their barrier bits.
    pub fn blocks_queue(&self) -> bool {
        !matches!(self, Self::Kernel(_) | Self::Done(_))
    }

    pub fn advance(
        &mut self,
        context: &mut Context,
        ring: &Ring,
        streak: &mut Streak,
    ) -> Result<Activity, Halt> {
        let value = |handle| {
            Ok(Signal::at(context, "a barrier's signal", handle, AccessKind::Read)?.value())
        };
        let until = |satisfied: bool| (!satisfied).then_some(Activity::Polling);
        let unfinished = match self {
            Self::Done(_) => return Ok(Activity::Idle),
            Self::Kernel(launch) => launch.advance(context)?,
            Self::Pm4(pm4) => pm4.advance(context, ring)?,
            Self::AllSignals(handles) => {
                // A signal that has once been seen at zero is not looked at again.
                for handle in handles.iter_mut().filter(|handle| **handle != 0) {
                    if value(*handle)? == 0 {
                        *handle = 0;
                    }
                }
                until(*handles == [0; 5])
            }
            Self::AnySignal(handles) => {
                let values =
                    handles.iter().filter(|&&handle| handle != 0).map(|&handle| value(handle));
                let values: Vec<u64> = values.collect::<Result<_, Halt>>()?;
                until(values.is_empty() || values.contains(&0))
            }
            Self::SignalValue(packet) if packet.signal == 0 => None,
            Self::SignalValue(packet) => until(holds(packet, value(packet.signal)? as i64)?),
        };
        Ok(unfinished.unwrap_or_else(|| {
            match std::mem::replace(self, Self::Done(Vec::new())) {
                Self::Kernel(launch) if launch.can_restart() => streak.launch = Some(launch),
                Self::Kernel(launch) => *self = Self::Done(launch.samples()),
                _ => {}
            }
            Activity::Busy
        }))
    }
}

fn holds(packet: &BarrierValuePacket, value: i64) -> Result<bool, Halt> {
    let value = value & packet.mask;
    match packet.condition {
        0 => Ok(value == packet.value),
        1 => Ok(value != packet.value),
        2 => Ok(value < packet.value),
        3 => Ok(value >= packet.value),
        other => {
            let text = format!("a barrier-value packet has the unknown condition {other}");
            Err(Halt::Exception(QueueExceptions::VENDOR_PACKET_UNSUPPORTED, text))
        }
    }
}
