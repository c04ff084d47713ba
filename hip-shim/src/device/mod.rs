//! The GPUs as HIP presents them: facts and options. Nothing here allocates on one.

mod attributes;
mod properties;
pub mod peer;
pub mod context;
mod options;
mod visible;
mod gpu;
mod facts;
mod hardware;

pub use gpu::Device;
pub use hardware::{Hardware, PITCH_ALIGNMENT};
pub use options::{check_bank_size, check_cache_preference, way_of_waiting};
pub use properties::{choose, with_pci_id};
pub use visible::{PerDevice, current_device, device, devices, gpu_agents, started_devices};
