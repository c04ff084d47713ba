//! The text of `/sys/devices/virtual/kfd/kfd/topology`.

use std::collections::BTreeMap;

use wavehost_isa::Family;

use super::Device;
use crate::gpu::Gpu;
use crate::settings::Linux;
use crate::{Profile, host};

const CPU_NODE: usize = 0;
pub const AMD_VENDOR_ID: u64 = 0x1002;
const HIVE_ID: u32 = 0x5748_ff00;
pub const GWS_COUNT: u32 = 64;

mod heap {
    pub const SYSTEM: u64 = 0;
    pub const PUBLIC_VRAM: u64 = 1;
    pub const PRIVATE_VRAM: u64 = 2;
}

mod link {
    pub const PCI_EXPRESS: u64 = 2;
    pub const XGMI: u64 = 11;
    pub const ENABLED: u64 = 1;
    pub const NON_COHERENT: u64 = 2;
    pub const NO_ATOMICS: u64 = 4 | 8;
    /// The cost of one hop between the host and a GPU.
    pub const WEIGHT: u64 = 20;
    pub const XGMI_WEIGHT: u64 = 15;
}

mod capability {
    /// Four watch points, and doorbells of type 2.
    pub const COMMON: u32 = 0x280 | 2 << 12;
    pub const MEMORY_ECC: u32 = 1 << 20;
    pub const SRAM_ECC: u32 = 1 << 26;
    pub const SVM: u32 = 1 << 27;
    pub const REPORTS_EXCEPTIONS: u32 = 1 << 29;
}

/// A data cache of a compute unit.
const GPU_DATA_CACHE: u64 = 9;

type Properties = Vec<(&'static str, u64)>;

/// A node, before its parts are counted and written out.
struct Node {
    gpu_id: u32,
    name: String,
    properties: Properties,
    memory: Properties,
    caches: Vec<Properties>,
    io_links: Vec<Properties>,
    p2p_links: Vec<Properties>,
}

impl Device {
    /// Every file of the topology, by its path.
    pub fn topology(&self) -> &BTreeMap<String, String> {
        self.topology.get_or_init(|| {
            let system = [("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)];
            let mut files = BTreeMap::from([
                ("generation_id".into(), "1\n".into()),
                ("system_properties".into(), text(&system)),
            ]);
            let nodes =
                std::iter::once(self.cpu_node()).chain(self.gpus().map(|gpu| self.gpu_node(gpu)));
            nodes.enumerate().for_each(|(number, node)| node.write(number, &mut files));
            files
        })
    }

    fn cpu_node(&self) -> Node {
        let reachable = self.gpus().filter(|gpu| !gpu.has(Profile::SMALL_BAR));
        // Linux gives every node a GPU's first properties, and its last.
        let names = self.gpus().take(1).flat_map(gpu_properties).map(|(name, _)| name);
        let names = names
            .take_while(|&name| name != "max_engine_clk_fcompute")
            .chain(["max_engine_clk_ccompute"]);
        let value = |name| if name == "cpu_cores_count" { host::processor_count() } else { 0 };
        Node {
            gpu_id: 0,
            name: String::new(),
            properties: names.map(|name| (name, value(name))).collect(),
            memory: memory_bank(heap::SYSTEM, host::memory_size(), 64),
            caches: Vec::new(),
            io_links: reachable
                .map(|gpu| pcie_link(gpu, CPU_NODE, gpu.node(), link::WEIGHT, link::NON_COHERENT))
                .collect(),
            p2p_links: Vec::new(),
        }
    }

    fn gpu_node(&self, gpu: &Gpu) -> Node {
        let has_peers = self.machine.has_peer_access();
        let peers = self.gpus().filter(|peer| has_peers && peer.index != gpu.index);
        let (joined, peers): (Vec<_>, Vec<_>) =
            peers.partition(|peer| self.machine.joins(gpu.index, peer.index));
        let to_host = pcie_link(gpu, gpu.node(), CPU_NODE, link::WEIGHT, 0);
        let heap = if gpu.has(Profile::SMALL_BAR) { heap::PRIVATE_VRAM } else { heap::PUBLIC_VRAM };
        Node {
            gpu_id: gpu.id(),
            name: gpu.name(),
            properties: gpu_properties(gpu),
            memory: memory_bank(heap, gpu.vram_size, gpu.model.bus_width),
            caches: vec![cache(gpu, 1, gpu.model.facts().l1_kib), cache(gpu, 2, gpu.model.l2_kib)],
            io_links: [to_host]
                .into_iter()
                .chain(joined.iter().map(|peer| xgmi_link(gpu, peer)))
                .collect(),
            p2p_links: peers
                .iter()
                .map(|peer| {
                    pcie_link(gpu, gpu.node(), peer.node(), 2 * link::WEIGHT, link::NON_COHERENT)
                })
                .collect(),
        }
    }
}

impl Node {
    fn write(mut self, number: usize, files: &mut BTreeMap<String, String>) {
        let mut add = |path: &str, text| files.insert(format!("nodes/{number}/{path}"), text);
        for (folder, count, parts) in [
            ("mem_banks", "mem_banks_count", &[self.memory][..]),
            ("caches", "caches_count", &self.caches),
            ("io_links", "io_links_count", &self.io_links),
            ("p2p_links", "p2p_links_count", &self.p2p_links),
        ] {
            self.properties.push((count, parts.len() as u64));
            for (index, part) in parts.iter().enumerate() {
                add(&format!("{folder}/{index}/properties"), text(part));
            }
        }
        add("gpu_id", format!("{}\n", self.gpu_id));
        add("name", format!("{}\n", self.name));
        add("properties", text(&self.properties));
    }
}

fn text(properties: &[(&str, u64)]) -> String {
    properties.iter().map(|(name, value)| format!("{name} {value}\n")).collect()
}

/// A PCI bus of its own, device 0, function 0.
pub fn location_id(gpu: &Gpu) -> u32 {
    (0x10 + gpu.index as u32) << 8
}

pub fn unique_id(gpu: &Gpu) -> u32 {
    0x5748_0000 + gpu.node() as u32
}

fn first_simd_id(gpu: &Gpu) -> u32 {
    0x8000_1000 + 0x1000 * gpu.index as u32
}

fn gpu_properties(gpu: &Gpu) -> Properties {
    let (model, facts) = (&gpu.model, gpu.model.facts());
    let (major, minor, stepping) = model.target.version();
    let arrays = model.shader_engines * facts.arrays_per_engine;
    let mut properties = vec![
        ("cpu_cores_count", 0),
        ("simd_count", model.compute_units * facts.simds_per_cu),
        ("cpu_core_id_base", 0),
        ("simd_id_base", first_simd_id(gpu)),
        ("max_waves_per_simd", facts.waves_per_simd),
        ("lds_size_in_kb", facts.lds_size >> 10),
        ("gds_size_in_kb", 0),
        ("num_gws", GWS_COUNT),
        ("wave_front_size", facts.wave_size),
        ("array_count", arrays),
        ("simd_arrays_per_engine", facts.arrays_per_engine),
        ("cu_per_simd_array", model.compute_units.div_ceil(arrays)),
        ("simd_per_cu", facts.simds_per_cu),
        ("max_slots_scratch_cu", facts.scratch.slots_per_cu),
        (
            "gfx_target_version",
            u32::from(major) * 10_000 + u32::from(minor) * 100 + u32::from(stepping),
        ),
        ("vendor_id", AMD_VENDOR_ID as u32),
        ("device_id", model.device_id),
        ("location_id", location_id(gpu)),
        ("domain", 0),
        ("drm_render_minor", gpu.render_minor()),
        ("hive_id", if gpu.machine.joins(gpu.index, gpu.index) { HIVE_ID } else { 0 }),
        ("num_sdma_engines", model.sdma_engines()),
        ("num_sdma_xgmi_engines", facts.xgmi_engines),
        ("num_sdma_queues_per_engine", facts.sdma_queues_per_engine),
        ("num_cp_queues", if model.family() < Family::Rdna2 { 24 } else { 8 }),
        ("max_engine_clk_fcompute", model.engine_mhz),
        ("local_mem_size", 0),
        ("fw_version", facts.firmware_version),
        ("capability", capabilities(gpu)),
        ("debug_prop", 0),
        ("sdma_fw_version", facts.sdma_firmware_version),
        ("unique_id", unique_id(gpu)),
        ("num_xcc", model.xccs),
        ("max_engine_clk_ccompute", 0),
    ];
    if gpu.linux() == Linux::Recent {
        let sizes = gpu.save_area();
        properties.extend([("cwsr_size", sizes.context), ("ctl_stack_size", sizes.control_stack)]);
    }
    properties.into_iter().map(|(name, value)| (name, value.into())).collect()
}

fn capabilities(gpu: &Gpu) -> u32 {
    let (model, has_ecc) = (&gpu.model, gpu.model.facts().has_ecc);
    // The firmware of a Ryzen 6000's GPU has never learnt to.
    let reports = gpu.linux() >= Linux::V6_8 && model.target.version() != (10, 3, 5);
    let bits = [
        (capability::COMMON, true),
        (capability::MEMORY_ECC, has_ecc),
        (capability::SRAM_ECC, model.sramecc.unwrap_or(has_ecc)),
        (capability::SVM, !gpu.has(Profile::NO_SVM)),
        (capability::REPORTS_EXCEPTIONS, reports),
    ];
    bits.into_iter().filter_map(|(bit, is_set)| is_set.then_some(bit)).sum()
}

fn memory_bank(heap: u64, size: u64, bus_width: u32) -> Properties {
    vec![
        ("heap_type", heap),
        ("size_in_bytes", size),
        ("flags", 0),
        ("width", bus_width.into()),
        ("mem_clk_max", 1250),
    ]
}

/// One cache of each level stands for all of that level.
fn cache(gpu: &Gpu, level: u64, kib: u32) -> Properties {
    vec![
        ("processor_id_low", first_simd_id(gpu).into()),
        ("level", level),
        ("size", kib.into()),
        ("cache_line_size", gpu.model.facts().cache_line.into()),
        ("cache_lines_per_tag", 0),
        ("association", 0),
        ("latency", 0),
        ("type", GPU_DATA_CACHE),
        ("sibling_map", 1),
    ]
}

fn pcie_link(gpu: &Gpu, from: usize, to: usize, weight: u64, flags: u64) -> Properties {
    let atomics = if gpu.has(Profile::NO_ATOMICS) { link::NO_ATOMICS } else { 0 };
    link(link::PCI_EXPRESS, [from, to], weight, [312, 32_000], flags | atomics)
}

/// Of eight MI300Xs, Linux names one engine for each peer. Otherwise any for XGMI will do.
fn xgmi_link(gpu: &Gpu, peer: &Gpu) -> Properties {
    let mut properties =
        link(link::XGMI, [gpu.node(), peer.node()], link::XGMI_WEIGHT, [50_000; 2], 0);
    let (first, count) = (gpu.model.sdma_engines(), gpu.model.facts().xgmi_engines);
    let engines = match gpu.machine.settings.gpus.len() {
        _ if count == 0 => (1 << first) - 1,
        8 if count >= 14 => 1 << first << (2 * ((7 + gpu.index - peer.index) % 8)),
        _ => ((1 << count) - 1) << first,
    };
    properties.extend(
        (gpu.linux() >= Linux::V6_12).then_some(("recommended_sdma_engine_id_mask", engines)),
    );
    properties
}

fn link(
    kind: u64,
    [from, to]: [usize; 2],
    weight: u64,
    bandwidth: [u64; 2],
    flags: u64,
) -> Properties {
    vec![
        ("type", kind),
        ("version_major", 0),
        ("version_minor", 0),
        ("node_from", from as u64),
        ("node_to", to as u64),
        ("weight", weight),
        ("min_latency", 0),
        ("max_latency", 0),
        ("min_bandwidth", bandwidth[0]),
        ("max_bandwidth", bandwidth[1]),
        ("recommended_transfer_size", 0),
        ("flags", link::ENABLED | flags),
    ]
}
