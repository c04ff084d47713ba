// Devices, their properties and limits, and the thread's last error.

#include "threads.h"

CASE(selection) {
    const int count = gpu_count();
    CHECK(count >= 1);
    HIP_OK(hipSetDevice(0));
    HIP_FAILS(hipSetDevice(count), hipErrorInvalidDevice);
    HIP_FAILS(hipSetDevice(-1), hipErrorInvalidDevice);
    CHECK_EQ(HIP_GET(int, hipGetDevice(&out)), 0);
    HIP_FAILS(hipGetDeviceCount(nullptr), hipErrorInvalidValue);
}

CASE(properties_describe_an_amd_gpu) {
    hipDeviceProp_t gpu = device_properties();
    CHECK(strncmp(gpu.gcnArchName, "gfx", 3) == 0);
    CHECK_EQ(gpu.warpSize, gpu.major >= 10 ? 32 : 64);
    CHECK_EQ(gpu.maxThreadsPerBlock, 1024);
    CHECK_EQ(gpu.maxThreadsDim[2], 1024);
    CHECK_EQ(gpu.maxGridSize[0], INT32_MAX);
    CHECK(gpu.sharedMemPerBlock >= 64 * 1024);
    CHECK(gpu.multiProcessorCount > 0 && gpu.clockRate > 0 && gpu.totalGlobalMem > 0);
    CHECK(gpu.canMapHostMemory && gpu.concurrentKernels && gpu.arch.hasDoubles);
    HIP_FAILS(hipGetDeviceProperties(&gpu, 1000), hipErrorInvalidDevice);
    HIP_FAILS(hipGetDeviceProperties(nullptr, 0), hipErrorInvalidValue);
}

// A wrong structure layout or enum numbering for this HIP version shows here.
CASE(attributes_agree_with_properties) {
    hipDeviceProp_t gpu = device_properties();
    CHECK_EQ(device_attribute(hipDeviceAttributeWarpSize), gpu.warpSize);
    CHECK_EQ(device_attribute(hipDeviceAttributeMaxThreadsPerBlock), gpu.maxThreadsPerBlock);
    CHECK_EQ(device_attribute(hipDeviceAttributeMaxBlockDimY), gpu.maxThreadsDim[1]);
    CHECK_EQ(device_attribute(hipDeviceAttributeMaxGridDimZ), gpu.maxGridSize[2]);
    CHECK_EQ(device_attribute(hipDeviceAttributeMaxSharedMemoryPerBlock), gpu.sharedMemPerBlock);
    CHECK_EQ(device_attribute(hipDeviceAttributeMaxRegistersPerBlock), gpu.regsPerBlock);
    CHECK_EQ(device_attribute(hipDeviceAttributeMultiprocessorCount), gpu.multiProcessorCount);
    CHECK_EQ(device_attribute(hipDeviceAttributeMaxThreadsPerMultiProcessor), gpu.maxThreadsPerMultiProcessor);
    CHECK_EQ(device_attribute(hipDeviceAttributeClockRate), gpu.clockRate);
    CHECK_EQ(device_attribute(hipDeviceAttributeL2CacheSize), gpu.l2CacheSize);
    CHECK_EQ(device_attribute(hipDeviceAttributeComputeCapabilityMajor), gpu.major);
    CHECK_EQ(device_attribute(hipDeviceAttributePciBusId), gpu.pciBusID);
    CHECK_EQ(device_attribute(hipDeviceAttributeIntegrated), gpu.integrated);
    CHECK_EQ(device_attribute(hipDeviceAttributeCooperativeLaunch), gpu.cooperativeLaunch);
    CHECK_EQ(device_attribute(hipDeviceAttributeIsLargeBar), gpu.isLargeBar);
}

CASE(driver_style_queries) {
    hipDeviceProp_t gpu = device_properties();
    char text[256];
    int major, minor;
    HIP_OK(hipInit(0));
    auto device = HIP_GET(hipDevice_t, hipDeviceGet(&out, 0));
    HIP_OK(hipDeviceGetName(text, sizeof text, device));
    CHECK(strcmp(text, gpu.name) == 0);
    CHECK_EQ(HIP_GET(size_t, hipDeviceTotalMem(&out, device)), gpu.totalGlobalMem);
    HIP_OK(hipDeviceComputeCapability(&major, &minor, device));
    CHECK(major == gpu.major && minor == gpu.minor);
    HIP_OK(hipDeviceGetPCIBusId(text, sizeof text, 0));
    CHECK_EQ(HIP_GET(int, hipDeviceGetByPCIBusId(&out, text)), 0);
}

CASE(version_is_of_the_major_that_was_linked) {
    CHECK_EQ(HIP_GET(int, hipRuntimeGetVersion(&out)) / 10000000, HIP_VERSION_MAJOR);
}

CASE(heap_has_a_limit) { CHECK(HIP_GET(size_t, hipDeviceGetLimit(&out, hipLimitMallocHeapSize)) > 0); }

CASE(error_names) {
    CHECK(strcmp(hipGetErrorName(hipSuccess), "hipSuccess") == 0);
    CHECK(strcmp(hipGetErrorName(hipErrorOutOfMemory), "hipErrorOutOfMemory") == 0);
    CHECK(strcmp(hipGetErrorName(hipErrorNotReady), "hipErrorNotReady") == 0);
    CHECK(strcmp(hipGetErrorString(hipErrorInvalidValue), hipGetErrorString(hipSuccess)) != 0);
}

CASE(last_error_is_read_once) {
    CHECK_EQ(hipSetDevice(-1), hipErrorInvalidDevice);
    CHECK_EQ(hipPeekAtLastError(), hipErrorInvalidDevice);
    CHECK_EQ(hipGetLastError(), hipErrorInvalidDevice);
    CHECK_EQ(hipGetLastError(), hipSuccess);
}

CASE(success_clears_the_last_error_until_hip_7) {
    CHECK_EQ(hipSetDevice(-1), hipErrorInvalidDevice);
    HIP_OK(hipDeviceSynchronize());
    CHECK_EQ(hipGetLastError(), HIP_VERSION_MAJOR >= 7 ? hipErrorInvalidDevice : hipSuccess);
}

CASE(last_error_belongs_to_its_thread) {
    CHECK_EQ(hipSetDevice(-1), hipErrorInvalidDevice);
    in_another_thread([] { CHECK_EQ(hipGetLastError(), hipSuccess); });
    CHECK_EQ(hipGetLastError(), hipErrorInvalidDevice);
}

ISOLATED_CASE(reset_frees_memory) {
    void *pointer = HIP_GET(void *, hipMalloc(&out, 1 << 20));
    HIP_OK(hipDeviceReset());
    HIP_FAILS(hipFree(pointer), hipErrorInvalidValue);
    CHECK_EQ(DeviceArray<int>(std::vector<int>{7}).read()[0], 7);
}
