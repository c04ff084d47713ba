//! Keeps `src/` in step with `include/`, and `include/` in step with AMD's headers.
//!
//! After editing a header, run `WAVEHOST_REGENERATE=1 cargo test -p wavehost-abi`.

#![expect(clippy::disallowed_methods, reason = "a test's process is its own")]

mod bindings;
mod probe;

use std::path::{Path, PathBuf};
use std::{env, fs};

/// One module of this crate and the headers that it comes from.
struct Api {
    /// Names both `src/<name>.rs` and `include/<name>/`.
    name: &'static str,
    /// What a program includes, relative to an include directory.
    headers: &'static [&'static str],
    /// Further headers that declare exports. Each is in our folder or in AMD's, but not in both.
    further: &'static [&'static str],
    /// Macros that AMD's headers need defined.
    defines: &'static [&'static str],
    /// Prefixes of the names that the oldest supported toolchain, ROCm 6.4, does not declare.
    not_in_amd: &'static [&'static str],
}

const APIS: &[Api] = &[
    Api {
        name: "hsa",
        headers: &["hsa/hsa_ext_amd.h", "hsa/hsa_ven_amd_loader.h", "hsa/amd_hsa_signal.h"],
        further: &[],
        defines: &[],
        not_in_amd: &[
            "HSA_STATUS_ERROR_NOT_SUPPORTED",
            "HSA_AMD_MEMORY_POOL_UNCACHED_FLAG",
            "HSA_AMD_VMEM_ADDRESS_NO_REGISTER",
            "hsa_amd_vmem_address_reserve_flag",
            "HSA_EXT_POINTER_TYPE_HSA_VMEM",
            "HSA_AMD_AGENT_INFO_CLOCK_COUNTERS",
            "hsa_amd_clock_counters",
            "HSA_AMD_DMABUF_MAPPING_TYPE",
            "hsa_amd_pointer_info_s.registered",
            "HSA_AMD_INTERFACE_VERSION_MINOR",
            "HSA_STATUS_ERROR_XNACK_DISABLED",
            "HSA_AMD_SYSTEM_INFO_FABRIC",
            "HSA_AMD_AGENT_INFO_PM4_EMULATION",
            "HSA_AMD_AGENT_INFO_LUID",
            "HSA_AMD_AGENT_INFO_HAS_EXPERT",
            "HSA_AMD_AGENT_INFO_CLUSTER",
            "HSA_AMD_AGENT_INFO_MAX_DATA_PREFETCH",
            "HSA_AMD_AGENT_INFO_HOST_ALLOC",
            "HSA_EXT_AGENT_INFO_IMAGE_SUPPORT",
            "HSA_AMD_AGENT_PRELOAD",
            "HSA_QUEUE_INFO",
            "HSA_AMD_QUEUE_INFO_PR",
            "HSA_AMD_QUEUE_INFO_ENGINE_TYPE",
            "HSA_AMD_QUEUE_CREATE",
            "HSA_AMD_QUEUE_ENGINE",
            "HSA_AMD_PRIVATE_SEGMENT",
            "HSA_AMD_SIGNAL_CREATE",
            "HSA_AMD_MEMORY_COPY",
            "hsa_amd_compute_queue_params",
            "hsa_amd_queue_create_desc",
            "hsa_amd_signal_create_desc",
            "hsa_amd_memory_copy_op",
            "hsa_ext_image_descriptor_v2",
            // AMD has these in a header that only C++ can read.
            "hsa_amd_queue_intercept",
        ],
    },
    Api {
        name: "hip",
        headers: &["hip/hip_runtime_api.h"],
        further: &["hip/detail/unlisted.h", "hip/hiprtc.h", "hip/hip_deprecated.h"],
        defines: &["__HIP_PLATFORM_AMD__", "WAVEHOST_OWN_HIP_HEADER"],
        not_in_amd: &[
            "hip5",
            "hipDeviceProp_tR0000",
            "hipHostMallocUncached",
            "hipExtHostRegisterUncached",
            "hipEnable",
            "hipMemLocationTypeHost",
            "hipDeviceAttributeNumberOfXccs",
            "hipDeviceAttributeMaxAvailableVgprsPerThread",
            "hipDeviceAttributePciChipId",
            "hipDeviceAttributeHostNumaId",
            "hipExtLimitScratchMin",
            "hipExtLimitScratchMax",
            "hipExtLimitScratchCurrent",
            "hipLaunchAttribute_st",
            "hipLaunchConfig_st",
            "HIP_LAUNCH_CONFIG",
            "hipMemcpy3DPeerParms",
            "hipMemRangeHandleType",
            "hipDeviceAttributeDmaBufSupported",
            "hipDeviceAttributeGPUDirectRDMA",
            "hipDeviceAttributeHandleTypeFabric",
            "hipDeviceAttributeHostAllocDmaBuf",
            "hipDeviceAttributeExpertSchedMode",
            "hipDeviceAttributeMaxDynData",
            "hipExtMemcpyAttributes",
            "hipExtStreamWriteValue",
            "hipInitDeviceFlags",
            "hipLaunchAttributeSynchronizationPolicy",
            "hipLaunchAttributeClusterDimension",
            "hipMemAllocationTypeManaged",
            "hipMemcpy3DBatchOp",
            "hipMemcpy3DOperand",
            "hipMemcpyAttributes",
            "hipMemcpyFlag",
            "hipMemcpyOperandType",
            "hipMemcpySrcAccessOrder",
            "hipOffset3D",
            "hipStreamAttrValue",
            "hipSyncPolicy",
            // ROCm 6.4's declaration is that of another call.
            "hipDeviceGetTexture1DLinearMaxWidth",
        ],
    },
];

impl Api {
    fn includes(&self, folder: &Path) -> String {
        let further = self.further.iter().filter(|path| folder.join(path).exists());
        let headers = self.headers.iter().chain(further);
        let defines = self.defines.iter().map(|name| format!("#define {name} 1\n"));
        defines.chain(headers.map(|path| format!("#include <{path}>\n"))).collect()
    }

    fn module(&self) -> PathBuf {
        workspace().join(format!("support/abi/src/{}.rs", self.name))
    }

    fn committed(&self) -> syn::File {
        syn::parse_file(&fs::read_to_string(self.module()).unwrap()).unwrap()
    }

    fn amd_declares(&self, name: &str) -> bool {
        !self.not_in_amd.iter().any(|prefix| name.starts_with(prefix))
    }
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

fn our_headers() -> PathBuf {
    workspace().join("include")
}

fn amd_headers() -> PathBuf {
    let chosen = env::var_os("WAVEHOST_ROCM").map(PathBuf::from);
    let usual = [workspace().join("target/rocm"), "/opt/rocm".into(), "/usr".into()];
    (chosen.into_iter().chain(usual))
        .map(|root| root.join("include"))
        .find(|include| include.join("hsa/hsa.h").exists())
        .expect("AMD's headers are missing: set WAVEHOST_ROCM to a ROCm toolchain")
}

fn expect_file(path: &Path, fresh: &str) {
    if env::var_os("WAVEHOST_REGENERATE").is_some() {
        fs::write(path, fresh).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == fresh;
    assert!(is_current, "{path:?} is stale: rerun with WAVEHOST_REGENERATE=1");
}

#[test]
fn committed_bindings_are_what_bindgen_generates() {
    for api in APIS {
        expect_file(&api.module(), &bindings::generate(api, &our_headers()));
    }
}

#[test]
fn each_table_starts_with_the_toolchains() {
    let header = fs::read_to_string(amd_headers().join("hsa/hsa_api_trace.h")).unwrap();
    let structures =
        ["CoreApiTable", "AmdExtTable", "FinalizerExtTable", "ImageExtTable", "PcSamplingExtTable"];
    assert_eq!(structures.len(), wavehost_abi::tables::HSA.len());
    for (structure, (_, ours)) in structures.into_iter().zip(wavehost_abi::tables::HSA) {
        let (_, fields) = header.split_once(&format!("struct {structure} {{")).unwrap();
        let fields = fields.split_once("};").unwrap().0.split([' ', '*', '\n']);
        let amds = Vec::from_iter(fields.filter_map(|word| word.strip_suffix("_fn;")));
        assert!(!amds.is_empty() && ours.starts_with(&amds), "{structure} has {amds:#?}");
    }
}

#[test]
fn sizes_offsets_and_constants_equal_amds() {
    for api in APIS {
        let expressions = probe::expressions(api, &our_headers());
        let ours = probe::evaluate(api, &our_headers(), &expressions);
        let amds = probe::evaluate(api, &amd_headers(), &expressions);
        assert!(!ours.is_empty() && ours.len() == expressions.len());
        let differences: Vec<_> = (expressions.iter().zip(ours).zip(amds))
            .filter(|((_, ours), amds)| ours != amds)
            .map(|((expression, ours), amds)| format!("{expression} is {ours}, AMD's is {amds}"))
            .collect();
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }
}

#[test]
fn function_signatures_equal_amds() {
    // These have calls that are newer than the toolchain, or in no header of its that C can read.
    let beyond = ["hsa/detail/releases.h", "hip/detail/releases.h", "hip/detail/unlisted.h"];
    let beyond = beyond.map(|path| fs::read_to_string(our_headers().join(path)).unwrap()).concat();
    for api in APIS {
        let amds = syn::parse_file(&bindings::generate(api, &amd_headers())).unwrap();
        let amds = bindings::signatures(amds);
        let ours = bindings::signatures(api.committed());
        assert!(!ours.is_empty());
        let differences: Vec<_> = (ours.iter())
            .filter(|(name, _)| amds.contains_key(*name) || !beyond.contains(&format!("{name}(")))
            .filter(|(name, ours)| api.amd_declares(name) && amds.get(*name) != Some(ours))
            .map(|(name, ours)| format!("{name}\n  ours:  {ours}\n  AMD's: {:?}", amds.get(name)))
            .collect();
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }
}
