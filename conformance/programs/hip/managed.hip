// Managed memory and variables, fine-grained memory, and what a pointer is said to be.
// code: stateful.co kernels/stateful.hip -fgpu-allow-device-init

#include "module.h"

__managed__ int counters[3] = {10, 20, 30};

__global__ void add(int *values, int amount) { values[threadIdx.x] += amount; }
__global__ void count() { counters[threadIdx.x] += 1; }

static hipPointerAttribute_t attributes_of(const void *pointer) {
    return HIP_GET(hipPointerAttribute_t, hipPointerGetAttributes(&out, pointer));
}

CASE(host_and_device_take_turns) {
    Allocation<int> values = HIP_GET(int *, hipMallocManaged(&out, 64 * sizeof(int)));
    for (int i = 0; i < 64; i++) values[i] = i;
    for (int round = 0; round < 3; round++) {
        RUN_KERNEL(add<<<1, 64>>>(values, 100));
        for (int i = 0; i < 64; i++) values[i] *= 2;
    }
    for (int i = 0; i < 64; i++) CHECK_EQ(values[i], 8 * i + 1400);
    CHECK(attributes_of(values + 5).isManaged);
    CHECK_EQ(attributes_of(values + 5).devicePointer, values + 5);
}

CASE(a_managed_variable_is_one_object_everywhere) {
    CHECK_EQ(counters[1], 20);
    counters[2] = 300;
    count<<<1, 3>>>();
    add<<<1, 3>>>(counters, 1000);
    FINISH_LAUNCH();
    CHECK(counters[0] == 1011 && counters[1] == 1021 && counters[2] == 1301);
}

CASE(a_module_has_managed_variables_too) {
    Module module = LOAD_FILE("stateful.co");
    hipFunction_t add_to_tally = FUNCTION_OF(module, "add_to_tally");
    size_t size;
    auto tally = HIP_GET(hipDeviceptr_t, hipModuleGetGlobal(&out, &size, module, "tally"));
    CHECK(size == sizeof(int) && *(int *)tally == 5);
    HIP_OK(launch(add_to_tally, 1, 1, 7));
    FINISH_LAUNCH();
    CHECK_EQ(*(int *)tally, 12);
}

CASE(a_module_is_constructed_and_destroyed_once) {
    if (HIP_VERSION_MAJOR < 6) SKIP("HIP 5's compiler has no device constructors");
    DeviceArray<int> obituaries(1);
    int *pointer = obituaries;
    hipModule_t module = LOAD_FILE("stateful.co");
    size_t size;
    auto variable = HIP_GET(hipDeviceptr_t, hipModuleGetGlobal(&out, &size, module, "constructed"));
    CHECK_EQ(HIP_GET(int, hipMemcpyDtoH(&out, variable, size)), 1);
    HIP_OK(hipModuleGetGlobal(&variable, &size, module, "obituaries"));
    HIP_OK(hipMemcpyHtoD(variable, &pointer, size));
    HIP_OK(hipModuleUnload(module));
    CHECK_EQ(obituaries.read()[0], 1);
}

CASE(advice_is_kept_for_its_own_pages) {
    const size_t page = 4096;
    Allocation<char> start = HIP_GET(char *, hipMallocManaged(&out, 4 * page));
    auto ask = [&](hipMemRangeAttribute attribute, size_t first, size_t pages) {
        return HIP_GET(int, hipMemRangeGetAttribute(&out, sizeof out, attribute, start + first * page, pages * page));
    };
    HIP_OK(hipMemAdvise(start + page, 2 * page, hipMemAdviseSetReadMostly, 0));
    HIP_OK(hipMemAdvise(start, 2 * page, hipMemAdviseSetPreferredLocation, hipCpuDeviceId));
    HIP_OK(hipMemPrefetchAsync(start + 3 * page, page, 0, nullptr));
    HIP_OK(hipDeviceSynchronize());
    CHECK_EQ(ask(hipMemRangeAttributeReadMostly, 1, 2), 1);
    CHECK_EQ(ask(hipMemRangeAttributeReadMostly, 0, 2), 0);
    CHECK_EQ(ask(hipMemRangeAttributePreferredLocation, 1, 1), hipCpuDeviceId);
    CHECK_EQ(ask(hipMemRangeAttributePreferredLocation, 1, 2), hipInvalidDeviceId);
    CHECK_EQ(ask(hipMemRangeAttributeLastPrefetchLocation, 3, 1), 0);
    HIP_FAILS(hipMemAdvise(start, 5 * page, hipMemAdviseSetReadMostly, 0), hipErrorInvalidValue);
    HIP_FAILS(hipMemPrefetchAsync(start, page, 99, nullptr), hipErrorInvalidDevice);
}

CASE(fine_grained_device_memory_works) {
    int result[2];
    Allocation<int> values = HIP_GET(int *, hipExtMallocWithFlags((void **)&out, 8, hipDeviceMallocFinegrained));
    HIP_OK(hipMemsetD32(values, 40, 2));
    add<<<1, 2>>>(values, 2);
    HIP_OK(hipMemcpy(result, values, sizeof result, hipMemcpyDeviceToHost));
    CHECK(result[0] == 42 && result[1] == 42);
    CHECK_EQ(attributes_of(values).allocationFlags, hipDeviceMallocFinegrained);
}

CASE(single_attributes_use_the_releases_numbers) {
    DeviceArray<int> device(16);
    Pinned<int> pinned(16);
    auto type_of = [](int *pointer) {
        return HIP_GET(unsigned, hipPointerGetAttribute(&out, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer));
    };
    CHECK_EQ(type_of(device + 3), hipMemoryTypeDevice);
    CHECK_EQ(type_of(pinned + 3), hipMemoryTypeHost);
    int *start = HIP_GET(int *, hipPointerGetAttribute(&out, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, device + 3));
    CHECK_EQ(start, device.data());
}

CASE(an_unknown_pointer_is_an_error_only_in_hip_5) {
    int local;
    hipPointerAttribute_t attributes;
    HIP_FAILS(hipPointerGetAttributes(&attributes, &local), HIP_VERSION_MAJOR < 6 ? hipErrorInvalidValue : hipSuccess);
    HIP_FAILS(hipPointerGetAttributes(&attributes, nullptr), HIP_VERSION_MAJOR < 7 ? hipErrorInvalidValue : hipSuccess);
#if HIP_VERSION_MAJOR >= 6
    CHECK_EQ(attributes_of(&local).type, hipMemoryTypeUnregistered);
#endif
}

CASE(memory_can_be_registered_again) {
    std::vector<int> values(4096);
    HIP_OK(hipHostRegister(values.data(), 8, 0));
    HIP_OK(hipHostRegister(values.data(), 8, 0));
    HIP_OK(hipHostUnregister(values.data()));
    HIP_FAILS(hipHostUnregister(values.data()), hipErrorHostMemoryNotRegistered);
}
