// Code that needs a SPIR-V compiler fails when it is used, and says how to build it instead.

#include "../hip_harness.h"

static void check_advice(const std::string &message) {
    CHECK(contains(message, "SPIR-V"));
    CHECK(contains(message, "--offload-arch=gfx"));
}

CASE(a_bundle_of_spirv_alone) {
    const std::string id = "hip-spirv64-amd-amdhsa--amdgcnspirv", magic("\x03\x02\x23\x07", 4);
    const uint64_t offset = 4096, table[] = {1, offset, magic.size(), id.size()};
    std::string bundle = "__CLANG_OFFLOAD_BUNDLE__" + std::string((const char *)table, sizeof table) + id;
    bundle.resize(offset);
    bundle += magic;
    hipModule_t module;
    hipError_t result;
    check_advice(capture(STDERR_FILENO, [&] { result = hipModuleLoadData(&module, bundle.data()); }));
    HIP_FAILS(result, hipErrorNoBinaryForGpu);
}

__global__ void nothing() {}

// The runtime has read its settings before main, so the case starts the program again.
ISOLATED_CASE(forcing_spirv_rules_out_machine_code) {
    if (!getenv("HIP_FORCE_SPIRV_CODEOBJECT")) {
        setenv("HIP_FORCE_SPIRV_CODEOBJECT", "1", 1);
        harness_exec_case(harness_find("forcing_spirv_rules_out_machine_code"));
    }
    check_advice(capture(STDERR_FILENO, [] { nothing<<<1, 1>>>(); }));
    HIP_FAILS(hipGetLastError(), hipErrorNoBinaryForGpu);

    // The runtime's own kernels are not the program's.
    DeviceArray<char> bytes(3);
    HIP_OK(hipMemset(bytes, 9, 3));
    CHECK_EQ(bytes.read()[2], 9);
}
