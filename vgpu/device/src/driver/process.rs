//! The ioctls that set a process up.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use wavehost_engine::TrapHandler;
use wavehost_host::nanoseconds;
use wavehost_isa::Family;
use wavehost_kfd::DeviceNode;
use wavehost_kfd::uapi::{
    AcquireVm, DeviceApertures, GetClockCounters, GetProcessApertures, GetTileConfig, GetVersion,
    KFD_MAJOR_VERSION, RuntimeEnable, SetMemoryPolicy, SetScratchBackingVa, SetTrapHandler,
    SetXnackMode, cache_policy, runtime_mode,
};

use super::client::Client;
use super::file::{FileKind, OpenFile};
use super::refusal::{Result, refusal, require};
use super::{Device, Node};
use crate::Profile;
use crate::gpu::vm::ADDRESSES;

pub const LDS_APERTURE: u64 = 1 << 48;
pub const SCRATCH_APERTURE: u64 = 2 << 48;
const APERTURE_LAST: u64 = u32::MAX as u64;

impl Device {
    pub(super) fn get_version(&self, _: Client, args: &mut GetVersion) -> Result {
        let minor_version = self.settings().linux().kfd();
        *args = GetVersion { major_version: KFD_MAJOR_VERSION, minor_version };
        Ok(())
    }

    pub(super) fn get_process_apertures(
        &self,
        client: Client,
        args: &mut GetProcessApertures,
    ) -> Result {
        let apertures = self.gpus().take(args.num_of_nodes as usize).map(|gpu| DeviceApertures {
            lds_base: LDS_APERTURE,
            lds_limit: LDS_APERTURE + APERTURE_LAST,
            scratch_base: SCRATCH_APERTURE,
            scratch_limit: SCRATCH_APERTURE + APERTURE_LAST,
            gpuvm_base: ADDRESSES.start,
            gpuvm_limit: ADDRESSES.end - 1,
            gpu_id: gpu.id(),
            pad: 0,
        });
        let apertures: Vec<_> = apertures.collect();
        args.num_of_nodes =
            if apertures.is_empty() { self.nodes.len() } else { apertures.len() } as u32;
        client.write(args.apertures_ptr, &apertures)
    }

    pub(super) fn acquire_vm(&self, _: Client, args: &mut AcquireVm) -> Result {
        let gpu = self.gpu(args.gpu_id)?;
        let minor = gpu.render_minor();
        let file = OpenFile::own(args.drm_fd as c_int)
            .filter(|file| matches!(file.kind, FileKind::Device(node) if node == DeviceNode::Render { minor }))
            .ok_or_else(|| {
                refusal!(
                    EINVAL,
                    "this process did not open descriptor {} on renderD{minor}",
                    args.drm_fd
                )
            })?;
        require!(
            *self.nodes[gpu.index].vm_file.get_or_init(|| file.id) == file.id,
            EBUSY,
            "the GPU was acquired through another render file, and closing that does not undo it"
        );
        Ok(())
    }

    pub(super) fn set_memory_policy(&self, _: Client, args: &mut SetMemoryPolicy) -> Result {
        self.nodes[self.acquired_gpu(args.gpu_id)?.index].is_bound.store(true, Ordering::Relaxed);
        let highest = args.default_policy.max(args.alternate_policy);
        require!(highest <= cache_policy::NONCOHERENT, EINVAL, "{highest} is no cache policy");
        Ok(())
    }

    pub(super) fn set_xnack_mode(&self, _: Client, args: &mut SetXnackMode) -> Result {
        require!(!self.settings().profile.contains(Profile::NO_SVM), EPERM);
        if args.xnack_enabled >= 0 {
            require!(
                self.queues.lock().is_empty(),
                EBUSY,
                "XNACK cannot be set while queues exist"
            );
            let is_wanted = args.xnack_enabled != 0;
            require!(!is_wanted || self.gpus().all(|gpu| gpu.model.can_retry()), EPERM);
            self.machine.svm.set_xnack(is_wanted);
        }
        args.xnack_enabled = self.machine.svm.xnack().into();
        Ok(())
    }

    pub(super) fn runtime_enable(&self, _: Client, args: &mut RuntimeEnable) -> Result {
        let enable = args.mode_mask & runtime_mode::ENABLE != 0;
        let (queues, enabled) = (self.queues.lock(), &self.machine.runtime_enabled);
        if enable {
            require!(!enabled.load(Ordering::Acquire), EBUSY, "the runtime is already enabled");
            require!(
                queues.is_empty(),
                EEXIST,
                "the runtime must be enabled before queues are made"
            );
            // Linux tells the scheduling firmware of every such GPU, whether or not it is in use.
            for Node { gpu, is_bound, .. } in &self.nodes {
                let is_asleep = gpu.has(Profile::SLEEP) && !is_bound.load(Ordering::Relaxed);
                require!(
                    !is_asleep || gpu.model.family() < Family::Rdna3,
                    ETIMEDOUT,
                    "GPU {} is asleep; ACQUIRE_VM and SET_MEMORY_POLICY would have woken it",
                    gpu.index
                );
            }
        }
        enabled.store(enable, Ordering::Release);
        Ok(())
    }

    /// From gfx9 on, a queue holds its scratch memory's whole address, so this has no effect.
    pub(super) fn set_scratch_backing_va(
        &self,
        _: Client,
        args: &mut SetScratchBackingVa,
    ) -> Result {
        self.acquired_gpu(args.gpu_id).map(drop)
    }

    /// From gfx9 on there are no tile mode tables.
    pub(super) fn get_tile_config(&self, _: Client, args: &mut GetTileConfig) -> Result {
        let GetTileConfig { tile_config_ptr, macro_tile_config_ptr, gpu_id, .. } = *args;
        *args =
            GetTileConfig { tile_config_ptr, macro_tile_config_ptr, gpu_id, ..Default::default() };
        self.gpu(gpu_id).map(drop)
    }

    pub(super) fn set_trap_handler(&self, _: Client, args: &mut SetTrapHandler) -> Result {
        let handler = TrapHandler { code: args.tba_addr, memory: args.tma_addr };
        *self.acquired_gpu(args.gpu_id)?.trap_handler.lock() =
            (handler.code != 0).then_some(handler);
        Ok(())
    }

    pub(super) fn get_clock_counters(&self, _: Client, args: &mut GetClockCounters) -> Result {
        // Clients take the three for one moment, so readings with a preemption between are redone.
        const MOST_NANOSECONDS_APART: u64 = 20_000;
        for _ in 0..8 {
            args.cpu_clock_counter = nanoseconds(libc::CLOCK_MONOTONIC_RAW);
            args.system_clock_counter = nanoseconds(libc::CLOCK_BOOTTIME);
            let apart = nanoseconds(libc::CLOCK_MONOTONIC_RAW) - args.cpu_clock_counter;
            if apart <= MOST_NANOSECONDS_APART {
                break;
            }
        }
        // Linux answers for an unknown GPU too, which is how runtimes ask about the CPU.
        let gpu = self.gpus().find(|gpu| gpu.id() == args.gpu_id);
        args.gpu_clock_counter = gpu.map_or(0, |gpu| gpu.ticks_at(args.cpu_clock_counter));
        args.system_clock_freq = 1_000_000_000;
        Ok(())
    }
}
