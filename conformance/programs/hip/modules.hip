// Code objects that a program loads itself.
// code: scale.bundle kernels/scale.hip
// code: scale.co kernels/scale.hip

#include <hip/hip_ext.h>

#include "module.h"

CASE(from_files_and_from_memory) {
    for (const char *name : {"scale.bundle", "scale.co"}) {
        std::string image = read_file(name);
        for (Module module : {LOAD_FILE(name), LOAD_IMAGE(image)}) CHECK_EQ(scale_seven(module), 121);
    }
}

CASE(each_load_has_its_own_variables) {
    Module first = LOAD_FILE("scale.co"), second = LOAD_FILE("scale.co");
    size_t size;
    auto bias = HIP_GET(hipDeviceptr_t, hipModuleGetGlobal(&out, &size, first, "bias"));
    CHECK_EQ(size, sizeof(int));
    HIP_OK(hipMemsetD32(bias, 500, 1));
    CHECK_EQ(scale_seven(first), 521);
    CHECK_EQ(scale_seven(second), 121);
}

// The extended launch counts work-items, and takes arguments that are already packed.
CASE(packed_arguments_and_timed_launch) {
    Module module = LOAD_FILE("scale.bundle");
    hipFunction_t function = FUNCTION_OF(module, "scale");
    auto start = HIP_GET(hipEvent_t, hipEventCreate(&out));
    auto stop = HIP_GET(hipEvent_t, hipEventCreate(&out));
    DeviceArray<int> values(std::vector<int>(256, 1));
    struct {
        int *values;
        char factor;
        long count;
    } packed = {values, 2, 256};
    size_t size = sizeof packed;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    HIP_OK(hipExtModuleLaunchKernel(function, 128, 1, 1, 64, 1, 1, 0, nullptr, nullptr, extra, start, stop));
    HIP_OK(hipEventSynchronize(stop));
    CHECK(HIP_GET(float, hipEventElapsedTime(&out, start, stop)) >= 0);
    std::vector<int> results = values.read();
    CHECK(results[127] == 102 && results[128] == 1);
}

CASE(missing_names) {
    Module module = LOAD_FILE("scale.co");
    hipModule_t other;
    hipFunction_t function;
    hipDeviceptr_t address;
    size_t size;
    HIP_FAILS(hipModuleGetFunction(&function, module, "absent"), hipErrorNotFound);
    HIP_FAILS(hipModuleGetGlobal(&address, &size, module, "absent"), hipErrorNotFound);
    HIP_FAILS(hipModuleLoad(&other, "absent.co"), hipErrorFileNotFound);
}
