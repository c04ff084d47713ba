//! Joins the records of HIP, the tracer and the virtual GPU into one timeline.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use wavehost_host::demangle;
use wavehost_journal::{Activity, Counts, Id, Purpose, Record, Stream};

use super::timeline::{Detail, Slice, Timeline, Track};
use crate::observe::Observed;

struct Work {
    call: Id,
    stream: Stream,
    purpose: Purpose,
    /// A transfer is one slice, however many pieces it was done in.
    slice: Option<usize>,
}

/// What one process's later records may refer to.
#[derive(Default)]
struct Process {
    slices: Vec<Slice>,
    calls: HashMap<Id, usize>,
    work: HashMap<Id, Work>,
    /// Both by signal.
    copies: HashMap<u64, Id>,
    counts: HashMap<u64, Counts>,
    /// Each slice that a call caused. That call may return, and be recorded, later.
    effects: Vec<(usize, Id)>,
    /// By symbol.
    names: HashMap<String, Rc<str>>,
}

pub fn timeline(observed: &Observed) -> Result<Timeline> {
    let (mut timeline, mut processes) = (Timeline::default(), BTreeMap::<u32, Process>::new());
    observed.read(|id, record| match record {
        Record::Program(name) => _ = timeline.programs.insert(id, name),
        record => processes.entry(id).or_default().take(id, record),
    })?;
    for process in processes.into_values() {
        timeline.slices.extend(process.finish(timeline.slices.len()));
    }
    Ok(timeline)
}

impl Process {
    fn take(&mut self, process: u32, record: Record) {
        match record {
            Record::Call { id, name, thread, time, error } => {
                self.calls.insert(id, self.slices.len());
                let (track, name, detail) =
                    (Track::Thread(thread), self.name(name), Detail::Call { error });
                self.slices.push(Slice { process, track, name, time, detail, cause: None });
            }
            Record::Work { id, call, stream, purpose } => {
                self.work.insert(id, Work { call, stream, purpose, slice: None });
            }
            Record::EngineCopy { work, signal } => _ = self.copies.insert(signal, work),
            Record::Counts { signal, counts } => _ = self.counts.insert(signal, counts),
            Record::Ran { gpu, signal, time, activity } => {
                self.ran(process, gpu, signal, time, activity)
            }
            _ => {}
        }
    }

    fn ran(&mut self, process: u32, gpu: usize, signal: u64, time: Range<u64>, activity: Activity) {
        let (work, track, name, detail) = match activity {
            Activity::Kernel { symbol, work, queue, grid, workgroup } => {
                let counts = self.counts.remove(&signal).map(Box::new);
                (
                    work,
                    Track::Queue { gpu, id: queue },
                    symbol,
                    Detail::Kernel { grid, workgroup, counts },
                )
            }
            Activity::Copy { bytes } => {
                let work = self.copies.remove(&signal).unwrap_or(Id::NONE);
                (work, Track::Engines { gpu }, "copy".to_owned(), Detail::Transfer { bytes })
            }
        };
        let mut slice = Slice { process, track, name: self.name(name), time, detail, cause: None };
        if let Some(work) = self.work.get_mut(&work) {
            slice.track = Track::Stream(work.stream);
            if let Some(earlier) = work.slice {
                let whole = &mut self.slices[earlier].time;
                *whole = whole.start.min(slice.time.start)..whole.end.max(slice.time.end);
                return;
            }
            if let Purpose::Transfer { name, bytes } = &work.purpose {
                (slice.name, slice.detail) =
                    (name.as_str().into(), Detail::Transfer { bytes: *bytes });
                work.slice = Some(self.slices.len());
            }
            self.effects.push((self.slices.len(), work.call));
        }
        self.slices.push(slice);
    }

    fn name(&mut self, symbol: String) -> Rc<str> {
        self.names.entry(symbol).or_insert_with_key(|symbol| demangle(symbol).into()).clone()
    }

    /// The slices, which are to follow `first` others.
    fn finish(mut self, first: usize) -> Vec<Slice> {
        for (effect, call) in self.effects {
            self.slices[effect].cause = self.calls.get(&call).map(|call| first + call);
        }
        let streams = BTreeSet::from_iter(self.work.values().filter_map(|work| work.stream.id));
        let numbers = HashMap::<_, _>::from_iter(streams.into_iter().zip(1..));
        for slice in &mut self.slices {
            if let Track::Stream(Stream { id: Some(id), .. }) = &mut slice.track {
                *id = numbers[id];
            }
        }
        self.slices
    }
}
