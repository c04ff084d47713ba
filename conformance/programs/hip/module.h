// Loading and launching the device code that the runner builds beside a program.
#pragma once

#include "../hip_harness.h"

#define LOAD_FILE(name) HIP_GET(hipModule_t, hipModuleLoad(&out, name))
#define LOAD_IMAGE(bytes) HIP_GET(hipModule_t, hipModuleLoadData(&out, (bytes).data()))
#define FUNCTION_OF(module, name) HIP_GET(hipFunction_t, hipModuleGetFunction(&out, module, name))

using Module = Owned<hipModule_t, hipModuleUnload>;

// In the null stream.
template <class... Arguments> hipError_t launch(hipFunction_t function, dim3 grid, int threads, Arguments... values) {
    return hipModuleLaunchKernel(function, grid.x, grid.y, grid.z, threads, 1, 1, 0, 0, ARGUMENTS(values...), nullptr);
}

static inline std::string read_file(const char *name) {
    FILE *file = fopen(name, "rb");
    if (!file) FAIL("cannot open %s", name);
    return read_and_close(file);
}

// What the kernel of kernels/scale.hip makes of 7 with a factor of 3.
static inline int scale_seven(hipFunction_t function) {
    DeviceArray<int> values(std::vector<int>(100, 7));
    HIP_OK(launch(function, 2, 64, values.data(), char(3), 99L));
    std::vector<int> results = values.read();
    CHECK(results[0] == results[98] && results[99] == 7);
    return results[0];
}

static inline int scale_seven(hipModule_t module) { return scale_seven(FUNCTION_OF(module, "scale")); }
