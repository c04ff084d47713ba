//! From a request number to its handler, by way of the log and of injected failures.

use std::sync::atomic::Ordering;

use wavehost_kfd::uapi::{self, Ioctl, drm};
use wavehost_kfd::{DeviceFile, DeviceNode, Errno};

use super::Device;
use super::client::Client;
use super::drm::Render;
use super::refusal::{Result, errno_name, require};
use crate::ReportKind;

/// The bits of a request that Linux matches on: its group and number, but not its size.
const NUMBER_MASK: u32 = 0xffff;
const COPIES_IN: u32 = 1 << 30;
const COPIES_OUT: u32 = 1 << 31;

/// An ioctl as the client made it.
#[derive(Clone, Copy)]
struct Call {
    client: Client,
    request: u32,
    arguments: u64,
}

/// Defines a function that routes a call, and a list of the names that it knows.
macro_rules! routes {
    ($route:ident, $names:ident, $context:ty; $($type:ty => $handler:ident,)*) => {
        const $names: &[&str] = &[$(<$type>::NAME),*];

        impl Device {
            fn $route(&self, context: $context, call: Call) -> Option<std::result::Result<(), Errno>> {
                $(if call.request & NUMBER_MASK == <$type>::REQUEST & NUMBER_MASK {
                    return Some(self.serve::<$type>(call, |args| self.$handler(context, args)));
                })*
                None
            }
        }
    };
}

routes! { route_kfd, KFD_REQUESTS, Client;
    uapi::WaitEvents => wait_events,
    uapi::SetEvent => set_event,
    uapi::ResetEvent => reset_event,
    uapi::CreateEvent => create_event,
    uapi::DestroyEvent => destroy_event,
    uapi::AllocMemory => alloc_memory,
    uapi::FreeMemory => free_memory,
    uapi::MapMemory => map_memory,
    uapi::UnmapMemory => unmap_memory,
    uapi::Svm => svm,
    uapi::AvailableMemory => available_memory,
    uapi::ExportDmabuf => export_dmabuf,
    uapi::ImportDmabuf => import_dmabuf,
    uapi::GetDmabufInfo => get_dmabuf_info,
    uapi::CreateQueue => create_queue,
    uapi::UpdateQueue => update_queue,
    uapi::DestroyQueue => destroy_queue,
    uapi::SetCuMask => set_cu_mask,
    uapi::AllocQueueGws => alloc_queue_gws,
    uapi::GetVersion => get_version,
    uapi::GetProcessApertures => get_process_apertures,
    uapi::AcquireVm => acquire_vm,
    uapi::SetMemoryPolicy => set_memory_policy,
    uapi::SetXnackMode => set_xnack_mode,
    uapi::RuntimeEnable => runtime_enable,
    uapi::SetScratchBackingVa => set_scratch_backing_va,
    uapi::SetTrapHandler => set_trap_handler,
    uapi::GetTileConfig => get_tile_config,
    uapi::GetClockCounters => get_clock_counters,
}

routes! { route_drm, DRM_REQUESTS, Render<'_>;
    drm::Version => drm_version,
    drm::GetClient => drm_get_client,
    drm::Info => drm_info,
    drm::PrimeFdToHandle => prime_fd_to_handle,
    drm::PrimeHandleToFd => prime_handle_to_fd,
    drm::GemClose => gem_close,
    drm::GemMmap => gem_mmap,
    drm::GemVa => gem_va,
    drm::GemMetadata => gem_metadata,
    drm::GemOp => gem_op,
    drm::SyncobjCreate => syncobj_create,
    drm::SyncobjDestroy => syncobj_destroy,
    drm::SyncobjTimelineWait => syncobj_timeline_wait,
}

/// The minor version of KFD that brought a request, for those that some profile lacks.
fn first_version(name: &str) -> u32 {
    match name {
        uapi::AvailableMemory::NAME => 9,
        uapi::ExportDmabuf::NAME => 12,
        uapi::RuntimeEnable::NAME => 13,
        _ => 0,
    }
}

pub fn is_request(name: &str) -> bool {
    KFD_REQUESTS.contains(&name) || DRM_REQUESTS.contains(&name)
}

/// A call's result, as the log shows it.
pub fn outcome(result: std::result::Result<(), Errno>) -> String {
    result.map_or_else(errno_name, |()| "0".into())
}

impl Device {
    pub(super) fn route(
        &self,
        client: Client,
        file: DeviceFile,
        request: u32,
        arguments: u64,
    ) -> std::result::Result<(), Errno> {
        let explain = |refusal| self.explain("ioctl", refusal);
        let call = Call { client, request, arguments };
        let (file, node) = self.device_file(file).map_err(explain)?;
        self.machine.nudge_processors();
        let served = match node {
            DeviceNode::Kfd => self.route_kfd(client, call),
            DeviceNode::Render { minor } => {
                let gpu = self.gpu_at_minor(minor).map_err(explain)?;
                self.route_drm(Render { client, gpu, file: file.id }, call)
            }
        };
        served.unwrap_or_else(|| {
            log::debug!(target: "ioctl", "{request:#x} = ENOTTY");
            Err(Errno(libc::ENOTTY))
        })
    }

    /// Copies the arguments in and out as Linux does: a short structure is extended with zeros.
    fn serve<T: Ioctl>(
        &self,
        call: Call,
        handler: impl FnOnce(&mut T) -> Result,
    ) -> std::result::Result<(), Errno> {
        let size = size_of::<T>().min(call.client.size);
        let mut args = T::zeroed();
        let serve = || -> Result {
            if T::REQUEST & COPIES_IN != 0 {
                let bytes: Vec<u8> = call.client.read(call.arguments, size)?;
                bytemuck::bytes_of_mut(&mut args)[..size].copy_from_slice(&bytes);
            }
            let (has, needs) = (self.settings().linux().kfd(), first_version(T::NAME));
            require!(has >= needs, EINVAL, "it came with KFD 1.{needs}, and this is 1.{has}");
            self.inject_failure(T::NAME)?;
            let result = handler(&mut args);
            if T::REQUEST & COPIES_OUT != 0 {
                call.client.write(call.arguments, &bytemuck::bytes_of(&args)[..size])?;
            }
            result
        };
        let result = serve().map_err(|refusal| self.explain(T::NAME, refusal));
        if log::log_enabled!(target: "ioctl", log::Level::Debug) {
            let text = format!("{args:x?}");
            let fields = text.split_once(' ').map_or("", |(_, fields)| fields);
            log::debug!(target: "ioctl", "{} {fields} = {}", T::NAME, outcome(result));
        }
        result
    }

    fn inject_failure(&self, name: &str) -> Result {
        let Some(failure) = &self.machine.settings.failure else { return Ok(()) };
        if failure.request.as_deref().is_some_and(|request| request != name)
            || self.calls_counted.fetch_add(1, Ordering::Relaxed) + 1 != failure.ordinal
        {
            return Ok(());
        }
        let errno = Errno(failure.errno);
        self.machine
            .report(ReportKind::Warning, format!("injected {} into {name}", errno_name(errno)));
        Err(errno.into())
    }
}
