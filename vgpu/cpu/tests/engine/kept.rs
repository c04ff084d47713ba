//! Which translated kernels the engine keeps as code is loaded and unloaded.

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Waker;

use wavehost_cpu::{Backend, CpuEngine, Settings};
use wavehost_engine::{AccessKind, Dispatch, Engine, FaultKind, Gpu, Mapping, Progress, WaveId};
use wavehost_host::sync::Mutex;
use wavehost_isa::{Kernel, Target};

const BRANCH_TO_NEXT: u32 = 0xbfa0_0000;
const MOVE_LITERAL_TO_M0: u32 = 0xbefd_00ff;
const SEND_INTERRUPT: u32 = 0xbfb6_0001;
const END: u32 = 0xbfb0_0000;
/// Each is fetched on its own when it is translated.
const BLOCKS: u32 = 16;
const MODULE_SIZE: u64 = 4096;

#[derive(Default)]
struct Modules {
    loaded: Mutex<BTreeMap<u64, Mapping>>,
    fetches: AtomicU32,
    answer: AtomicU32,
}

impl Gpu for Modules {
    fn translate(&self, address: u64, _: AccessKind) -> Option<Mapping> {
        self.fetches.fetch_add(1, Relaxed);
        self.loaded.lock().get(&(address / MODULE_SIZE)).cloned()
    }

    fn mapping_generation(&self) -> u64 {
        0
    }

    fn interrupt(&self, _: &WaveId, payload: u32) {
        self.answer.store(payload, Relaxed);
    }

    fn clock(&self) -> u64 {
        0
    }
}

#[derive(Debug, PartialEq)]
enum Ran {
    Translated(u32),
    Kept(u32),
    Unmapped,
}

struct Bench {
    engine: CpuEngine,
    modules: Arc<Modules>,
}

impl Bench {
    fn new(code_cache: usize) -> Self {
        let settings = Settings { backend: Backend::Jit, code_cache, ..Settings::default() };
        Self { engine: CpuEngine::new(settings), modules: Arc::default() }
    }

    /// Makes the `place`th module a kernel that interrupts with `answer`.
    fn load(&self, place: u64, answer: u32) {
        let mut words = vec![BRANCH_TO_NEXT; BLOCKS as usize];
        words.extend([MOVE_LITERAL_TO_M0, answer, SEND_INTERRUPT, END]);
        let (host, size) = (NonNull::new(words.as_mut_ptr().cast()), size_of_val(&words[..]));
        let start = place * MODULE_SIZE;
        // SAFETY: the mapping owns the words, and nothing else refers to them.
        let code =
            unsafe { Mapping::new(start, size as u64, host.unwrap(), false, Arc::new(words)) };
        self.modules.loaded.lock().insert(place, code.with_executable(true));
        self.engine.invalidate_code();
    }

    fn run(&self, place: u64) -> Ran {
        let kernel = Kernel::new(Target::GFX1100, place * MODULE_SIZE, &[0; _]);
        let dispatch = Dispatch::bare(kernel, [1; 3], [1; 3]);
        let mut run = self.engine.start(self.modules.clone(), dispatch, Waker::noop().clone());
        // Starting may have compared any kernel with memory, but has translated none.
        self.modules.fetches.store(0, Relaxed);
        match (run.advance(), self.modules.answer.swap(0, Relaxed)) {
            (Progress::Finished, answer) => match self.modules.fetches.load(Relaxed) {
                0 => Ran::Kept(answer),
                _ => Ran::Translated(answer),
            },
            (Progress::Faulted(fault), _) if matches!(fault.kind, FaultKind::Page { .. }) => {
                Ran::Unmapped
            }
            (progress, _) => panic!("the kernel ended with {progress:?}"),
        }
    }
}

#[test]
fn a_load_or_an_unload_discards_only_its_own_code() {
    let bench = Bench::new(usize::MAX);
    bench.load(1, 10);
    assert_eq!(bench.run(1), Ran::Translated(10));
    bench.load(2, 20);
    assert_eq!([1, 2].map(|it| bench.run(it)), [Ran::Kept(10), Ran::Translated(20)]);

    // Only the last block differs.
    bench.load(2, 21);
    assert_eq!([1, 2].map(|it| bench.run(it)), [Ran::Kept(10), Ran::Translated(21)]);

    bench.modules.loaded.lock().remove(&1);
    bench.load(3, 30);
    assert_eq!([1, 2].map(|it| bench.run(it)), [Ran::Unmapped, Ran::Kept(21)]);
}

/// The bytes of compiled code in this process, other tests' included.
fn code_bytes() -> usize {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let size = |line: &str| {
        let mut ends = line.split(['-', ' ']).map(|end| usize::from_str_radix(end, 16).unwrap());
        ends.next().zip(ends.next()).map(|(start, end)| end - start)
    };
    maps.lines().filter(|line| line.contains("wavehost-code")).filter_map(size).sum()
}

#[test]
fn a_full_cache_drops_the_kernels_that_ran_longest_ago() {
    const LIMIT: usize = 2 << 20;
    // A block takes at least a cache line, so together these are compiled to twice the limit.
    const KERNELS: u32 = 2 * LIMIT as u32 / 64 / BLOCKS;
    let bench = Bench::new(LIMIT);
    for number in 1..=KERNELS {
        bench.load(number.into(), number);
        assert_eq!(bench.run(number.into()), Ran::Translated(number));
        assert_eq!(bench.run(number.into()), Ran::Kept(number));
    }
    assert!(code_bytes() <= LIMIT + LIMIT / 2);
    assert_eq!(bench.run(1), Ran::Translated(1));
}
