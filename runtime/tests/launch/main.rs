//! Modules, launches and streams, as a Rust program uses them.

#[allow(dead_code, reason = "its `main`")]
#[path = "../../examples/saxpy.rs"]
mod saxpy;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use wavehost_conformance::{Toolchain, output_of, workspace_root};
use wavehost_runtime::loader::ArgumentKind;
use wavehost_runtime::topology::{Link, MemoryBank};
use wavehost_runtime::{Argument, Error, Gpu, Grid, Memory, MemoryOptions, QueueError, Runtime};

const ONE: Grid = Grid { workgroups: [1; 3], workgroup: [1; 3], dynamic_lds: 0 };
const PATIENCE: Duration = Duration::from_secs(60);

static GPU: LazyLock<Gpu> = LazyLock::new(|| Runtime::get().unwrap().gpus().next().unwrap());
static BUNDLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (output, mut hipcc) =
        (tempfile::NamedTempFile::new().unwrap(), Toolchain::find().unwrap().tool("hipcc"));
    hipcc.current_dir(workspace_root().join("runtime/tests/launch"));
    hipcc.arg(format!("--offload-arch={}", GPU.target().processor.name()));
    output_of(hipcc.args(["--genco", "-c", "-O2", "kernels.hip", "-o"]).arg(output.path()))
        .unwrap();
    std::fs::read(output).unwrap()
});

fn host_words(words: &[u32]) -> Result<Arc<Memory>> {
    let memory =
        GPU.nearest_cpu().memory().allocate(4 * words.len() as u64, MemoryOptions::empty())?;
    memory.write(0, &words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())?;
    Ok(Arc::new(memory))
}

fn run_on(name: &str, grid: Grid, words: &[u32]) -> Result<Vec<u32>> {
    let (memory, mut bytes) = (host_words(words)?, vec![0; 4 * words.len()]);
    let launch = GPU.module(&BUNDLE)?.prepare(name, grid, &[Argument::Buffer(&memory)])?;
    assert!(GPU.stream(64)?.submit(&launch)?.wait(PATIENCE)?);
    memory.read(0, &mut bytes)?;
    Ok(bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect())
}

#[test]
fn the_example_runs() -> Result<()> {
    saxpy::run(&BUNDLE)
}

#[test]
fn the_topology_has_names_for_what_it_says() {
    let (cpu, vram) = (GPU.nearest_cpu(), GPU.memory().bank().heap_type);
    assert_eq!(cpu.memory().bank().heap_type, MemoryBank::SYSTEM);
    assert!([MemoryBank::PUBLIC_VRAM, MemoryBank::PRIVATE_VRAM].contains(&vram));
    assert!([Link::PCIE, Link::XGMI].contains(&GPU.link_to(cpu).unwrap().r#type));
}

#[test]
fn a_kernel_sees_its_grid() -> Result<()> {
    let grid = Grid { workgroups: [2, 3, 4], workgroup: [7, 6, 5], dynamic_lds: 0 };
    assert_eq!(run_on("describe", grid, &[0; 6])?, [2, 3, 4, 7, 6, 5]);
    Ok(())
}

#[test]
fn scratch_is_found_within_the_budget_and_beyond_it() -> Result<()> {
    for budget in [GPU.scratch_budget(), 0] {
        GPU.set_scratch_budget(budget)?;
        assert_eq!(run_on("use_scratch", ONE, &[411])?, [1233]);
    }
    Ok(())
}

#[test]
fn a_held_stream_fills_up_and_keeps_its_buffers_until_it_ends() -> Result<()> {
    let (flag, stream) = (host_words(&[0])?, GPU.stream(64)?);
    let launch = GPU.module(&BUNDLE)?.prepare("wait_for", ONE, &[Argument::Buffer(&flag)])?;
    let completions = (0..64).map(|_| stream.submit(&launch)).collect::<Result<Vec<_>, _>>()?;
    assert_eq!(stream.submit(&launch).err(), Some(Error::Busy));
    assert!(!completions[0].poll()? && !completions[0].wait(Duration::from_millis(30))?);

    let watched = Arc::downgrade(&flag);
    drop((flag, launch, stream));
    watched.upgrade().expect("the work holds it").write(0, &[1])?;
    assert!(completions[63].wait(PATIENCE)? && completions[0].poll()?);
    assert_eq!(watched.strong_count(), 0);
    Ok(())
}

#[test]
fn dropping_a_stream_ends_its_work() -> Result<()> {
    let flag = host_words(&[0])?;
    let launch = GPU.module(&BUNDLE)?.prepare("wait_for", ONE, &[Argument::Buffer(&flag)])?;
    GPU.stream(64)?.submit(&launch)?;
    drop(launch);
    assert_eq!(Arc::strong_count(&flag), 1);
    Ok(())
}

#[test]
fn a_trap_is_the_error_of_its_stream() -> Result<()> {
    let (launch, stream) = (GPU.module(&BUNDLE)?.prepare("trap", ONE, &[])?, GPU.stream(64)?);
    let error = stream.submit(&launch)?.wait(PATIENCE).unwrap_err();
    assert_eq!(error, Error::Queue(QueueError::Abort));
    assert_eq!(stream.submit(&launch).err(), Some(error));
    Ok(())
}

#[test]
fn wrong_launches_are_refused() -> Result<()> {
    let (module, memory) = (GPU.module(&BUNDLE)?, host_words(&[0])?);
    let refusal = |name, grid, arguments| module.prepare(name, grid, arguments).err();
    let wrong = |position, kind, size| Some(Error::WrongArgument { position, kind, size });
    let buffer = [Argument::Buffer(&memory)];
    assert_eq!(refusal("absent", ONE, &[]), Some(Error::NoKernel("absent".into())));
    assert_eq!(refusal("describe", ONE, &[]), wrong(0, ArgumentKind::GlobalBuffer, 8));
    assert_eq!(refusal("saxpy", ONE, &buffer), wrong(0, ArgumentKind::ByValue, 4));
    assert_eq!(
        refusal("saxpy", ONE, &[Argument::Value(&[0; 8])]),
        wrong(0, ArgumentKind::ByValue, 4)
    );
    assert!(matches!(refusal("trap", ONE, &buffer), Some(Error::InvalidArgument(_))));
    let lds = Grid { dynamic_lds: 1 << 20, ..ONE };
    for grid in [
        Grid::covering(0, 64),
        Grid::covering(9, 0),
        Grid::covering(9, 2048),
        Grid::covering(u32::MAX, 2),
        lds,
    ] {
        assert!(matches!(refusal("trap", grid, &[]), Some(Error::InvalidArgument(_))), "{grid:?}");
    }
    assert!(matches!(GPU.module(b"not code").err(), Some(Error::CodeObject(_))));
    Ok(())
}
