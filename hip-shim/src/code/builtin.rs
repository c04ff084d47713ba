//! The kernels in `kernels/builtin.hip`, loaded on a device when it first needs one.

use once_cell::sync::OnceCell;
use wavehost_loader::Image;

use super::choice::machine_code_for;
use super::kernel::{Kernel, Loader};
use super::module::Module;
use crate::device::{Device, PerDevice};
use crate::prelude::*;

pub static BUNDLE: &[u8] = include_bytes!("../../kernels/builtin.bundle");

pub struct Builtins {
    pub loader: &'static Loader,
    pub loaded: PerDevice<OnceCell<BuiltinKernels>>,
}

pub struct BuiltinKernels {
    pub copy: Arc<Kernel>,
    pub fill: Arc<Kernel>,
    pub arm_grid_barrier: Arc<Kernel>,
}

impl Builtins {
    pub fn on(&self, device: &'static Device) -> Result<&BuiltinKernels> {
        self.loaded.of(device).get_or_try_init(|| {
            let load = || {
                Module::load(self.loader, device, machine_code_for(&Image::parse(BUNDLE)?, device)?)
            };
            let module = load().map_err(|why| why.report("Wavehost's built-in module", device))?;
            Ok(BuiltinKernels {
                copy: module.kernel("wavehost_copy")?,
                fill: module.kernel("wavehost_fill")?,
                arm_grid_barrier: module.kernel("wavehost_arm_grid_barrier")?,
            })
        })
    }
}
