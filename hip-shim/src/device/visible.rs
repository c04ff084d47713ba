//! Starting HSA, and the devices that the program sees.

use wavehost_host::settings::{Layer, visible_gpus};

use super::gpu::Device;
use crate::forked::is_forked;
use crate::hsa::Agent;
use crate::prelude::*;
use crate::settings::start_log;
use crate::{forked, hsa, settings, thread};

static DEVICES: OnceLock<Result<Vec<Device>>> = OnceLock::new();

/// The visible devices, of which there is at least one. The first call starts HSA.
pub fn devices() -> Result<&'static [Device]> {
    let devices = DEVICES.get().map_or_else(start, Ok)?;
    devices.as_deref().map_err(|error| *error)
}

/// The devices if HSA is running in this process, and otherwise none.
pub fn started_devices() -> &'static [Device] {
    let devices = DEVICES.get().filter(|_| !is_forked());
    devices.and_then(|devices| devices.as_deref().ok()).unwrap_or_default()
}

pub fn device(ordinal: c_int) -> Result<&'static Device> {
    let devices = devices()?;
    usize::try_from(ordinal).ok().and_then(|index| devices.get(index)).ok_or(Error::InvalidDevice)
}

pub fn current_device() -> Result<&'static Device> {
    Ok(&devices()?[thread::with(|thread| thread.device.get().unwrap_or(0))])
}

pub fn gpu_agents() -> Result<Vec<Agent>> {
    Ok(devices()?.iter().map(|device| device.agent).collect())
}

/// A `T` for each device. They are made when the first is wanted.
#[derive(Default)]
pub struct PerDevice<T>(OnceLock<Box<[T]>>);

impl<T: Default> PerDevice<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub fn of(&self, device: &Device) -> &T {
        let make = || devices().unwrap_or_default().iter().map(|_| T::default()).collect();
        &self.0.get_or_init(make)[device.ordinal]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.get().into_iter().flatten()
    }
}

#[cold]
fn start() -> Result<&'static Result<Vec<Device>>> {
    start_log();
    // The parent's thread that was starting HIP will never finish here.
    forked::check_not_forked()?;
    // HSA takes the dynamic loader's lock to start, and its holder may be on its way here. So no
    // thread waits for another until it has started HSA for itself.
    let started = settings::check().and_then(|()| hsa::initialize().map_err(|_| Error::NoDevice));
    let mut is_first = false;
    let devices = DEVICES.get_or_init(|| {
        is_first = true;
        started.and_then(|()| discover())
    });
    if started.is_ok() && !is_first {
        hsa::release();
    }
    Ok(devices)
}

fn discover() -> Result<Vec<Device>> {
    forked::claim_for_this_process();
    hsa::watch_for_faults()?;
    let agents = Agent::all()?;
    let cpu = *agents.iter().find(|agent| agent.is_cpu()).ok_or(Error::NoDevice)?;
    let open =
        |gpu| Device::new(gpu, cpu).inspect_err(|error| log::warn!("skipping a GPU: {error:?}"));
    let gpus = agents.into_iter().filter(|agent| agent.is_gpu());
    let usable: Vec<_> = gpus.filter_map(|gpu| open(gpu).ok()).collect();
    let uuids: Vec<_> = usable.iter().map(|device| &device.hardware.uuid).collect();
    let chosen = visible_gpus(Layer::Hip, &uuids);
    let mut usable: Vec<_> = usable.into_iter().map(Some).collect();
    let mut devices: Vec<_> = chosen.into_iter().filter_map(|index| usable[index].take()).collect();
    devices.iter_mut().enumerate().for_each(|(ordinal, device)| device.ordinal = ordinal);
    ensure(!devices.is_empty(), Error::NoDevice).map(|()| devices)
}
