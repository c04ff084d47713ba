//! The one place that chooses between the real driver and the virtual one.
//!
//! The choice is made from the environment, once in each process. A forked child chooses again,
//! and gets a virtual device of its own, just as Linux gives it fresh driver state.

mod bundles;
pub mod emulation;

use std::io::Write;
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use wavehost_cpu::CpuEngine;
use wavehost_cuda::{NvidiaCard, NvidiaEngine};
pub use wavehost_device::Model;
use wavehost_device::{Device, Doorbells, Settings};
use wavehost_host::ProcessLocal;
use wavehost_host::settings::{self, Setting};
use wavehost_kfd::{Driver, Errno, Linux};

const DEVICE: &str = "WAVEHOST_DEVICE";
const DEVICES: &str = "kfd (a real AMD GPU), or cpu or nvidia (a virtual one)";

/// Why the process has no driver.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot use an NVIDIA GPU: {0}; WAVEHOST_DEVICE=cpu runs kernels on the CPU")]
    NoNvidiaGpu(String),
    #[error(
        "a {0} has waves of 64 lanes, and an NVIDIA GPU runs waves of 32; build for an RDNA GPU \
         such as --offload-arch=gfx1100, or set WAVEHOST_DEVICE=cpu to run kernels on the CPU"
    )]
    Wave64OnNvidia(String),
    #[error(transparent)]
    Setting(#[from] settings::Error),
    #[error("cannot start the virtual GPU: {0}")]
    Start(#[from] Errno),
}

/// A value of `WAVEHOST_DEVICE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    Kfd,
    Cpu,
    Nvidia,
}

impl FromStr for DeviceKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let setting = Setting::new(DEVICE, Some(text));
        Ok(Self::named_by(&setting)?.ok_or_else(|| setting.error(text, DEVICES))?)
    }
}

impl DeviceKind {
    /// What `WAVEHOST_DEVICE` asks for, if it is set.
    pub fn requested() -> Result<Option<Self>, Error> {
        Ok(Self::named_by(&Setting::read(DEVICE))?)
    }

    fn named_by(setting: &Setting) -> settings::Result<Option<Self>> {
        setting.parse(DEVICES, |name| match name {
            "kfd" => Some(Self::Kfd),
            "cpu" => Some(Self::Cpu),
            "nvidia" => Some(Self::Nvidia),
            _ => None,
        })
    }

    /// What is used when it is not. Whether a real GPU can be opened plays no part.
    pub fn detected() -> Self {
        if Path::new("/dev/kfd").exists() { Self::Kfd } else { Self::Cpu }
    }
}

/// The GPUs that a value of `WAVEHOST_GPUS` names.
pub fn parse_gpus(list: &str) -> Result<Vec<Model>, Error> {
    Ok(Settings::parse_gpus(list)?)
}

/// The process's driver.
pub fn driver() -> Result<&'static dyn Driver, Error> {
    static CHOSEN: ProcessLocal<OnceLock<Result<Box<dyn Driver>, Error>>> = ProcessLocal::new();
    CHOSEN.get().get_or_init(choose).as_deref().map_err(Clone::clone)
}

fn choose() -> Result<Box<dyn Driver>, Error> {
    let requested = DeviceKind::requested()?;
    if requested.unwrap_or_else(DeviceKind::detected) == DeviceKind::Kfd {
        if requested.is_none() && Setting::read("WAVEHOST_GPUS").text().is_some() {
            log::warn!("using /dev/kfd; WAVEHOST_GPUS takes effect only with WAVEHOST_DEVICE=cpu");
        }
        return Ok(Box::new(Linux));
    }
    if requested == Some(DeviceKind::Nvidia) {
        return Ok(Box::new(device_on_nvidia()?));
    }
    let device = virtual_device(Doorbells::Rung)?;
    if requested.is_none() {
        let gpus: Vec<_> =
            device.settings().gpus.iter().map(|gpu| gpu.target.to_string()).collect();
        let notice = format!(
            "wavehost: there is no /dev/kfd, so kernels run on the CPU, as a virtual {} \
             (WAVEHOST_DEVICE=cpu hides this line)\n",
            gpus.join(" and ")
        );
        // A closed stderr is no reason to stop.
        let _ = std::io::stderr().write_all(notice.as_bytes());
    }
    Ok(Box::new(device))
}

fn virtual_device(doorbells: Doorbells) -> Result<Device, Error> {
    let best_gpu = || bundles::best_gpu(|_| true);
    let settings = Settings::from_environment(best_gpu)?;
    let engine = wavehost_cpu::Settings::from_environment()?;
    let new_engine = Box::new(move || Box::new(CpuEngine::new(engine)) as _);
    Ok(Device::new(Settings { doorbells, ..settings }, new_engine)?)
}

/// Our one library constructor, which does nothing unless the NVIDIA engine is asked for.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_THE_PROGRAM: extern "C" fn() = {
    extern "C" fn prepare() {
        if DeviceKind::requested() == Ok(Some(DeviceKind::Nvidia)) {
            wavehost_cuda::load_driver_early();
        }
    }
    prepare
};

fn device_on_nvidia() -> Result<Device, Error> {
    let best_gpu = || bundles::best_gpu(Model::has_wave32);
    let settings = Settings::from_environment(best_gpu)?;
    if let Some(gpu) = settings.gpus.iter().find(|gpu| !gpu.has_wave32()) {
        return Err(Error::Wave64OnNvidia(gpu.target.to_string()));
    }
    let card = NvidiaCard::open().map_err(|error| Error::NoNvidiaGpu(error.0))?;
    let shared = Arc::clone(&card);
    let new_engine = Box::new(move || Box::new(NvidiaEngine::new(Arc::clone(&shared))) as _);
    Ok(Device::on_card(Settings { doorbells: Doorbells::Rung, ..settings }, new_engine, card)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_names_are_read_forgivingly() {
        assert_eq!(" CPU ".parse(), Ok(DeviceKind::Cpu));
        assert_eq!("Kfd".parse(), Ok(DeviceKind::Kfd));
        assert_eq!("NVIDIA".parse(), Ok(DeviceKind::Nvidia));
        let error = "gpu ".parse::<DeviceKind>().unwrap_err().to_string();
        assert!(error.starts_with("WAVEHOST_DEVICE holds `gpu`; expected kfd"), "{error}");
    }
}
