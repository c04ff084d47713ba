//! The virtual device that runs kernels on the CPU.

use std::io::Write;

use wavehost_cpu::CpuEngine;
use wavehost_device::{Device, Model, Settings};

use crate::{Error, bundles};

/// The GPUs that a value of `WAVEHOST_GPUS` names.
pub fn parse_gpus(list: &str) -> Result<Vec<Model>, Error> {
    Ok(Settings::parse_gpus(list)?)
}

pub(crate) fn device() -> Result<Device, Error> {
    let best_gpu = || bundles::best_gpu(|_| true);
    let settings = Settings::from_environment(best_gpu)?;
    let engine = wavehost_cpu::Settings::from_environment()?;
    let new_engine = Box::new(move || Box::new(CpuEngine::new(engine)) as _);
    Ok(Device::new(settings, new_engine)?)
}

/// Tells a user who did not ask for it.
pub(crate) fn announce(device: &Device) {
    let gpus: Vec<_> = device.settings().gpus.iter().map(Model::to_string).collect();
    let notice = format!(
        "wavehost: there is no /dev/kfd, so kernels run on the CPU, as a virtual {} \
         (WAVEHOST_DEVICE=cpu hides this line)\n",
        gpus.join(" and ")
    );
    // A closed stderr is no reason to stop.
    let _ = std::io::stderr().write_all(notice.as_bytes());
}
