//! An AQL ring: which packets may start, and what is done as each completes.
//!
//! Packets without the barrier bit overlap, but complete in order, as they do on hardware.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use wavehost_engine::{AccessKind, Scratch};

use super::cache::Sample;
use super::context::Context;
use super::dispatch::{Checked, Origin};
use super::packet::{Header, PACKET_SIZE, Packet, kind};
use super::ring::{Activity, Halt, Interpreter, Ring, demand};
use super::scratch::{self, Handshake};
use super::signal::Signal;
use super::streak::Streak;
use super::work::Work;
use crate::driver::process::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::gpu::Gpu;
use crate::host::Span;
use crate::{ReportKind, Strictness};

/// Offsets in `amd_queue_t`.
pub mod field {
    pub const CAPABILITIES: u64 = 40;
    pub const LDS_APERTURE: u64 = 64;
    pub const SCRATCH_APERTURE: u64 = 68;
    pub const READ_INDEX: u64 = 128;
    /// Holds `READ_INDEX`: firmware is given only the read index's address, and works back.
    pub const READ_INDEX_OFFSET: u64 = 136;
    pub const TMPRING_SIZE: u64 = 140;
    pub const SCRATCH_DESCRIPTOR: u64 = 144;
    pub const SCRATCH_ADDRESS: u64 = 160;
    pub const SCRATCH_LANE_SIZE: u64 = 176;
    pub const PROPERTIES: u64 = 180;
    pub const SCRATCH_LAST_ALLOWED: u64 = 184;
    pub const INACTIVE_SIGNAL: u64 = 192;
    pub const END: u64 = 200;
    /// Two words for each XCC, if the runtime has said that the structure goes on so far.
    pub const SCRATCH_LAST_USED: u64 = 256;
}

const PROFILING: u32 = 1 << 3;
const MAX_IN_FLIGHT: u64 = 16;
/// A step goes on for this long, or this many rounds, while kernels finish one after another.
const STREAK_TIME: Duration = Duration::from_micros(100);
const STREAK_ROUNDS: u32 = 64;
/// How long a lagging queue must be idle before its read index catches up.
const LAG_TIME: Duration = Duration::from_millis(1);

/// A queue's `amd_queue_t`.
pub struct Descriptor {
    pub address: u64,
    pub fields: Span,
}

impl Descriptor {
    fn find(gpu: &Gpu, ring: &Ring) -> Result<Self, &'static str> {
        let address = ring.read_pointer_address.wrapping_sub(field::READ_INDEX);
        let locates_itself = |fields: &Span| {
            u64::from(fields.read::<u32>(field::READ_INDEX_OFFSET)) == field::READ_INDEX
        };
        let fields =
            gpu.vm.span(address, field::END, AccessKind::Write).ok().filter(locates_itself);
        let fields =
            fields.ok_or("the read pointer is not in an amd_queue_t that records its offset")?;
        let apertures = [field::LDS_APERTURE, field::SCRATCH_APERTURE]
            .map(|offset| u64::from(fields.read::<u32>(offset)) << 32);
        if gpu.is_strict() && apertures != [LDS_APERTURE, SCRATCH_APERTURE] {
            return Err(
                "the amd_queue_t lacks the LDS and scratch apertures, which kernels read from it",
            );
        }
        Ok(Self { address, fields })
    }

    pub fn properties(&self) -> u32 {
        self.fields.u32_at(field::PROPERTIES).load(Ordering::Acquire)
    }
}

/// A queue without a usable descriptor. Linux does not look, so nothing fails until it is rung.
pub struct Unusable(pub &'static str);

impl Interpreter for Unusable {
    fn step(&mut self, context: &mut Context, ring: &Ring) -> Result<Activity, Halt> {
        demand!(context.gpu.doorbells.read(ring.doorbell).is_none(), "{}", self.0);
        Ok(Activity::Idle)
    }

    fn position(&self) -> String {
        "the first packet".into()
    }
}

struct InFlight {
    header: Header,
    completion_signal: u64,
    /// When it started, if its signal is to be stamped with that.
    started: Option<u64>,
    work: Work,
}

pub struct Aql {
    descriptor: Descriptor,
    /// The index of the oldest packet that has not completed: the first of `in_flight`.
    completed: u64,
    in_flight: VecDeque<InFlight>,
    /// The index of the first packet that the doorbell has not announced.
    announced: u64,
    last_doorbell: Option<u64>,
    /// The packet being worked on, for reports.
    current: u64,
    streak: Streak,
    handshake: Handshake,
    latched_profiling: Option<bool>,
    /// Since when a lagging read index has been held back with nothing in flight.
    lagging_since: Option<Instant>,
    /// Since when the next packet has been ready but for its doorbell.
    unannounced_since: Option<Instant>,
    warnings_given: Vec<&'static str>,
}

impl Interpreter for Aql {
    fn step(&mut self, context: &mut Context, ring: &Ring) -> Result<Activity, Halt> {
        self.read_doorbell(context, ring)?;
        let activity = self.round(context, ring)?;
        if self.streak.launch.is_none() {
            return Ok(activity);
        }
        let began = Instant::now();
        for round in 1..STREAK_ROUNDS {
            // Each look takes the doorbell's cache line from the producer.
            if self.completed >= self.announced {
                self.read_doorbell(context, ring)?;
            }
            self.round(context, ring)?;
            // Reading the clock would be a tenth of a small kernel.
            let is_late = round.is_power_of_two() && began.elapsed() >= STREAK_TIME;
            if is_late || self.streak.launch.is_none() {
                break;
            }
        }
        Ok(Activity::Busy)
    }

    fn position(&self) -> String {
        format!("packet {}", self.current)
    }

    fn reload(&mut self) {
        self.latched_profiling = None;
    }

    fn inactive_signal(&self) -> Option<u64> {
        Some(self.descriptor.fields.read(field::INACTIVE_SIGNAL)).filter(|&handle| handle != 0)
    }
}

fn slot(ring: &Ring, index: u64) -> u64 {
    index.wrapping_mul(PACKET_SIZE) & (ring.size - 1)
}

/// The producer stores the header last, with release; this load makes the rest visible.
fn header_at(ring: &Ring, index: u64) -> Header {
    Header(ring.packets.u16_at(slot(ring, index)).load(Ordering::Acquire))
}

impl Aql {
    pub fn new(gpu: &Gpu, ring: &Ring) -> Result<Self, &'static str> {
        Ok(Self {
            descriptor: Descriptor::find(gpu, ring)?,
            completed: 0,
            in_flight: VecDeque::new(),
            announced: 0,
            last_doorbell: None,
            current: 0,
            streak: Streak::default(),
            handshake: Handshake::default(),
            latched_profiling: None,
            lagging_since: None,
            unannounced_since: None,
            warnings_given: Vec::new(),
        })
    }

    /// Starts the packets that can start, advances all, and completes those that are done.
    fn round(&mut self, context: &mut Context, ring: &Ring) -> Result<Activity, Halt> {
        let mut activity = loop {
            if let Some(obstacle) = self.start_next(context, ring)? {
                break obstacle;
            }
        };
        if self.streak.launch.is_some() || self.in_flight.is_empty() {
            self.streak.end();
        }
        // Newest first is the order most likely to expose a missing barrier bit.
        let (count, reversed) = (self.in_flight.len(), context.gpu.is_strict());
        for place in (0..count).map(|turn| if reversed { count - 1 - turn } else { turn }) {
            self.current = self.completed + place as u64;
            activity = activity.max(self.in_flight[place].work.advance(
                context,
                ring,
                &mut self.streak,
            )?);
        }
        while let Some(packet) =
            self.in_flight.pop_front_if(|packet| matches!(packet.work, Work::Done(_)))
        {
            self.complete(context, ring, packet)?;
            activity = Activity::Busy;
        }
        Ok(activity)
    }

    fn read_doorbell(&mut self, context: &Context, ring: &Ring) -> Result<(), Halt> {
        let settings = &context.gpu.machine.settings;
        let doorbell = context.gpu.doorbells.read(ring.doorbell);
        if std::mem::replace(&mut self.last_doorbell, doorbell) != doorbell
            && let Some(last_index) = doorbell
        {
            let written = ring.written();
            self.current = last_index;
            demand!(
                !settings.is_strict() || last_index < written,
                "the doorbell was given {last_index} with the write index at {written}; \
                 it takes the index of the last packet"
            );
            // A store that we did not see may have been overwritten by a slower producer's.
            let unseen = if context.gpu.machine.polls_doorbells() { written } else { 0 };
            self.announced = self.announced.max(last_index + 1).max(unseen);
        }
        if settings.strictness.contains(Strictness::EAGER) {
            self.announced = self.announced.max(ring.written());
        }
        Ok(())
    }

    /// Starts a packet, or says what the queue needs while it cannot.
    fn start_next(&mut self, context: &mut Context, ring: &Ring) -> Result<Option<Activity>, Halt> {
        let index = self.completed + self.in_flight.len() as u64;
        self.current = index;
        let drained = self.in_flight.is_empty();
        // Packets in flight say for themselves what they need.
        let when_drained = |activity| Some(if drained { activity } else { Activity::Idle });
        if self.handshake.is_stalled(context, &self.descriptor, drained)? {
            return Ok(when_drained(Activity::Polling));
        }
        if self.in_flight.len() as u64 >= MAX_IN_FLIGHT.min(ring.size / PACKET_SIZE)
            || self.in_flight.back().is_some_and(|packet| packet.work.blocks_queue())
        {
            return Ok(Some(Activity::Idle));
        }
        if index >= self.announced {
            return Ok(Some(self.while_unannounced(context, ring)));
        }
        let header = header_at(ring, index);
        if header.kind() == kind::INVALID {
            return Ok(Some(self.catch_up(ring).max(Activity::Polling)));
        } else if header.is_barrier() && !drained && !self.can_pipeline(context, header) {
            return Ok(Some(Activity::Idle));
        }
        self.unannounced_since = None;

        let packet: Packet = ring.packets.read(slot(ring, index));
        let is_stamped = self.is_profiling(context) && packet.completion_signal != 0;
        let started = is_stamped.then(|| context.gpu.ticks());
        let work = if header.kind() == kind::DISPATCH {
            match self.start_dispatch(context, ring, index, packet)? {
                Some(work) => work,
                None => return Ok(when_drained(Activity::Busy)),
            }
        } else {
            Work::start(context, ring, packet)?
        };
        log::debug!(target: "packet", "{header}");
        let completion_signal = packet.completion_signal;
        self.in_flight.push_back(InFlight { header, completion_signal, started, work });
        Ok(None)
    }

    /// Whether the engine can be given a packet while those that it must follow are in flight.
    fn can_pipeline(&self, context: &Context, header: Header) -> bool {
        header.kind() == kind::DISPATCH && context.gpu.engine().pipelines()
    }

    /// Returns `None` if the dispatch has to wait for scratch.
    fn start_dispatch(
        &mut self,
        context: &mut Context,
        ring: &Ring,
        index: u64,
        packet: Packet,
    ) -> Result<Option<Work>, Halt> {
        let descriptor = |context: &mut _, at| self.streak.kernel_descriptor(context, at);
        let checked = Checked::from_packet(context, bytemuck::cast(packet), descriptor)?;
        if packet.header.acquires_system() {
            context.caches.invalidate();
        }
        if checked.is_empty() {
            return Ok(Some(Work::Done(Vec::new())));
        }
        let mut scratch = Scratch::default();
        if let Some(need) = checked.scratch_need() {
            // Engines hand out a queue's slots to one dispatch at a time, and the runtime may free
            // the old memory when asked for more.
            scratch = scratch::read(&context.gpu, &self.descriptor, index);
            let can_share = need.is_met_by(&scratch) && self.can_pipeline(context, packet.header);
            if !self.in_flight.is_empty() && !can_share {
                return Ok(None);
            }
            if !need.is_met_by(&scratch) {
                return self
                    .handshake
                    .ask(context, &self.descriptor, need, &scratch)
                    .map(|()| None);
            }
            scratch::check(&context.gpu, &self.descriptor, &scratch)?;
            if ring.cooperative {
                checked.check_residency(&context.gpu, &scratch)?;
            }
            self.handshake.grant(&context.gpu, &self.descriptor, index)?;
        }
        let packet_address = ring.address + slot(ring, index);
        let origin = Origin {
            index,
            packet_address,
            queue_address: self.descriptor.address,
            user_data: None,
        };
        let launch = checked.launch(context, ring, origin, scratch, self.streak.launch.take())?;
        Ok(Some(Work::Kernel(launch)))
    }

    fn complete(
        &mut self,
        context: &mut Context,
        ring: &Ring,
        packet: InFlight,
    ) -> Result<(), Halt> {
        self.current = self.completed;
        if let Work::Done(samples) = &packet.work
            && !samples.is_empty()
        {
            self.check_overlap(context, samples);
        }
        // A barrier acquires after its wait, on behalf of the packets that follow.
        if packet.header.kind() != kind::DISPATCH && packet.header.acquires_system() {
            context.caches.invalidate();
        }
        if packet.header.releases_system() {
            context.caches.write_back();
        }
        let handle = packet.completion_signal;
        let find = || Signal::at(context, "the completion signal", handle, AccessKind::Write);
        let signal = (handle != 0).then(find).transpose()?;
        // The slot must read as invalid before the read index lets a producer have it.
        ring.packets
            .u16_at(slot(ring, self.completed))
            .store(kind::INVALID.into(), Ordering::Release);
        self.completed += 1;
        let lags = context.gpu.machine.settings.strictness.contains(Strictness::LAG);
        self.lagging_since = lags.then(Instant::now);
        ring.read_pointer.u64_at(0).store(self.completed - u64::from(lags), Ordering::Release);

        if let (Some(signal), Some(started)) = (&signal, packet.started) {
            signal.stamp(started, context.gpu.ticks());
        }
        // A pipelined packet was handed on long ago, but starts only now.
        if let Some(next) = self.in_flight.front_mut().filter(|next| next.header.is_barrier()) {
            next.started = next.started.map(|_| context.gpu.ticks());
        }
        let Some(signal) = signal else { return Ok(()) };
        self.streak.end();
        context.caches.signalled();
        signal.decrement(context)
    }

    /// Firmware reads the profiling bit once. Only the strict device is as forgetful.
    fn is_profiling(&mut self, context: &Context) -> bool {
        let wanted = self.descriptor.properties() & PROFILING != 0;
        if !context.gpu.is_strict() {
            return wanted;
        }
        let latched = *self.latched_profiling.get_or_insert(wanted);
        if wanted && !latched {
            self.warn(context, "profiling was turned on after the first packet, and has no effect until UPDATE_QUEUE");
        }
        latched
    }

    /// Warns if a later packet, which ran beside this one, read what this one wrote.
    fn check_overlap(&mut self, context: &Context, earlier: &[Sample]) {
        let wrote = |address| {
            earlier.iter().any(|it| (it.address, it.access) == (address, AccessKind::Write))
        };
        let read_it = |later: &Sample| later.access == AccessKind::Read && wrote(later.address);
        let raced =
            |it: &InFlight| matches!(&it.work, Work::Done(later) if later.iter().any(read_it));
        if self.in_flight.iter().any(raced) {
            self.warn(context, "a later kernel read this kernel's output, and ran first because it lacks the barrier bit");
        }
    }

    fn while_unannounced(&mut self, context: &Context, ring: &Ring) -> Activity {
        if !context.gpu.is_strict() {
            return Activity::Idle;
        }
        if header_at(ring, self.current).kind() == kind::INVALID || ring.written() <= self.current {
            self.unannounced_since = None;
        } else if self.unannounced_since.get_or_insert_with(Instant::now).elapsed()
            >= context.gpu.machine.settings.patience
        {
            self.warn(
                context,
                "the packet is ready, but the doorbell has not been given its index",
            );
        }
        self.catch_up(ring).max(Activity::Watching)
    }

    /// Publishes a lagging read index, once the queue has had nothing to start for a while.
    fn catch_up(&mut self, ring: &Ring) -> Activity {
        if self.lagging_since.take_if(|since| since.elapsed() >= LAG_TIME).is_some() {
            ring.read_pointer.u64_at(0).store(self.completed, Ordering::Release);
        }
        if self.lagging_since.is_some() { Activity::Polling } else { Activity::Idle }
    }

    /// Gives each warning once for a queue.
    fn warn(&mut self, context: &Context, text: &'static str) {
        if !self.warnings_given.contains(&text) {
            self.warnings_given.push(text);
            let place =
                format!("{} of the queue at {:#x}", self.position(), self.descriptor.address);
            context.gpu.report(ReportKind::Warning, &format!("{place}: {text}"));
        }
    }
}
