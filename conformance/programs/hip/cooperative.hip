// Grids whose workgroups wait for each other, on one GPU and on two.
// gpus: 2

#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

#include "ordering.h"

namespace groups = cooperative_groups;

constexpr int BLOCK = 64, ROUNDS = 5;

// In each round every work-item takes the value of its counterpart in the next block, plus one.
template <class Group> __device__ void pass_round(Group group, int *values) {
    const unsigned rank = group.thread_rank(), next = (rank + BLOCK) % group.size();
    values[rank] = rank;
    for (int round = 0; round < ROUNDS; round++) {
        __threadfence_system();
        group.sync();
        const int taken = __hip_atomic_load(&values[next], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
        group.sync();
        values[rank] = taken + 1;
    }
}

__global__ void within_grid(int *values) { pass_round(groups::this_grid(), values); }
__global__ void across_grids(int *values) { pass_round(groups::this_multi_grid(), values); }

static void check_passed(const int *values, int count) {
    for (int rank = 0; rank < count; rank++) CHECK_EQ(values[rank], (rank + ROUNDS * BLOCK) % count + ROUNDS);
}

static hipError_t launch(int blocks, int *values, hipStream_t stream) {
    return hipLaunchCooperativeKernel((const void *)within_grid, blocks, BLOCK, ARGUMENTS(values), 0, stream);
}

CASE(a_grid_synchronises_in_its_streams_order) {
    if (!device_attribute(hipDeviceAttributeCooperativeLaunch)) SKIP("the GPU cannot");
    Stream stream = HIP_GET(hipStream_t, hipStreamCreate(&out));
    for (int blocks : {1, 7, device_attribute(hipDeviceAttributeMultiprocessorCount)}) {
        DeviceArray<int> values(blocks * BLOCK), copy(blocks * BLOCK);
        HIP_OK(hipMemsetAsync(values, 0xff, values.bytes(), stream));
        HIP_OK(launch(blocks, values, stream));
        HIP_OK(hipMemcpyAsync(copy, values, values.bytes(), hipMemcpyDeviceToDevice, stream));
        check_passed(copy.read().data(), blocks * BLOCK);
    }
}

CASE(a_grid_that_cannot_be_resident_is_refused) {
    if (!device_attribute(hipDeviceAttributeCooperativeLaunch)) SKIP("the GPU cannot");
    int each = HIP_GET(int, hipOccupancyMaxActiveBlocksPerMultiprocessor(&out, within_grid, BLOCK, 0));
    const int too_many = each * device_attribute(hipDeviceAttributeMultiprocessorCount) + 1;
    HIP_FAILS(launch(too_many, nullptr, nullptr), hipErrorCooperativeLaunchTooLarge);
}

CASE(grids_on_two_gpus_synchronise) {
    if (gpu_count() < 2 || !device_attribute(hipDeviceAttributeCooperativeMultiDeviceLaunch))
        SKIP("needs two GPUs that can");
    const int blocks = 3, count = 2 * blocks * BLOCK;
    Pinned<int> memory(count, hipHostMallocCoherent);
    int *values = memory;
    void *arguments[] = {&values};
    hipLaunchParams grids[2];
    for (int gpu : {1, 0}) {
        HIP_OK(hipSetDevice(gpu));
        grids[gpu] = {(void *)across_grids, blocks, BLOCK, arguments, 0, nullptr};
        HIP_OK(hipStreamCreate(&grids[gpu].stream));
    }
    HIP_OK(hipLaunchCooperativeKernelMultiDevice(grids, 2, 0));
    for (auto &grid : grids) {
        HIP_OK(hipStreamSynchronize(grid.stream));
        HIP_OK(hipStreamDestroy(grid.stream));
    }
    check_passed(values, count);
}
