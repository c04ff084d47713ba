//! An SDMA ring. Its doorbell and both of its pointers count bytes, and never wrap.

use std::sync::atomic::Ordering;

use wavehost_engine::AccessKind;
use wavehost_isa::Family;

use super::context::Context;
use super::pm4::{self, address, store, store_each};
use super::ring::{Activity, Halt, Interpreter, Ring, demand};
use super::transfer::Transfer;
use crate::gpu::Gpu;
use crate::{Profile, ReportKind};

/// The low two bytes of a packet: its opcode and sub-opcode.
mod opcode {
    pub const NOP: u16 = 0;
    pub const LINEAR_COPY: u16 = 1;
    pub const RECTANGULAR_COPY: u16 = 1 | 4 << 8;
    pub const WRITE: u16 = 2;
    pub const FENCE: u16 = 5;
    pub const FENCE_64: u16 = 5 | 2 << 8;
    pub const TRAP: u16 = 6;
    pub const POLL: u16 = 8;
    pub const POLL_64: u16 = 8 | 5 << 8;
    pub const ATOMIC: u16 = 10;
    pub const FILL: u16 = 11;
    pub const TIMESTAMP: u16 = 13 | 2 << 8;
    pub const CACHE_CONTROL: u16 = 17 | 1 << 8;
}

const DWORD: u64 = 4;
const PACKETS_PER_TURN: usize = 64;
const BROADCASTS: u32 = 1 << 27;
/// A gfx1250's linear copy may have a poll before its operands, and an atomic after them.
const WAITS: u32 = 1 << 30;
const SIGNALS: u32 = 1 << 31;
/// Where a copy's options have the scopes of its destination and its source.
const COPY_SCOPES: &[u32] = &[18, 26];
const POLLS_MEMORY: u32 = 1 << 31;
/// The retry count of a poll that never gives up.
const RETRY_FOREVER: u32 = 0xfff;
const ATOMIC_ADD_64: u32 = 47;
const ATOMIC_SUBTRACT_64: u32 = 112;
const TIMESTAMP_ALIGNMENT: u64 = 32;
const L2_INVALIDATE: u32 = 1 << 30;
const L2_WRITE_BACK: u32 = 1 << 31;

#[derive(Default)]
pub struct Sdma {
    /// Where the current packet starts.
    position: u64,
    /// Where it ends, once it has been fetched.
    next: u64,
    /// Where the doorbell says that the packets end.
    end: u64,
    transfer: Option<Transfer>,
    /// The operation, address and operand of an atomic that follows the transfer.
    signal: Option<[u32; 5]>,
    /// Whether anything that could be a mailbox has been written since the last trap.
    has_fenced: bool,
}

impl Interpreter for Sdma {
    fn step(&mut self, context: &mut Context, ring: &Ring) -> Result<Activity, Halt> {
        self.read_doorbell(context, ring)?;
        let start = self.position;
        let mut activity = Activity::Idle;
        for _ in 0..PACKETS_PER_TURN {
            if self.position >= self.end {
                break;
            } else if self.transfer.is_none() && !self.execute(context, ring)? {
                activity = Activity::Polling;
                break;
            } else if let Some(transfer) = &mut self.transfer {
                if !transfer.advance(context)? {
                    return Ok(Activity::Busy);
                }
                self.transfer = None;
                if let Some([options, operands @ ..]) = self.signal.take() {
                    check_scopes(&context.gpu, options, &[18])?;
                    atomic(context, options & 0x7f, operands)?;
                }
            }
            self.position = self.next;
            ring.read_pointer.u64_at(0).store(self.position, Ordering::Release);
        }
        Ok(if self.position == start { activity } else { Activity::Busy })
    }

    fn position(&self) -> String {
        format!("the SDMA packet at byte {}", self.position)
    }
}

impl Sdma {
    fn read_doorbell(&mut self, context: &Context, ring: &Ring) -> Result<(), Halt> {
        let Some(end) = context.gpu.doorbells.read(ring.doorbell).filter(|&end| end > self.end)
        else {
            return Ok(());
        };
        demand!(
            end.is_multiple_of(DWORD),
            "the doorbell was given {end}; it takes the write pointer, in bytes"
        );
        demand!(
            end - self.position < ring.size,
            "the doorbell was given {end}, which fills the ring or overruns it"
        );
        let written = ring.written();
        demand!(
            !context.gpu.is_strict() || end <= written,
            "the doorbell was given {end} before the write pointer, which holds {written}, was stored"
        );
        self.end = end;
        Ok(())
    }

    /// Takes the current packet to be `length` dwords long.
    fn measure(&mut self, context: &Context, ring: &Ring, length: u64) -> Result<(), Halt> {
        self.next = self.position + length * DWORD;
        demand!(
            self.next <= self.end,
            "the doorbell, at {}, points inside a packet of {} bytes; it takes the write pointer, in bytes",
            self.end,
            length * DWORD
        );
        demand!(
            !context.gpu.is_strict() || self.position % ring.size + length * DWORD <= ring.size,
            "the packet wraps round the end of the ring; pad with zeros instead"
        );
        Ok(())
    }

    fn fetch<const N: usize>(&mut self, context: &Context, ring: &Ring) -> Result<[u32; N], Halt> {
        self.measure(context, ring, N as u64)?;
        Ok(self.part(ring, 0))
    }

    /// The dwords of the current packet from its `first` on.
    fn part<const N: usize>(&self, ring: &Ring, first: u64) -> [u32; N] {
        std::array::from_fn(|index| ring.dword(self.position + (first + index as u64) * DWORD))
    }

    /// Returns false if the copy must wait.
    fn begin_linear_copy(&mut self, context: &mut Context, ring: &Ring) -> Result<bool, Halt> {
        let [header] = self.part(ring, 0);
        let has = |part| context.gpu.model.family() == Family::Cdna5 && header & part != 0;
        let (copy_at, signals) = (if has(WAITS) { 8 } else { 1 }, has(SIGNALS));
        self.measure(context, ring, copy_at + if signals { 11 } else { 6 })?;
        if has(WAITS) {
            let [options, operands @ ..] = self.part::<7>(ring, 1);
            if !poll_64(context, options & 7, operands)? {
                return Ok(false);
            }
        }
        let operands = self.part(ring, copy_at);
        check_scopes(&context.gpu, operands[1], COPY_SCOPES)?;
        self.transfer = Some(Transfer::linear_copy(context, operands)?);
        self.signal = signals.then(|| self.part(ring, copy_at + 6));
        Ok(true)
    }

    /// Runs a packet, or makes it the current transfer. Returns false if it must wait.
    fn execute(&mut self, context: &mut Context, ring: &Ring) -> Result<bool, Halt> {
        let header = ring.dword(self.position);
        let family = context.gpu.model.family();
        match header as u16 {
            opcode::NOP => self.measure(context, ring, 1 + u64::from(header >> 16 & 0x3fff))?,
            opcode::LINEAR_COPY if header & BROADCASTS != 0 => {
                let packet = self.fetch(context, ring)?;
                self.transfer = Some(Transfer::broadcast(context, packet)?);
            }
            opcode::LINEAR_COPY => {
                if !self.begin_linear_copy(context, ring)? {
                    return Ok(false);
                }
            }
            opcode::RECTANGULAR_COPY => {
                let packet @ [.., options] = self.fetch::<13>(context, ring)?;
                check_scopes(&context.gpu, options, COPY_SCOPES)?;
                self.transfer = Some(Transfer::rectangular_copy(context, packet));
            }
            opcode::FILL => {
                check_scopes(&context.gpu, header, &[24])?;
                self.transfer = Some(Transfer::fill(context, self.fetch(context, ring)?)?)
            }
            opcode::WRITE => {
                let [_, low, high, last] = self.fetch(context, ring)?;
                let (data, count) = (self.next, u64::from(last & 0xf_ffff) + 1);
                self.measure(context, ring, 4 + count)?;
                let dwords = (0..count).map(|index| ring.dword(data + index * DWORD));
                store_each(context, address(low, high), DWORD, dwords)?;
                self.has_fenced = true;
            }
            opcode::FENCE_64 if family == Family::Cdna5 => {
                check_scopes(&context.gpu, header, &[24])?;
                let [_, low, high, value_low, value_high] = self.fetch(context, ring)?;
                store(context, address(low, high), 8, address(value_low, value_high))?;
                self.has_fenced = true;
            }
            opcode::FENCE => {
                check_scopes(&context.gpu, header, &[24])?;
                let [_, low, high, value] = self.fetch(context, ring)?;
                store(context, address(low, high), DWORD, value.into())?;
                self.has_fenced = true;
            }
            opcode::TRAP => {
                let [_, event_id] = self.fetch(context, ring)?;
                if !std::mem::take(&mut self.has_fenced) && context.gpu.is_strict() {
                    let text = format!(
                        "an SDMA trap names event {event_id}, but no fence has written its mailbox, so it wakes nobody"
                    );
                    context.gpu.report(ReportKind::Warning, &text);
                }
                context.interrupt(event_id);
            }
            opcode::POLL => return poll(context, self.fetch(context, ring)?),
            opcode::POLL_64 if family == Family::Cdna5 => {
                let [_, operands @ .., options] = self.fetch::<8>(context, ring)?;
                check_scopes(&context.gpu, options, &[28])?;
                return poll_64(context, header >> 28 & 7, operands);
            }
            opcode::ATOMIC => {
                check_scopes(&context.gpu, header, &[20])?;
                let [_, operands @ .., _, _, _] = self.fetch::<8>(context, ring)?;
                atomic(context, header >> 25, operands)?;
            }
            opcode::TIMESTAMP => {
                check_scopes(&context.gpu, header, &[24])?;
                let [_, low, high] = self.fetch(context, ring)?;
                let destination = address(low, high);
                demand!(
                    !context.gpu.is_strict() || destination.is_multiple_of(TIMESTAMP_ALIGNMENT),
                    "the timestamp at {destination:#x} is not {TIMESTAMP_ALIGNMENT}-byte aligned"
                );
                store(context, destination, 8, context.gpu.ticks())?;
            }
            opcode::CACHE_CONTROL if (Family::Rdna2..=Family::Rdna4).contains(&family) => {
                let [_, _, control, _, _] = self.fetch(context, ring)?;
                if control & L2_WRITE_BACK != 0 {
                    context.caches.write_back();
                }
                if control & L2_INVALIDATE != 0 {
                    context.caches.invalidate();
                }
            }
            _ => {
                let ([opcode, sub_opcode, ..], target) =
                    (header.to_le_bytes(), context.gpu.model.target);
                return Err(Halt::Mistake(format!(
                    "SDMA opcode {opcode}/{sub_opcode} is not modelled on {target}"
                )));
            }
        }
        if let Some(source) = self.transfer.as_ref().and_then(Transfer::source) {
            check_direction(&context.gpu, ring, source)?;
        }
        Ok(true)
    }
}

/// A gfx1250's engines have no packet that controls caches. Each access has a scope instead, in two
/// bits at one of `shifts`, and only those of system scope meet the host's.
fn check_scopes(gpu: &Gpu, dword: u32, shifts: &[u32]) -> Result<(), Halt> {
    const SYSTEM: u32 = 3;
    let is_checked = gpu.is_strict() && gpu.model.family() == Family::Cdna5;
    demand!(
        !is_checked || shifts.iter().all(|shift| dword >> shift & 3 == SYSTEM),
        "{dword:#010x} does not ask for system scope, so the access may stop at a cache"
    );
    Ok(())
}

/// A fault in its error correction leaves an MI200's first engine fit only for uploads.
fn check_direction(gpu: &Gpu, ring: &Ring, source: u64) -> Result<(), Halt> {
    let is_limited =
        gpu.is_strict() && gpu.model.family() == Family::Cdna2 && ring.sdma_engine == Some(0);
    demand!(
        !is_limited || gpu.vm.entry_at(source).is_none_or(|entry| !entry.buffer.is_vram()),
        "SDMA engine 0 of this GPU must not copy from VRAM, as it would from {source:#x}"
    );
    Ok(())
}

fn poll(
    context: &Context,
    [header, low, high, reference, mask, timing]: [u32; 6],
) -> Result<bool, Halt> {
    // The only register that user queues poll is the one that flushes the host data path.
    if header & POLLS_MEMORY == 0 {
        return Ok(true);
    }
    check_scopes(&context.gpu, timing, &[28])?;
    let holds = pm4::poll(context, header >> 28 & 7, [low, high, reference, mask])?;
    demand!(
        holds || timing >> 16 & RETRY_FOREVER == RETRY_FOREVER || !context.gpu.is_strict(),
        "a poll has to wait, and would give up: its retry count is not {RETRY_FOREVER:#x}"
    );
    Ok(holds)
}

/// The operands are the halves of an address, a reference and a mask.
fn poll_64(context: &Context, function: u32, operands: [u32; 6]) -> Result<bool, Halt> {
    let [place, reference, mask] = [0, 2, 4].map(|low| address(operands[low], operands[low + 1]));
    let word = context.word("a polled word", place, 8, AccessKind::Read)?;
    pm4::compare(function, word.u64_at(0).load(Ordering::Acquire) & mask, reference)
}

fn atomic(
    context: &Context,
    operation: u32,
    [low, high, value_low, value_high]: [u32; 4],
) -> Result<(), Halt> {
    let (gpu, destination) = (&context.gpu, address(low, high));
    let addend = match operation {
        ATOMIC_ADD_64 => address(value_low, value_high),
        ATOMIC_SUBTRACT_64 => address(value_low, value_high).wrapping_neg(),
        _ => {
            return Err(Halt::Mistake(format!(
                "SDMA atomic operation {operation} is not modelled"
            )));
        }
    };
    let word = context.word("an atomic's word", destination, 8, AccessKind::Write)?;
    let is_local = || gpu.vm.entry_at(destination).is_some_and(|it| it.buffer.is_local_to(gpu));
    demand!(
        !gpu.has(Profile::NO_ATOMICS) || is_local(),
        "the link to {destination:#x} does not carry atomics, so this one would be lost; use fences"
    );
    word.u64_at(0).fetch_add(addend, Ordering::AcqRel);
    context.nudge_peers();
    Ok(())
}
