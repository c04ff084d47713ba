//! The machine as KFD describes it in sysfs: nodes, their memory and the links between them.
//!
//! A property that an older kernel does not publish reads as zero.

use std::fmt;

use crate::{Errno, Error, Result};

/// Reads a file of the topology, as [`Driver::read_topology`](crate::Driver::read_topology) does.
pub type Files<'a> = &'a dyn Fn(&str) -> Result<String, Errno>;

/// Declares structures that are read from files of `name value` lines.
macro_rules! property_files {
    ($($(#[$meta:meta])* struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty),* $(,)?
    })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type),*
        }

        impl $name {
            pub fn parse(text: &str) -> Self {
                let mut parsed = Self::default();
                for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
                    $(if name == stringify!($field).trim_start_matches("r#") {
                        parsed.$field = value.trim().parse().unwrap_or_default();
                    })*
                }
                parsed
            }

            /// Each field under its name in sysfs.
            pub fn fields(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($field).trim_start_matches("r#"), self.$field.into())),*]
            }
        }
    )*};
}

property_files! {
    struct Properties {
        cpu_cores_count: u32,
        simd_count: u32,
        mem_banks_count: u32,
        caches_count: u32,
        io_links_count: u32,
        p2p_links_count: u32,
        cpu_core_id_base: u32,
        simd_id_base: u32,
        max_waves_per_simd: u32,
        lds_size_in_kb: u32,
        num_gws: u32,
        wave_front_size: u32,
        array_count: u32,
        simd_arrays_per_engine: u32,
        simd_per_cu: u32,
        max_slots_scratch_cu: u32,
        gfx_target_version: u32,
        device_id: u32,
        /// The PCI bus, device and function.
        location_id: u32,
        domain: u32,
        drm_render_minor: u32,
        /// GPUs that XGMI joins share a hive.
        hive_id: u64,
        num_sdma_engines: u32,
        num_sdma_xgmi_engines: u32,
        cwsr_size: u32,
        ctl_stack_size: u32,
        max_engine_clk_fcompute: u32,
        max_engine_clk_ccompute: u32,
        fw_version: u32,
        sdma_fw_version: u32,
        capability: u32,
        unique_id: u64,
        num_xcc: u32,
    }

    struct MemoryBank { heap_type: u32, size_in_bytes: u64, width: u32, mem_clk_max: u32 }

    struct Link {
        r#type: u32,
        node_to: u32,
        weight: u32,
        min_latency: u32,
        max_latency: u32,
        min_bandwidth: u32,
        max_bandwidth: u32,
        /// A bit for each copy engine that suits the link.
        recommended_sdma_engine_id_mask: u32,
        flags: u32,
    }

    struct Cache {
        level: u32,
        /// In KiB.
        size: u32,
        cache_line_size: u32,
        r#type: u32,
    }
}

/// The version of a GPU's instruction set: gfx90a is 9, 0, 10.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GfxVersion {
    pub major: u8,
    pub minor: u8,
    pub stepping: u8,
}

impl GfxVersion {
    pub fn parts(self) -> (u8, u8, u8) {
        (self.major, self.minor, self.stepping)
    }
}

impl fmt::Display for GfxVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gfx{}{:x}{:x}", self.major, self.minor, self.stepping)
    }
}

impl Properties {
    pub fn gfx_version(&self) -> GfxVersion {
        let part = |scale: u32| (self.gfx_target_version / scale % 100) as u8;
        GfxVersion { major: part(10_000), minor: part(100), stepping: part(1) }
    }

    /// Over all XCCs.
    pub fn compute_units(&self) -> u32 {
        self.simd_count.checked_div(self.simd_per_cu).unwrap_or(0)
    }

    /// Over all XCCs.
    pub fn shader_engines(&self) -> u32 {
        self.array_count.checked_div(self.simd_arrays_per_engine).unwrap_or(0).max(1)
    }

    /// The compute dies that make up the GPU.
    pub fn xccs(&self) -> u32 {
        self.num_xcc.max(1)
    }

    pub fn watch_points(&self) -> u32 {
        1 << (self.capability >> 8 & 0xf)
    }

    pub fn asic_revision(&self) -> u32 {
        self.capability >> 22 & 0xf
    }

    pub fn has_sram_ecc(&self) -> bool {
        self.capability & 1 << 26 != 0
    }

    /// Whether the kernel was built with shared virtual memory, and offers it on this GPU.
    pub fn has_svm(&self) -> bool {
        self.capability & 1 << 27 != 0
    }

    /// Whether the CPU reaches the GPU's memory coherently, as over XGMI.
    pub fn has_coherent_host_access(&self) -> bool {
        self.capability & 1 << 28 != 0
    }

    /// Whether the driver can send the GPU's queue exceptions to the runtime.
    pub fn has_exception_reporting(&self) -> bool {
        self.capability & 1 << 29 != 0
    }
}

impl MemoryBank {
    pub const SYSTEM: u32 = 0;
    /// VRAM that the CPU can map.
    pub const PUBLIC_VRAM: u32 = 1;
    /// VRAM behind a small BAR.
    pub const PRIVATE_VRAM: u32 = 2;
}

impl Link {
    pub const HYPERTRANSPORT: u32 = 1;
    pub const PCIE: u32 = 2;
    pub const QPI: u32 = 5;
    pub const INFINIBAND: u32 = 9;
    pub const XGMI: u32 = 11;

    const FLAGS_VALID: u32 = 1 << 0;
    const NOT_COHERENT: u32 = 1 << 1;
    const NO_32_BIT_ATOMICS: u32 = 1 << 2;
    const NO_64_BIT_ATOMICS: u32 = 1 << 3;
    const NO_PEER_DMA: u32 = 1 << 4;

    fn lacks(&self, flag: u32) -> bool {
        self.flags & Self::FLAGS_VALID != 0 && self.flags & flag != 0
    }

    pub fn is_coherent(&self) -> bool {
        !self.lacks(Self::NOT_COHERENT)
    }

    pub fn has_32_bit_atomics(&self) -> bool {
        !self.lacks(Self::NO_32_BIT_ATOMICS)
    }

    pub fn has_64_bit_atomics(&self) -> bool {
        !self.lacks(Self::NO_64_BIT_ATOMICS)
    }

    pub fn carries_data(&self) -> bool {
        !self.lacks(Self::NO_PEER_DMA)
    }
}

impl Cache {
    pub fn holds_data(&self) -> bool {
        const INSTRUCTION: u32 = 1 << 1;
        self.r#type & INSTRUCTION == 0
    }
}

/// A NUMA node of the host, or a GPU, or a partition of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub id: u32,
    /// How ioctls name the GPU. Zero for a CPU.
    pub gpu_id: u32,
    pub properties: Properties,
    pub memory: Vec<MemoryBank>,
}

impl Node {
    /// Every node that the process may see. Links and caches are many files, and are read apart.
    pub fn read_all(files: Files<'_>) -> Result<Vec<Self>> {
        loop {
            // The generation changes when a GPU is added, removed or partitioned.
            let generation = files("generation_id");
            let mut nodes = Vec::new();
            for id in 0.. {
                match Self::read(files, id) {
                    Ok(node) => nodes.push(node),
                    Err(error) => match error.errno() {
                        Some(Errno(libc::ENOENT)) if id > 0 => break,
                        // The process's control group hides this GPU.
                        Some(Errno(libc::EPERM)) => {}
                        _ => return Err(error),
                    },
                }
            }
            if files("generation_id") == generation {
                return Ok(nodes);
            }
        }
    }

    pub fn read(files: Files<'_>, id: u32) -> Result<Self> {
        let path = format!("nodes/{id}/properties");
        let text = files(&path).map_err(|errno| Error::Topology { path, errno })?;
        let properties = Properties::parse(&text);
        let gpu_id = files(&format!("nodes/{id}/gpu_id")).unwrap_or_default();
        let memory = entries(files, id, "mem_banks", properties.mem_banks_count, MemoryBank::parse);
        Ok(Self { id, gpu_id: gpu_id.trim().parse().unwrap_or(0), properties, memory })
    }

    pub fn is_gpu(&self) -> bool {
        self.properties.simd_count > 0
    }

    /// The node's CPUs, if it has any. Before Linux 6.6, a Raven's GPU may be in the same node.
    pub fn cpus(&self) -> Option<Self> {
        let Properties { cpu_cores_count, cpu_core_id_base, max_engine_clk_ccompute, .. } =
            self.properties;
        let properties = Properties {
            cpu_cores_count,
            cpu_core_id_base,
            max_engine_clk_ccompute,
            ..Default::default()
        };
        match self.is_gpu() {
            true => (cpu_cores_count > 0).then(|| Self { gpu_id: 0, properties, ..self.clone() }),
            false => Some(self.clone()),
        }
    }

    /// The node's direct links, then those that pass through other nodes.
    pub fn links(&self, files: Files<'_>) -> Vec<Link> {
        let Properties { io_links_count, p2p_links_count, .. } = self.properties;
        let mut links = entries(files, self.id, "io_links", io_links_count, Link::parse);
        links.extend(entries(files, self.id, "p2p_links", p2p_links_count, Link::parse));
        links
    }

    pub fn caches(&self, files: Files<'_>) -> Vec<Cache> {
        entries(files, self.id, "caches", self.properties.caches_count, Cache::parse)
    }

    pub fn name(&self, files: Files<'_>) -> String {
        files(&format!("nodes/{}/name", self.id)).unwrap_or_default().trim().to_owned()
    }
}

/// Those of a node's numbered entries that can be read; a link to a hidden GPU cannot.
fn entries<T>(files: Files<'_>, node: u32, kind: &str, count: u32, parse: fn(&str) -> T) -> Vec<T> {
    let read = |index| files(&format!("nodes/{node}/{kind}/{index}/properties")).ok();
    (0..count).filter_map(read).map(|text| parse(&text)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_may_hold_both_cpus_and_a_gpu() {
        let node = |text| Node {
            id: 0,
            gpu_id: 9,
            properties: Properties::parse(text),
            memory: Vec::new(),
        };
        let cpus = node("cpu_cores_count 8\nsimd_count 44").cpus().unwrap();
        assert_eq!((cpus.is_gpu(), cpus.gpu_id, cpus.properties.cpu_cores_count), (false, 0, 8));
        assert_eq!(node("cpu_cores_count 0\nsimd_count 44").cpus(), None);
    }
}
