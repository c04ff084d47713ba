// Two GPUs: their contexts, their visibility, and the ways between their memories.
// gpus: 2

#include "ordering.h"

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

__device__ int resident = 1;

__global__ void add(int *values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount * resident; }

static bool are_peers() { return HIP_GET(int, hipDeviceCanAccessPeer(&out, 0, 1)); }

static std::vector<int> counting(size_t count) {
    std::vector<int> values(count);
    for (size_t i = 0; i < count; i++) values[i] = i;
    return values;
}

static void check_copies_between_gpus() {
    for (size_t count : {256, 3 << 19}) {
        HIP_OK(hipSetDevice(1));
        DeviceArray<int> there(count);
        HIP_OK(hipSetDevice(0));
        DeviceArray<int> here(counting(count)), back(count);
        Stream stream;
        // Parts of the allocations, behind a kernel that has not finished.
        add<<<1, 256, 0, stream>>>(here, 1000);
        HIP_OK(hipMemcpyPeerAsync(there + 3, 1, here + 5, 0, (count - 8) * sizeof(int), stream));
        HIP_OK(hipStreamSynchronize(stream));
        HIP_OK(hipMemcpyPeer(back, 0, there, 1, count * sizeof(int)));
        std::vector<int> actual = back.read();
        for (size_t i = 0; i < count; i++)
            CHECK_EQ(actual[i], i < 3 || i >= count - 5 ? 0 : i + 2 + (i + 2 < 256 ? 1000 : 0));
    }
}

CASE(copies_need_no_permission) {
    if (gpu_count() < 2) SKIP("needs two GPUs");
    check_copies_between_gpus();
}

ISOLATED_CASE(copies_work_between_gpus_that_are_not_peers) {
    setenv("WAVEHOST_PROFILE", "no-peer", 1);
    if (gpu_count() < 2 || are_peers()) SKIP("needs two GPUs that cannot reach each other");
    HIP_FAILS(hipDeviceEnablePeerAccess(1, 0), hipErrorInvalidDevice);
    check_copies_between_gpus();
}

CASE(access_covers_old_and_new_allocations) {
    if (gpu_count() < 2 || !are_peers()) SKIP("needs two peers");
    HIP_OK(hipSetDevice(1));
    DeviceArray<int> earlier(64);
    HIP_OK(hipSetDevice(0));
    HIP_FAILS(hipDeviceDisablePeerAccess(1), hipErrorPeerAccessNotEnabled);
    HIP_OK(hipDeviceEnablePeerAccess(1, 0));
    HIP_FAILS(hipDeviceEnablePeerAccess(1, 0), hipErrorPeerAccessAlreadyEnabled);
    HIP_OK(hipSetDevice(1));
    DeviceArray<int> later(64);
    HIP_OK(hipSetDevice(0));
    add<<<1, 64>>>(earlier, 3);
    add<<<1, 64>>>(later, 4);
    FINISH_LAUNCH();
    CHECK(earlier.read() == std::vector<int>(64, 3) && later.read() == std::vector<int>(64, 4));
    HIP_OK(hipDeviceDisablePeerAccess(1));
}

ISOLATED_CASE(each_gpu_has_its_own_variables) {
    if (gpu_count() < 2) SKIP("needs two GPUs");
    const int five = 5;
    HIP_OK(hipMemcpyToSymbol(HIP_SYMBOL(resident), &five, sizeof five));
    for (int gpu : {0, 1}) {
        HIP_OK(hipSetDevice(gpu));
        DeviceArray<int> value(1);
        add<<<1, 1>>>(value, 2);
        CHECK_EQ(value.read()[0], gpu == 0 ? 10 : 2);
    }
}

CASE(an_event_orders_streams_of_different_gpus) {
    if (gpu_count() < 2) SKIP("needs two GPUs");
    Log log;
    HIP_OK(hipSetDevice(1));
    Stream there;
    Event done;
    log.append_held(1, there);
    HIP_OK(hipEventRecord(done, there));
    HIP_OK(hipSetDevice(0));
    HIP_OK(hipStreamWaitEvent(nullptr, done, 0));
    log.append(2, nullptr);
    CHECK_EQ(log.release_and_finish(), 12);
}

CASE(a_context_selects_its_gpu) {
    if (gpu_count() < 2) SKIP("needs two GPUs");
    hipCtx_t second = HIP_GET(hipCtx_t, hipDevicePrimaryCtxRetain(&out, 1)), found;
    HIP_OK(hipCtxPushCurrent(second));
    CHECK_EQ(HIP_GET(hipCtx_t, hipCtxGetCurrent(&out)), second);
    CHECK_EQ(HIP_GET(hipDevice_t, hipCtxGetDevice(&out)), 1);
    CHECK_EQ(HIP_GET(int, hipGetDevice(&out)), 1);
    CHECK_EQ(HIP_GET(hipCtx_t, hipCtxPopCurrent(&out)), second);
    HIP_FAILS(hipCtxPopCurrent(&found), hipErrorInvalidContext);
    HIP_OK(hipDevicePrimaryCtxRelease(1));
    HIP_OK(hipSetDevice(0));
}

ISOLATED_CASE(hips_visibility_list_overrides_cudas) {
    setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
    setenv("HIP_VISIBLE_DEVICES", "0,99,1", 1);
    CHECK_EQ(gpu_count(), 1);
    HIP_FAILS(hipSetDevice(1), hipErrorInvalidDevice);
}

ISOLATED_CASE(every_gpu_can_be_hidden) {
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
    int count = 7;
    void *memory;
    HIP_FAILS(hipGetDeviceCount(&count), hipErrorNoDevice);
    CHECK_EQ(count, 0);
    CHECK(hipMalloc(&memory, 4) != hipSuccess);
}
