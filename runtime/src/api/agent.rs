//! Agents: the host's NUMA nodes and the GPUs, and how they are connected.

use std::fs;

use wavehost_kfd::topology::{Cache, Files, Link};

use crate::Agent;
use crate::chip::Chip;
use crate::memory::Source;

impl Agent {
    /// The path by which this agent reaches `other`'s memory.
    pub fn link_to(self, other: Self) -> Option<&'static Link> {
        let links =
            self.state().links.get_or_init(|| self.with_files(|files| self.node().links(files)));
        links.iter().find(|link| link.node_to == other.node().id && link.carries_data())
    }

    /// Itself, for a CPU.
    pub fn nearest_cpu(self) -> Self {
        let distance = |cpu: &Self| match self.link_to(*cpu) {
            _ if *cpu == self => 0,
            Some(link) => link.weight,
            None => u32::MAX,
        };
        let cpus = self.runtime.agents().filter(|agent| agent.gpu().is_none());
        cpus.min_by_key(distance).unwrap_or(self)
    }

    /// One data cache of each level, the nearest first.
    pub fn caches(self) -> &'static [Cache] {
        self.state().caches.get_or_init(|| {
            let mut caches = match self.gpu() {
                Some(_) => self.with_files(|files| self.node().caches(files)),
                None => cpu_caches(),
            };
            caches.retain(Cache::holds_data);
            caches.sort_by_key(|cache| cache.level);
            caches.dedup_by_key(|cache| cache.level);
            caches
        })
    }

    /// What the processor is sold as.
    pub fn product_name(self) -> &'static str {
        self.state().product_name.get_or_init(|| match self.gpu() {
            Some(gpu) => gpu_name(gpu.state.chip, self.with_files(|files| self.node().name(files))),
            None => cpu_name().unwrap_or_else(|| "CPU".to_owned()),
        })
    }

    /// Gives back the memory that is kept for reuse.
    pub(super) fn trim(self) {
        match self.gpu() {
            Some(gpu) => gpu.state.queues.trim(),
            None => self.state().pools.iter().for_each(Source::trim),
        }
    }

    fn with_files<T>(self, read: impl FnOnce(Files<'_>) -> T) -> T {
        read(&|path| self.runtime.kfd.driver().read_topology(path))
    }
}

/// Linux puts a lower-case code name in the topology, so the product is looked up in libdrm's list.
fn gpu_name(gpu: &Chip, in_topology: String) -> String {
    if in_topology.contains(char::is_uppercase) {
        return in_topology;
    }
    let listed = gpu.device_info().and_then(|info| {
        let list = fs::read_to_string("/usr/share/libdrm/amdgpu.ids").ok()?;
        let key = format!("{:04X},\t{:02X},\t", info.device_id, info.pci_rev);
        list.lines().find_map(|line| line.strip_prefix(&key)).map(str::to_owned)
    });
    listed.unwrap_or_else(|| format!("AMD GPU {} ({in_topology})", gpu.version()))
}

fn cpu_name() -> Option<String> {
    use std::io::{BufRead, BufReader};
    // The file is slow to produce in full on a large machine.
    let mut lines =
        BufReader::new(fs::File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let line = lines.find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

/// KFD does not list a CPU's caches.
fn cpu_caches() -> Vec<Cache> {
    let cache = |index| {
        let read = |name| {
            let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}");
            fs::read_to_string(path).ok()
        };
        let number = |name| read(name)?.trim_end_matches(['K', '\n']).parse().ok();
        let cache = Cache {
            level: number("level")?,
            size: number("size")?,
            cache_line_size: number("coherency_line_size")?,
            r#type: 0,
        };
        Some((read("type")?.trim() != "Instruction").then_some(cache))
    };
    (0..).map_while(cache).flatten().collect()
}
