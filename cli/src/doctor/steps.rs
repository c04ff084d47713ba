//! The doctor's tests. Each uses a little more of the GPU than the one before, and may wait for
//! ever: the time limit is the parent process's.

use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, Result, bail, ensure};
use wavehost_host::thread;
use wavehost_loader::{Image, SymbolKind};
use wavehost_runtime::{
    Code, Condition, Dispatch, Gpu, Grain, Memory, MemoryOptions, Packet, PoolKind, Queue,
    QueueError, QueueOptions, Runtime, Signal, Transfer, Wait, Wakeup,
};

/// Built from `kernels/doctor.c`.
const KERNELS: &[u8] = include_bytes!("../../kernels/doctor.bundle");
const WORKGROUP_SIZE: u16 = 64;
const WORK_ITEMS: u32 = 1024;
const BUFFER_SIZE: u64 = 1 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Step {
    /// Starts the runtime and names the GPUs, one on each line.
    List,
    Memory,
    Signal,
    Queue,
    Kernel,
    Scratch,
    Copy,
    Trap,
}

#[derive(clap::Args)]
pub struct Arguments {
    step: Step,
    gpu: usize,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let runtime = Runtime::get()?;
    let patient =
        Patient { runtime, gpu: runtime.gpus().nth(arguments.gpu).context("no GPU is visible")? };
    match arguments.step {
        Step::List => {
            runtime.gpus().for_each(|gpu| println!("{} ({})", gpu.product_name(), gpu.target()))
        }
        Step::Memory => patient.memory()?,
        Step::Signal => patient.signal()?,
        Step::Queue => {
            patient.finish(&patient.gpu.queue(QueueOptions::default())?, Packet::barrier(&[]))?
        }
        Step::Kernel => patient.squares("square")?,
        Step::Scratch => patient.squares("square_in_scratch")?,
        Step::Copy => patient.copy()?,
        Step::Trap => patient.trap()?,
    }
    Ok(ExitCode::SUCCESS)
}

struct Patient {
    runtime: &'static Runtime,
    gpu: Gpu,
}

/// A kernel of ours that is ready to be dispatched, with all that it needs.
struct Launch {
    packet: Packet,
    output: Memory,
    _arguments: Memory,
    _code: Code,
}

fn pattern() -> Vec<u8> {
    (0..BUFFER_SIZE).map(|i| (i % 251) as u8).collect()
}

fn contents(memory: &Memory) -> Result<Vec<u8>> {
    let mut bytes = vec![0; memory.size as usize];
    memory.read(0, &mut bytes)?;
    Ok(bytes)
}

impl Patient {
    fn host_memory(&self, size: u64) -> Result<Memory> {
        let pool = self
            .gpu
            .nearest_cpu()
            .pool(PoolKind::Global(Grain::Fine))
            .context("the host has no memory pool")?;
        let memory = pool.allocate(size, MemoryOptions::empty())?;
        memory.allow([*self.gpu])?;
        Ok(memory)
    }

    fn gpu_memory(&self) -> Result<Memory> {
        Ok(self.gpu.memory().allocate(BUFFER_SIZE, MemoryOptions::empty())?)
    }

    fn pending_signal(&self) -> Result<Signal> {
        Ok(self.runtime.signal(1, Wakeup::Interrupt)?)
    }

    fn finish(&self, queue: &Queue, packet: Packet) -> Result<()> {
        let done = self.pending_signal()?;
        queue.submit(&[packet.completing(*done)])?;
        done.wait(Condition::DONE, Wait::default());
        Ok(())
    }

    fn memory(&self) -> Result<()> {
        self.gpu_memory()?;
        let shared = self.host_memory(BUFFER_SIZE)?;
        shared.write(0, &pattern())?;
        ensure!(contents(&shared)? == pattern(), "memory does not hold what was written");
        Ok(())
    }

    /// The waiter has gone to sleep in the driver by the time that the signal changes.
    fn signal(&self) -> Result<()> {
        let signal = self.pending_signal()?;
        let shared = *signal;
        let waker = thread::spawn("waker", move || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            shared.set(-7);
        })?;
        let seen = signal.wait(Condition::DONE, Wait::default());
        waker.join();
        ensure!(seen == -7, "the wait ended with the value {seen}");
        Ok(())
    }

    fn prepare(&self, kernel: &str) -> Result<Launch> {
        let image = Image::parse(KERNELS)?;
        let (entry, _) =
            image.choose(&self.gpu.target()).context("the doctor has no kernels for this GPU")?;
        let code = self.gpu.load(&image.code(entry)?)?;
        let symbol = code.symbol(&format!("{kernel}.kd")).context("a kernel is missing")?;
        let SymbolKind::Kernel(descriptor) = symbol.kind else { bail!("{kernel} is not a kernel") };
        let output = self.host_memory(u64::from(WORK_ITEMS) * 4)?;
        let arguments = self.host_memory(descriptor.kernarg_size.into())?;
        arguments.write(0, &output.address.0.to_le_bytes())?;
        let packet = Packet::dispatch(&Dispatch {
            kernel: symbol.address,
            arguments: arguments.address,
            grid: [WORK_ITEMS, 1, 1],
            workgroup: [WORKGROUP_SIZE, 1, 1],
            private_size: descriptor.private_segment_size,
            group_size: descriptor.group_segment_size,
        });
        Ok(Launch { packet, output, _arguments: arguments, _code: code })
    }

    fn squares(&self, kernel: &str) -> Result<()> {
        let launch = self.prepare(kernel)?;
        self.finish(&self.gpu.queue(QueueOptions::default())?, launch.packet)?;
        for (index, word) in (0u32..).zip(contents(&launch.output)?.as_chunks().0) {
            let result = u32::from_le_bytes(*word);
            ensure!(result == index * index, "work-item {index} computed {result} as its square");
        }
        Ok(())
    }

    fn copy(&self) -> Result<()> {
        let (source, back) = (self.host_memory(BUFFER_SIZE)?, self.host_memory(BUFFER_SIZE)?);
        let (first, second) = (self.gpu_memory()?, self.gpu_memory()?);
        source.write(0, &pattern())?;
        for (to, from) in [(&first, &source), (&second, &first), (&back, &second)] {
            let done = self.pending_signal()?;
            let engine = self.gpu.engine_for(to.pool.owner(), from.pool.owner());
            self.gpu.transfer(
                engine,
                Transfer::linear(to.address, from.address, BUFFER_SIZE),
                &[],
                *done,
            )?;
            done.wait(Condition::DONE, Wait::default());
        }
        ensure!(contents(&back)? == pattern(), "a copy to the GPU and back changed the bytes");
        Ok(())
    }

    fn trap(&self) -> Result<()> {
        let launch = self.prepare("trap")?;
        let (sender, errors) = mpsc::channel();
        let on_error = Box::new(move |error| sender.send(error).unwrap_or_default());
        let queue =
            self.gpu.queue(QueueOptions { on_error: Some(on_error), ..QueueOptions::default() })?;
        queue.submit(&[launch.packet])?;
        let error = errors.recv()?;
        ensure!(
            matches!(error, QueueError::Abort | QueueError::Trap),
            "the trap was reported as: {error}"
        );
        Ok(())
    }
}
