// Launches: arguments, dynamic LDS, occupancy, printf and assert.

#include <cassert>

#include "../hip_harness.h"

struct Padded {
    char letter;
    double real;
    short numbers[3];
};

struct alignas(16) Large {
    int words[900];
};

__global__ void add_arguments(char a, double b, short c, Padded d, bool e, int4 f, double *sum) {
    *sum = a + b + c + d.letter + d.real + d.numbers[2] + e + f.w;
}

__global__ void pick(char before, Large large, int *out) { out[threadIdx.x] = before + large.words[threadIdx.x]; }

__global__ void count(int *counter) { atomicAdd(counter, 1); }

CASE(arguments_keep_their_alignment) {
    DeviceArray<double> sum(1);
    RUN_KERNEL(add_arguments<<<1, 1>>>(1, 0.5, 20, {100, 0.25, {0, 0, 3000}}, true, make_int4(0, 0, 0, 40000), sum));
    CHECK_EQ(sum.read()[0], 43122.75);
}

CASE(large_arguments_are_copied_at_launch) {
    DeviceArray<int> out(900);
    Large large;
    for (int i = 0; i < 900; i++) large.words[i] = 3 * i;
    HIP_OK(hipLaunchKernel((const void *)pick, 1, 900, ARGUMENTS(char(5), large, out.data()), 0, nullptr));
    large = {};
    std::vector<int> values = out.read();
    for (int i = 0; i < 900; i++) CHECK_EQ(values[i], 5 + 3 * i);
}

__global__ void fold(unsigned *state, unsigned value) { *state = *state * 31 + value; }

// More than a ring of packets or a pool of argument buffers holds.
CASE(many_launches_run_in_order) {
    DeviceArray<unsigned> state(1);
    unsigned expected = 0;
    for (unsigned i = 0; i < 20000; i++) {
        fold<<<1, 1>>>(state, i);
        expected = expected * 31 + i;
    }
    FINISH_LAUNCH();
    CHECK_EQ(state.read()[0], expected);
}

CASE(every_work_item_runs_once) {
    for (auto [grid, block] : {std::pair<dim3, dim3>{70000, 1}, {{2, 300, 2}, {1, 1, 33}}, {3, {32, 32}}}) {
        DeviceArray<int> counter(1);
        hipLaunchKernelGGL(count, grid, block, 0, nullptr, counter.data());
        FINISH_LAUNCH();
        CHECK_EQ(counter.read()[0], grid.x * grid.y * grid.z * block.x * block.y * block.z);
    }
}

__global__ void reverse(int *values, int last_word) {
    __shared__ int fixed[100];
    extern __shared__ int dynamic[];
    fixed[threadIdx.x] = values[threadIdx.x];
    dynamic[last_word - threadIdx.x] = 1000 * threadIdx.x;
    __syncthreads();
    values[threadIdx.x] = fixed[99 - threadIdx.x] + dynamic[last_word - 99 + threadIdx.x];
}

CASE(dynamic_lds_follows_static) {
    for (int words : {100, 16000}) {
        DeviceArray<int> values(std::vector<int>(100, 7));
        RUN_KERNEL(reverse<<<1, 100, words * sizeof(int)>>>(values, words - 1));
        std::vector<int> results = values.read();
        for (int i = 0; i < 100; i++) CHECK_EQ(results[i], 7 + 1000 * (99 - i));
    }
}

__global__ __launch_bounds__(128) void bounded(int *counter) { atomicAdd(counter, 1); }

CASE(function_attributes) {
    auto attributes = HIP_GET(hipFuncAttributes, hipFuncGetAttributes(&out, (const void *)reverse));
    CHECK_EQ(attributes.sharedSizeBytes, 400);
    CHECK(attributes.numRegs > 0);
    HIP_OK(hipFuncGetAttributes(&attributes, (const void *)bounded));
    CHECK_EQ(attributes.maxThreadsPerBlock, 128);
}

__global__ void measure_wave(int *lanes) { *lanes = warpSize; }

CASE(occupancy) {
    int light, heavy, grid, block;
    HIP_OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&light, count, 256, 0));
    HIP_OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&heavy, count, 256, 48 * 1024));
    CHECK(heavy >= 1 && heavy < light);
    // The limit is on waves, and the attribute assumes that they are of the device's usual size.
    DeviceArray<int> lanes(1);
    measure_wave<<<1, 1>>>(lanes);
    CHECK(light * 256 / lanes.read()[0] <= device_attribute(hipDeviceAttributeMaxThreadsPerMultiProcessor) /
                                               device_attribute(hipDeviceAttributeWarpSize));
    HIP_OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, count, 0, 512));
    CHECK(block > 0 && block <= 512 && block % device_attribute(hipDeviceAttributeWarpSize) == 0);
    CHECK(grid >= device_attribute(hipDeviceAttributeMultiprocessorCount));
}

#define FORMATS \
    "%d %5u %-6x| %c %lld %zu %% %.3f %10.2e %g %s %.2s %*d\n", -7, 42u, 0xbeefu, 'z', -1234567890123ll, \
        sizeof(int), 2.5f, 12345.678, 1e-7, "text", "cut", 4, 9

__global__ void print_formats() { printf(FORMATS); }

CASE(printf_formats_as_the_host_does) {
    CHECK(PRINTED_BY(print_formats<<<1, 1>>>()) == capture_stdout([] { printf(FORMATS); }));
}

__global__ void print_index() {
    if (threadIdx.x % 3) printf("a line that is too long for one hostcall packet, from thread <%u>\n", blockIdx.x * 100 + threadIdx.x);
}

CASE(printf_from_divergent_lanes) {
    std::string printed = PRINTED_BY(print_index<<<3, 100>>>());
    for (int i = 0; i < 300; i++) {
        std::string line = "packet, from thread <" + std::to_string(i) + ">\n";
        CHECK_EQ(contains(printed, line), i % 100 % 3 != 0);
        CHECK_EQ(printed.find(line), printed.rfind(line));
    }
}

__global__ void insist(unsigned limit) { assert(threadIdx.x < limit); }

CASE(an_assertion_that_holds_is_silent) {
    CHECK(!contains(capture(STDERR_FILENO, [] { RUN_KERNEL(insist<<<1, 64>>>(64)); }), "threadIdx.x"));
}

FATAL_CASE(a_failed_assertion_aborts, SIGABRT, "threadIdx.x < limit") {
    insist<<<1, 64>>>(63);
    (void)hipDeviceSynchronize();
    // The report may come from another thread.
    sleep(20);
}

FATAL_CASE(a_wild_store_aborts, SIGABRT, "fault") {
    count<<<1, 1>>>((int *)0x1230000);
    (void)hipDeviceSynchronize();
    sleep(20);
}
