//! An engine whose kernels are closures.

use std::sync::Arc;
use std::task::Waker;

use wavehost_engine::{AccessKind, Dispatch, Engine, Fault, FaultKind, Gpu, Progress, Run, WaveId};
use wavehost_host::sync::Mutex;

use crate::client::{Client, GTT, read, write};

type Body = dyn Fn(&Wave<'_>) -> Result<Progress, FaultKind> + Send + Sync;

/// A kernel's code is its index here.
#[derive(Clone, Default)]
pub struct Kernels(Arc<Mutex<Vec<Arc<Body>>>>);

pub struct Wave<'a> {
    pub gpu: &'a dyn Gpu,
    pub dispatch: &'a Dispatch,
}

impl Wave<'_> {
    pub fn id(&self) -> WaveId {
        WaveId { workgroup: [7, 0, 0], wave: 1, pc: self.dispatch.kernel.entry() + 0x1c }
    }

    fn reach(&self, address: u64, access: AccessKind) -> Result<u64, FaultKind> {
        let mapping = self.gpu.translate(address, access).ok_or(FaultKind::Page {
            address,
            size: 4,
            access,
            present: false,
        })?;
        Ok(mapping.host().as_ptr() as u64 + (address - mapping.start()))
    }

    pub fn load(&self, address: u64) -> Result<u32, FaultKind> {
        self.reach(address, AccessKind::Read).map(read)
    }

    pub fn store(&self, address: u64, value: u32) -> Result<Progress, FaultKind> {
        write(self.reach(address, AccessKind::Write)?, value);
        Ok(Progress::Finished)
    }
}

struct Running(Kernels, Arc<dyn Gpu>, Dispatch);

impl Engine for Kernels {
    fn start(&self, gpu: Arc<dyn Gpu>, dispatch: Dispatch, _: Waker) -> Box<dyn Run> {
        Box::new(Running(self.clone(), gpu, dispatch))
    }

    fn invalidate_code(&self) {}
}

impl Run for Running {
    fn advance(&mut self) -> Progress {
        let wave = Wave { gpu: &*self.1, dispatch: &self.2 };
        let body = wave
            .reach(self.2.kernel.entry(), AccessKind::Execute)
            .map(|code| Arc::clone(&self.0.0.lock()[read::<usize>(code)]));
        body.and_then(|body| body(&wave)).unwrap_or_else(|kind| {
            let instruction = Some("global_store_b32".into());
            Progress::Faulted(Box::new(Fault {
                kind,
                wave: wave.id(),
                work_item: Some([33, 0, 0]),
                instruction,
            }))
        })
    }
}

/// Where a kernel's descriptor and code are in its code object.
const DESCRIPTOR: u64 = 0x400;
const CODE: u64 = 0x500;

impl Client {
    /// Loads a code object whose one kernel is `scale(float*)`, and returns the kernel's descriptor.
    pub fn kernel(
        &self,
        body: impl Fn(&Wave<'_>) -> Result<Progress, FaultKind> + Send + Sync + 'static,
    ) -> u64 {
        let base = self.page(GTT);
        write(base, *b"\x7fELF");
        write(base + 18, 224u16); // EM_AMDGPU
        write(base + 32, 0x40u64);
        write(base + 56, 1u16);
        write(base + 0x40, [2u64, 0, 0x80]); // PT_DYNAMIC
        write(base + 0x80, [6u64, 0x100, 5, 0x130]); // DT_SYMTAB, DT_STRTAB
        write(base + 0x118, [1, DESCRIPTOR]);
        write(base + 0x131, *b"_Z5scalePf.kd");

        let kernel = base + DESCRIPTOR;
        write(kernel + 8, 8u32); // the size of its arguments
        write(kernel + 16, CODE - DESCRIPTOR);
        write(kernel + 56, 1u32 << 10); // wave32, where there is such a thing
        self.replace_code(kernel, body);
        kernel
    }

    pub fn replace_code(
        &self,
        kernel: u64,
        body: impl Fn(&Wave<'_>) -> Result<Progress, FaultKind> + Send + Sync + 'static,
    ) {
        let mut kernels = self.kernels.0.lock();
        write(kernel - DESCRIPTOR + CODE, kernels.len());
        kernels.push(Arc::new(body));
    }

    pub fn empty_kernel(&self) -> u64 {
        self.kernel(|_| Ok(Progress::Finished))
    }

    pub fn copying_kernel(&self, from: u64, to: u64) -> u64 {
        self.kernel(move |wave| wave.store(to, wave.load(from)?))
    }
}
