//! What amdgpu, apart from KFD, says of each GPU in sysfs.

use super::Device;
use super::topology::{AMD_VENDOR_ID, location_id, unique_id};
use crate::Profile;
use crate::gpu::Gpu;

/// A GPU as a PCI device.
pub struct PciCard {
    /// Such as `0000:10:00.0`.
    pub address: String,
    pub render_minor: u32,
    pub device_id: u32,
    pub name: String,
    /// The line in each file of its folder. These are only the files that never change.
    pub attributes: Vec<(&'static str, String)>,
}

impl Device {
    pub fn cards(&self) -> impl Iterator<Item = PciCard> {
        self.gpus().map(card)
    }
}

fn card(gpu: &Gpu) -> PciCard {
    let (device_id, facts) = (gpu.model.device_id, gpu.model.facts());
    let address = format!("0000:{:02x}:00.0", location_id(gpu) >> 8);
    let event = format!(
        "DRIVER=amdgpu\nPCI_ID={AMD_VENDOR_ID:04X}:{device_id:04X}\nPCI_SLOT_NAME={address}"
    );
    let visible_vram = if gpu.has(Profile::SMALL_BAR) { 256 << 20 } else { gpu.vram_size };
    let attributes = vec![
        ("uevent", event),
        ("vendor", format!("{AMD_VENDOR_ID:#06x}")),
        ("device", format!("{device_id:#06x}")),
        ("revision", "0x00".into()),
        ("subsystem_vendor", format!("{AMD_VENDOR_ID:#06x}")),
        ("subsystem_device", "0x0000".into()),
        ("numa_node", "0".into()),
        ("product_name", gpu.name()),
        ("unique_id", format!("{:016x}", unique_id(gpu))),
        ("mem_info_vram_total", gpu.vram_size.to_string()),
        ("mem_info_vis_vram_total", visible_vram.to_string()),
        ("fw_version/mec_fw_version", format!("{:#010x}", facts.firmware_version)),
        ("fw_version/sdma_fw_version", format!("{:#010x}", facts.sdma_firmware_version)),
    ];
    PciCard { address, render_minor: gpu.render_minor(), device_id, name: gpu.name(), attributes }
}
