//! A kernel that is ready to launch on one device.

use std::ffi::{CStr, CString};

use once_cell::sync::OnceCell;
use wavehost_loader::ArgumentKind;

use crate::device::Device;
use crate::hsa::Executable;
use crate::prelude::*;
use crate::services::{Formats, Services};

/// What all loaded code shares.
pub struct Loader {
    pub services: &'static Services,
    pub functions: Table<FunctionHandle, Kernel>,
}

/// What a module's kernels keep alive, so that a launch recorded in a graph outlives the module.
pub struct Code {
    pub loader: &'static Loader,
    pub device: &'static Device,
    pub executable: Executable,
    /// Present if the module was built for buffered `printf`.
    pub printf_formats: Option<Formats>,
    /// The size of all its variables, which HIP calls a kernel's constant memory.
    pub variable_bytes: usize,
}

pub struct Kernel {
    pub code: Arc<Code>,
    pub metadata: wavehost_loader::Kernel,
    /// What a dispatch packet names it by.
    pub object: u64,
    /// Where the program's arguments end.
    pub explicit_size: usize,
    /// The state of device-side `malloc`, if the kernel may call it.
    pub heap: Address,
    calls_host: bool,
    takes_printf_buffer: bool,
    name: CString,
    handle: OnceCell<FunctionHandle>,
    /// What the program has said that it needs. A launch can always have all the LDS.
    stated_dynamic_lds: Mutex<Option<c_int>>,
}

impl Kernel {
    /// Setting up the heap here keeps it out of the time between a launch's events.
    pub(super) fn new(code: Arc<Code>, metadata: wavehost_loader::Kernel) -> Result<Self> {
        let takes = |kind| metadata.arguments.iter().any(|argument| argument.kind == kind);
        let ends = metadata.explicit_arguments().map(|argument| argument.offset + argument.size);
        Ok(Self {
            object: code.executable.kernel_object(&metadata.symbol)?,
            explicit_size: ends.max().unwrap_or(0) as usize,
            calls_host: takes(ArgumentKind::HiddenHostcallBuffer),
            takes_printf_buffer: takes(ArgumentKind::HiddenPrintfBuffer),
            heap: if takes(ArgumentKind::HiddenHeapV1) {
                code.loader.services.heap(code.device)?
            } else {
                Address::NULL
            },
            name: CString::new(metadata.name.as_str()).map_err(|_| Error::InvalidImage)?,
            handle: OnceCell::new(),
            stated_dynamic_lds: Mutex::default(),
            code,
            metadata,
        })
    }

    pub fn device(&self) -> &'static Device {
        self.code.device
    }

    pub fn services(&self) -> &'static Services {
        self.code.loader.services
    }

    /// What serves its calls to the host, if it makes any.
    pub fn host(&self) -> Option<&'static Services> {
        self.calls_host.then(|| self.services())
    }

    pub fn name(&self) -> &CStr {
        &self.name
    }

    /// The formats that its `printf` buffer refers to, if it has one.
    pub fn printf_formats(&self) -> Option<&Formats> {
        self.code.printf_formats.as_ref().filter(|_| self.takes_printf_buffer)
    }

    pub fn handle(self: &Arc<Self>) -> Result<FunctionHandle> {
        self.handle.get_or_try_init(|| self.code.loader.functions.insert(self.clone())).copied()
    }

    pub(super) fn revoke_handle(&self) {
        self.handle.get().and_then(|handle| self.code.loader.functions.remove(*handle));
    }

    pub fn largest_block(&self) -> u32 {
        let limit = self.device().hardware.workgroup_size;
        if self.metadata.max_workgroup_size == 0 {
            limit
        } else {
            self.metadata.max_workgroup_size.min(limit)
        }
    }

    pub fn largest_dynamic_lds(&self) -> u32 {
        self.device().hardware.lds_size.saturating_sub(self.metadata.group_segment_size)
    }

    pub fn attributes(&self) -> hipFuncAttributes {
        let (major, minor, _) = self.device().hardware.version;
        let version = c_int::from(major) * 10 + c_int::from(minor);
        hipFuncAttributes {
            binaryVersion: version,
            ptxVersion: version,
            localSizeBytes: self.metadata.private_segment_size as usize,
            sharedSizeBytes: self.metadata.group_segment_size as usize,
            constSizeBytes: self.code.variable_bytes,
            maxDynamicSharedSizeBytes: self
                .stated_dynamic_lds
                .lock()
                .unwrap_or(self.largest_dynamic_lds() as c_int),
            maxThreadsPerBlock: self.largest_block() as c_int,
            numRegs: self.metadata.vgpr_count as c_int,
            ..Default::default()
        }
    }

    pub fn attribute(&self, attribute: hipFunction_attribute) -> Result<c_int> {
        let all = self.attributes();
        Ok(match attribute {
            HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => all.maxThreadsPerBlock,
            HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => all.sharedSizeBytes as c_int,
            HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => all.constSizeBytes as c_int,
            HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => all.localSizeBytes as c_int,
            HIP_FUNC_ATTRIBUTE_NUM_REGS => all.numRegs,
            HIP_FUNC_ATTRIBUTE_PTX_VERSION => all.ptxVersion,
            HIP_FUNC_ATTRIBUTE_BINARY_VERSION => all.binaryVersion,
            HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA => all.cacheModeCA,
            HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => self.largest_dynamic_lds() as c_int,
            HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => all.preferredShmemCarveout,
            _ => return Err(Error::InvalidValue),
        })
    }

    /// No setting changes a launch.
    pub fn set_attribute(&self, attribute: hipFuncAttribute, value: c_int) -> Result {
        match attribute {
            hipFuncAttributeMaxDynamicSharedMemorySize => {
                valid((0..=self.largest_dynamic_lds() as c_int).contains(&value))?;
                *self.stated_dynamic_lds.lock() = Some(value);
                Ok(())
            }
            hipFuncAttributePreferredSharedMemoryCarveout => valid((-1..=100).contains(&value)),
            _ => valid(attribute <= hipFuncAttributeMax),
        }
    }
}
