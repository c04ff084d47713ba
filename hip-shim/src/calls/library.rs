//! A library's kernel, which unlike a module's function stands for that kernel on every device.

use crate::code::Kernel;
use crate::device::Device;
use crate::modules::Library;
use crate::platform::HIP;
use crate::prelude::*;

pub fn holding(kernel: &Kernel) -> Option<(LibraryHandle, Arc<Library>)> {
    HIP.libraries.entries().into_iter().find(|(_, library)| library.holds(kernel))
}

/// The same kernel for `device`, if it is a library's. Any other stays as it is.
#[inline]
pub fn kernel_for(kernel: Arc<Kernel>, device: &'static Device) -> Result<Arc<Kernel>> {
    if kernel.device() == device {
        return Ok(kernel);
    }
    let Some((_, library)) = holding(&kernel) else { return Ok(kernel) };
    library.on(&HIP.copier, device)?.module.kernel(&kernel.metadata.name)
}
