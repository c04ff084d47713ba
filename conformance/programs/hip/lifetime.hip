// The runtime and its process: exit, fork, idleness, other processes, and surviving a fault.

#include <assert.h>

#include "../child.h"
#include "../idle.h"
#include "ordering.h"

__global__ void insist(bool condition) { assert(condition); }
__global__ void say_goodbye() { printf("goodbye\n"); }

static void check_that_a_kernel_runs() {
    DeviceArray<int> value(1);
    store<<<1, 1>>>(value, 42);
    CHECK_EQ(value.read()[0], 42);
}

// Constructed before the kernels are registered, so destroyed after they are unregistered.
static struct Latecomer {
    void *memory = nullptr;
    hipStream_t stream = nullptr;

    ~Latecomer() {
        if (!memory) return;
        HIP_OK(hipMemsetAsync(memory, 0, 4, stream));
        HIP_OK(hipStreamDestroy(stream));
        HIP_OK(hipFree(memory));
    }
} latecomer;

ISOLATED_CASE(static_destructors_can_use_hip) {
    HIP_OK(hipMalloc(&latecomer.memory, 4));
    HIP_OK(hipStreamCreate(&latecomer.stream));
    check_that_a_kernel_runs();
}

ISOLATED_CASE(exit_waits_for_a_kernels_output) {
    CHECK(capture_stdout([] { in_child([] { say_goodbye<<<1, 1>>>(); }); }) == "goodbye\n");
}

ISOLATED_CASE(a_child_forked_before_first_use_works) {
    in_child(check_that_a_kernel_runs);
    check_that_a_kernel_runs();
}

ISOLATED_CASE(a_child_forked_later_gets_an_error_and_harms_nothing) {
    check_that_a_kernel_runs();
    in_child([] {
        void *memory;
        HIP_FAILS(hipMalloc(&memory, 4), hipErrorNotInitialized);
    });
    check_that_a_kernel_runs();
}

#if HIP_VERSION_MAJOR >= 6
constexpr auto CLOCK_RATE = hipDeviceAttributeWallClockRate;
#else
constexpr auto CLOCK_RATE = hipDeviceAttributeClockRate;
#endif

ISOLATED_CASE(a_child_forked_later_can_ask_about_devices) {
    const int count = gpu_count();
    const hipDeviceProp_t parents = device_properties();
    const int clock_rate = device_attribute(CLOCK_RATE);
    in_child([&] {
        CHECK_EQ(gpu_count(), count);
        HIP_OK(hipSetDevice(count - 1));
        CHECK_EQ(HIP_GET(int, hipGetDevice(&out)), count - 1);
        HIP_FAILS(hipSetDevice(count), hipErrorInvalidDevice);
        const hipDeviceProp_t own = device_properties();
        CHECK(strcmp(own.name, parents.name) == 0 && own.pciBusID == parents.pciBusID);
        CHECK_EQ(device_attribute(hipDeviceAttributeL2CacheSize), parents.l2CacheSize);
        CHECK_EQ(device_attribute(CLOCK_RATE), clock_rate);
        _exit(0);
    });
}

ISOLATED_CASE(a_child_forked_later_can_release_what_its_parent_keeps) {
    DeviceArray<int> value(std::vector<int>{7});
    Event event;
    in_child([&] {
        HIP_OK(hipDeviceSynchronize());
        HIP_OK(hipEventDestroy(event));
        HIP_OK(hipFree(value));
        _exit(0);
    });
    HIP_OK(hipEventRecord(event, nullptr));
    CHECK_EQ(value.read()[0], 7);
}

// Each child is interrupted at another point of its calls.
ISOLATED_CASE(a_signal_handler_can_exit) {
    for (int child = 1; child <= 8; child++)
        in_child([&] {
            DeviceArray<int> value(1);
            check_that_a_kernel_runs();
            signal(SIGALRM, [](int) { exit(0); });
            ualarm(1000 * child, 0);
            for (;;) {
                store<<<1, 1>>>(value, 1);
                if (child % 2) FINISH_LAUNCH();
            }
        });
}

ISOLATED_CASE(nothing_spins_while_idle) {
    Stream stream;
    HIP_OK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *) {}, nullptr, 0));
    check_that_a_kernel_runs();
    check_comes_to_rest(ASLEEP);

    // Once a kernel has printed, a thread of AMD's HIP looks for more every 16 ms. Each look ends in
    // an ioctl, which sets an emulated device polling.
    PRINTED_BY(say_goodbye<<<1, 1, 0, stream>>>());
    check_comes_to_rest(POLLING);
}

__global__ void poll_without_sleeping(int *gate) {
    __shared__ int is_open;
    is_open = 0;
    __syncthreads();
    if (threadIdx.x < 64) {
        while (!__hip_atomic_load(gate, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) {}
        __hip_atomic_store(&is_open, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    }
    __builtin_amdgcn_wave_barrier();
    while (!__hip_atomic_load(&is_open, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP)) {}
}

ISOLATED_CASE(nothing_spins_while_a_kernel_polls) {
#ifndef __OPTIMIZE__
    SKIP("a loop that spills registers cannot be told from one that works");
#endif
    Pinned<int> gate(1, hipHostMallocCoherent);
    poll_without_sleeping<<<8, 128>>>(gate);
    check_comes_to_rest(POLLING);
    __atomic_store_n(&gate[0], 1, __ATOMIC_RELEASE);
    FINISH_LAUNCH();
}

template <unsigned step> __global__ void recur(unsigned *value) {
    for (int n = 0; n < 100000; n++) *value = *value * *value + step;
}

// It runs for long enough to be compiled.
template <unsigned step> static void check_a_hot_kernel() {
    DeviceArray<unsigned> value(std::vector<unsigned>{1});
    recur<step><<<1, 1>>>(value);
    unsigned expected = 1;
    for (int n = 0; n < 100000; n++) expected = expected * expected + step;
    CHECK_EQ(value.read()[0], expected);
}

ISOLATED_CASE(a_file_that_takes_over_a_descriptor_is_left_alone) {
    check_a_hot_kernel<1>();
    int taken = -1;
    for (int descriptor = 3; descriptor < 256; descriptor++) {
        char target[64] = {};
        const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
        if (readlink(link.c_str(), target, sizeof target - 1) > 0 && contains(target, "wavehost-code")) taken = descriptor;
    }
    if (taken < 0) SKIP("nothing has been compiled for the host");
    CHECK_EQ(dup2(fileno(tmpfile()), taken), taken);
    check_a_hot_kernel<3>();
    CHECK_EQ(lseek(taken, 0, SEEK_END), 0);
}

static void check_that_the_error_sticks(hipError_t error) {
    void *memory;
    HIP_FAILS(hipDeviceSynchronize(), error);
    HIP_FAILS(hipMalloc(&memory, 4), error);
    store<<<1, 1>>>(nullptr, 0);
    CHECK_EQ(hipGetLastError(), error);
}

ISOLATED_CASE(a_wild_store_can_be_a_sticky_error) {
    setenv("WAVEHOST_ON_FAULT", "error", 1);
    store<<<1, 1>>>((int *)0x123450000, 1);
    check_that_the_error_sticks(hipErrorIllegalAddress);
}

ISOLATED_CASE(a_failed_assertion_can_be_a_sticky_error) {
    setenv("WAVEHOST_ON_FAULT", "error", 1);
    Stream stream;
    insist<<<1, 1, 0, stream>>>(false);
    HIP_OK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *) {}, nullptr, 0));
    check_that_the_error_sticks(hipErrorLaunchFailure);
    HIP_FAILS(hipStreamDestroy(stream), hipErrorLaunchFailure);
    exit(0);
}

ISOLATED_CASE(another_process_can_wait_for_an_event) {
    hipIpcEventHandle_t ticket;
    if (fork_child()) {
        RECEIVE(ticket);
        auto event = HIP_GET(hipEvent_t, hipIpcOpenEventHandle(&out, ticket));
        HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
        meet();
        HIP_OK(hipEventSynchronize(event));
        HIP_OK(hipEventQuery(event));
        exit(0);
    }
    Log log;
    Event event(hipEventInterprocess | hipEventDisableTiming);
    HIP_OK(hipIpcGetEventHandle(&ticket, event));
    log.append_held(1, nullptr);
    HIP_OK(hipEventRecord(event, nullptr));
    SEND(ticket);
    meet();
    CHECK_EQ(log.release_and_finish(), 1);
    check_child_succeeds();
}
