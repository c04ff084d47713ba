// Which code each GPU takes: its own, then its family's generic code, then an RDNA 2 sibling's.
// hip: 6
// code: all.bundle kernels/origin.hip -mcode-object-version=6 --offload-arch=gfx10-3-generic --offload-arch=gfx1030 --offload-arch=gfx1031
// code: generic.bundle kernels/origin.hip -mcode-object-version=6 --offload-arch=gfx1030 --offload-arch=gfx10-3-generic
// code: siblings.bundle kernels/origin.hip --offload-arch=gfx1030 --offload-arch=gfx1100

#include "module.h"

constexpr int GENERIC = -1;

// Asks for virtual GPUs, and says whether the first is what was asked for.
static bool use_gpus(const char *list) {
    setenv("WAVEHOST_GPUS", list, 1);
    const hipDeviceProp_t properties = device_properties();
    return strncmp(list, properties.gcnArchName, strlen(properties.gcnArchName)) == 0;
}

static int origin_of(const char *file) {
    DeviceArray<int> origin(1);
    Module module = LOAD_FILE(file);
    HIP_OK(launch(FUNCTION_OF(module, "origin"), 1, 1, origin.data()));
    return origin.read()[0];
}

ISOLATED_CASE(exact_code_comes_before_generic) {
    if (!use_gpus("gfx1031")) SKIP("needs a gfx1031");
    CHECK_EQ(origin_of("all.bundle"), 1031);
}

ISOLATED_CASE(generic_code_comes_before_a_siblings) {
    if (!use_gpus("gfx1031")) SKIP("needs a gfx1031");
    CHECK_EQ(origin_of("generic.bundle"), GENERIC);
}

ISOLATED_CASE(each_gpu_chooses_for_itself_and_a_sibling_is_announced) {
    if (!use_gpus("gfx1031,gfx1100,gfx1101")) SKIP("needs a gfx1031, a gfx1100 and a gfx1101");
    std::string log = capture(STDERR_FILENO, [] { CHECK_EQ(origin_of("siblings.bundle"), 1030); });
    CHECK(contains(log, "device 0 (gfx1031) runs a sibling's code, built for gfx1030"));
    HIP_OK(hipSetDevice(1));
    CHECK_EQ(origin_of("siblings.bundle"), 1100);

    // RDNA 3 chips differ in the faults that the compiler works around.
    HIP_OK(hipSetDevice(2));
    hipModule_t module;
    log = capture(STDERR_FILENO, [&] { HIP_FAILS(hipModuleLoad(&module, "siblings.bundle"), hipErrorNoBinaryForGpu); });
    CHECK(contains(log, "--offload-arch=gfx1101, or use device 0"));
}
