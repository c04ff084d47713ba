// One small use of each path that differs between GPU families: SDMA, scratch, LDS, caches,
// timestamps, interrupts, traps and faults. On AMD's runtime, this is the referee of each virtual family.
#include "ordering.h"

namespace {

__global__ void increment(int *values) { values[blockIdx.x * blockDim.x + threadIdx.x]++; }

template <int words> __global__ void use_scratch(int *results, int pick) {
    constexpr int stride = words / 16;
    volatile int spilled[words];
    for (int i = 0; i < words; i += stride) spilled[i] = i + threadIdx.x;
    results[blockIdx.x * blockDim.x + threadIdx.x] = spilled[pick * stride];
}

__global__ void reverse_in_lds(int *values, int count) {
    extern __shared__ int kept[];
    for (int i = threadIdx.x; i < count; i += blockDim.x) kept[i] = i;
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = kept[count - 1 - i];
}

__global__ void greet() { printf("lane %d\n", int(threadIdx.x)); }

__global__ void trap() { __builtin_trap(); }

template <int words> void check_scratch() {
    DeviceArray<int> results(4 * 64);
    RUN_KERNEL(use_scratch<words><<<4, 64>>>(results, 3));
    std::vector<int> values = results.read();
    for (size_t i = 0; i < values.size(); i++) CHECK_EQ(values[i], int(3 * words / 16 + i % 64));
}

}  // namespace

CASE(copies_beyond_one_sdma_packet) {
    std::vector<int> values(2 << 20);
    for (size_t i = 0; i < values.size(); i++) values[i] = int(i);
    DeviceArray<int> first(values), second(values.size());
    HIP_OK(hipMemcpy(second, first, first.bytes(), hipMemcpyDeviceToDevice));
    CHECK(second.read() == values);

    Pinned<int> rows(50 * 100);
    HIP_OK(hipMemcpy2D(rows, 400, first.data() + 1, 800, 100, 50, hipMemcpyDeviceToHost));
    CHECK_EQ(rows[49 * 100 + 24], 49 * 200 + 25);
}

CASE(cached_memory_changes_hands) {
    Pinned<int> shared(1, hipHostMallocNonCoherent);
    for (int round = 0; round < 3; round++) {
        *shared = 7 * round;
        RUN_KERNEL(increment<<<1, 1>>>(shared));
        CHECK_EQ(*shared, 7 * round + 1);
    }
}

CASE(scratch_grows_and_is_lent_for_one_dispatch) {
    check_scratch<32>();
    check_scratch<256>();
    check_scratch<8192>();
    check_scratch<8192>();
    check_scratch<32>();
}

CASE(a_workgroup_can_have_all_of_the_lds) {
    std::string name = device_properties().gcnArchName;
    const int size = (contains(name, "gfx125") ? 320 : contains(name, "gfx950") ? 160 : 64) << 10, count = size / 4;
    CHECK_EQ(device_attribute(hipDeviceAttributeMaxSharedMemoryPerBlock), size);
    CHECK_EQ(device_properties().sharedMemPerBlock, size_t(size));
    DeviceArray<int> results(count);
    RUN_KERNEL(reverse_in_lds<<<1, 256, size>>>(results, count));
    std::vector<int> values = results.read();
    for (int i = 0; i < count; i++) CHECK_EQ(values[i], count - 1 - i);
}

CASE(ticks_become_milliseconds) {
    Event start = HIP_GET(hipEvent_t, hipEventCreate(&out));
    Event end = HIP_GET(hipEvent_t, hipEventCreate(&out));
    timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    HIP_OK(hipEventRecord(start));
    HIP_OK(hipEventSynchronize(start));
    usleep(50000);
    HIP_OK(hipEventRecord(end));
    HIP_OK(hipEventSynchronize(end));
    clock_gettime(CLOCK_MONOTONIC, &after);
    float elapsed = HIP_GET(float, hipEventElapsedTime(&out, start, end));
    double most = (after.tv_sec - before.tv_sec) * 1e3 + (after.tv_nsec - before.tv_nsec) / 1e6;
    // The clocks are paired by sampling, which a busy host makes rough.
    CHECK(elapsed > 25 && elapsed < 2 * most);
}

CASE(a_wave_interrupts_the_host) {
    if (!device_attribute(hipDeviceAttributeHostNativeAtomicSupported)) SKIP("the link has no atomics");
    CHECK(PRINTED_BY(greet<<<1, 1>>>()) == "lane 0\n");
}

FATAL_CASE(a_trap_ends_the_process, SIGABRT, "HSA_STATUS_ERROR_EXCEPTION") { RUN_KERNEL(trap<<<1, 1>>>()); }

FATAL_CASE(a_page_fault_ends_the_process, SIGABRT, "Memory access fault") {
    RUN_KERNEL(increment<<<1, 1>>>(reinterpret_cast<int *>(0x1000)));
}
