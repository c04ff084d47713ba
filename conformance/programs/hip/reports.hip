// Mistakes that users have reported against other HIP runtimes.
// code: foreign.bundle kernels/scale.hip --offload-arch=gfx803

#include "module.h"
#include "ordering.h"

extern "C" void **__hipRegisterFatBinary(const void *wrapper);
extern "C" void __hipRegisterFunction(void **binary, const void *key, const char *name, const char *same_name, int,
                                      void *, void *, void *, void *, int *);

__global__ void count_threads(unsigned *count) { atomicAdd(count, 1); }
__global__ void print_padded() { printf("%10s %i\n%-4.2s|%i\n", "123", 1, "longer than a word", 2); }

// CHIP-SPV/chipStar#1158
CASE(an_error_survives_a_successful_call_from_hip_7_on) {
    CHECK_EQ(hipSetDevice(-1), hipErrorInvalidDevice);
    HIP_OK(hipDeviceSynchronize());
    CHECK_EQ(hipGetLastError(), HIP_VERSION_MAJOR >= 7 ? hipErrorInvalidDevice : hipSuccess);
    CHECK_EQ(hipGetLastError(), hipSuccess);
}

// ROCm/rocm-systems#2372
CASE(a_grid_that_wraps_at_32_bits_runs_nothing) {
    const unsigned blocks = (1 << 24) + 4;
    DeviceArray<unsigned> count(1);
    const dim3 shapes[][2] = {{{blocks}, {256}}, {{1, blocks}, {1, 256}}, {{1, 1, blocks}, {1, 1, 256}}};
    for (auto &shape : shapes) {
        count_threads<<<shape[0], shape[1]>>>(count);
        CHECK_EQ(hipGetLastError(), hipErrorInvalidConfiguration);
    }
    CHECK_EQ(count.read()[0], 0);
}

static size_t turns;
static void take_turn(void *turn) { CHECK_EQ(turns++, (size_t)turn); }

// ROCm/legacy-rocm-build#4751
CASE_WITH(LogAndStream, tens_of_thousands_of_host_functions_run_in_order) {
    const size_t count = 55000;
    log.append_held(1, stream);
    for (size_t i = 0; i < count; i++) {
        HIP_OK(launch_on_host<take_turn>(stream, (void *)i));
        if (i == 1000) log.release();
    }
    HIP_OK(hipStreamSynchronize(stream));
    CHECK_EQ(turns, count);
}

// ROCm/hip#1205
CASE(nothing_overtakes_a_callback) {
    static int may_return, has_returned, was_seen;
    Stream stream;
    Event event;
    auto first = [](hipStream_t, hipError_t, void *) {
        while (!__atomic_load_n(&may_return, __ATOMIC_ACQUIRE)) usleep(1000);
        has_returned = 1;
    };
    HIP_OK(hipStreamAddCallback(stream, first, nullptr, 0));
    HIP_OK(hipEventRecord(event, stream));
    HIP_OK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *) { was_seen = has_returned; }, nullptr, 0));
    usleep(30000);
    HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
    HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
    __atomic_store_n(&may_return, 1, __ATOMIC_RELEASE);
    HIP_OK(hipStreamSynchronize(stream));
    HIP_OK(hipEventQuery(event));
    CHECK(was_seen);
}

// Registers a second fat binary, as the constructor of an object built for another GPU would.
static const char foreign_kernel = 0;

static void register_foreign_binary() {
    static struct {
        unsigned magic, version;
        const void *image, *unused;
    } wrapper = {0x48495046, 1, (new std::string(read_file("foreign.bundle")))->data(), nullptr};
    void **binary = __hipRegisterFatBinary(&wrapper);
    __hipRegisterFunction(binary, &foreign_kernel, "scale", "scale", -1, nullptr, nullptr, nullptr, nullptr, nullptr);
}

static hipError_t launch_foreign_kernel() {
    return hipLaunchKernel(&foreign_kernel, 1, 1, ARGUMENTS(0L, 0L, 0L), 0, nullptr);
}

// ROCm/clr#4
ISOLATED_CASE(a_binary_for_another_gpu_fails_only_its_own_launch) {
    register_foreign_binary();
    CHECK(launch_foreign_kernel() != hipSuccess);
    DeviceArray<int> value(1);
    store<<<1, 1>>>(value, 42);
    CHECK_EQ(value.read()[0], 42);
}

// ROCm/legacy-rocm-build#1623
ISOLATED_CASE(missing_code_is_explained_once) {
    register_foreign_binary();
    const std::string target = device_properties().gcnArchName;
    const std::string message = capture(STDERR_FILENO, [] { CHECK(launch_foreign_kernel() != hipSuccess); });
    for (const std::string &part : {"`scale`" + std::string(), "gfx803" + std::string(),
                                    "--offload-arch=" + target.substr(0, target.find(':'))})
        if (!contains(message, part)) FAIL("\"%s\" lacks %s", message.c_str(), part.c_str());
    CHECK(capture(STDERR_FILENO, [] { CHECK(launch_foreign_kernel() != hipSuccess); }).empty());
}

// ROCm/legacy-rocm-build#5425
CASE(a_padded_string_loses_nothing_after_it) {
    char expected[64];
    snprintf(expected, sizeof expected, "%10s %i\n%-4.2s|%i\n", "123", 1, "longer than a word", 2);
    CHECK(PRINTED_BY(print_padded<<<1, 1>>>()) == expected);
}

// ROCm/rocm-systems#11642
ISOLATED_CASE(a_stream_ordered_allocation_that_fails_takes_nothing) {
    Stream stream;
    HIP_OK(hipMemsetAsync(DeviceArray<int>(1), 0, 1, stream));
    void *held = HIP_GET(void *, hipMalloc(&out, free_memory() / 3 * 2)), *refused;
    const size_t before = free_memory();
    HIP_FAILS(hipMallocAsync(&refused, before + before / 4, stream), hipErrorOutOfMemory);
    CHECK_EQ(free_memory(), before);
    int *smaller = HIP_GET(int *, hipMallocAsync((void **)&out, before / 4, stream));
    store<<<1, 1, 0, stream>>>(smaller, 42);
    CHECK_EQ(READ_INT(smaller), 42);
    HIP_OK(hipFreeAsync(smaller, stream));
    HIP_OK(hipFree(held));
}

// CHIP-SPV/chipStar#1505
CASE(a_device_pointer_keeps_its_offset_in_a_host_buffer) {
    const size_t count = 4096, offset = 1500;
    std::vector<int> registered(count);
    Pinned<int> mapped(count, hipHostMallocMapped);
    HIP_OK(hipHostRegister(registered.data(), count * sizeof(int), hipHostRegisterMapped));
    for (int *host : {&mapped[0], registered.data()}) {
        int *base = ON_DEVICE(int, host), *inside = ON_DEVICE(int, host + offset);
        CHECK_EQ(inside, base + offset);
        RUN_KERNEL(store<<<1, 1>>>(inside, 42));
        CHECK_EQ(host[offset], 42);
    }
    HIP_OK(hipHostUnregister(registered.data()));
}

// ROCm/clr#157
CASE(an_event_can_be_waited_for_after_its_stream_is_destroyed) {
    DeviceArray<int> value(1);
    Event event;
    {
        Stream stream(hipStreamNonBlocking);
        store<<<1, 1, 0, stream>>>(value, 42);
        HIP_OK(hipEventRecord(event, stream));
    }
    HIP_OK(hipEventSynchronize(event));
    CHECK_EQ(value.read()[0], 42);
}
