// A C program with no GPU compiler: our own header, and what a launch costs the host.
// code: scale.co kernels/scale.hip

#include <hip/hip_runtime_api.h>

#include "../harness.h"

// Counts this thread's allocations on their way to the C library.
extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static __thread long allocations;

void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return allocations++, __libc_realloc(block, size); }

#define OK(call) CHECK_EQ(call, hipSuccess)

enum { BURSTS = 12, BURST = 500 };

static hipModule_t module;
static hipFunction_t scale;
static hipStream_t stream;
static int *value;

static void set_up(void) {
    OK(hipModuleLoad(&module, "scale.co"));
    OK(hipModuleGetFunction(&scale, module, "scale"));
    OK(hipStreamCreate(&stream));
    OK(hipMalloc((void **)&value, sizeof *value));
}

// Gives the final value.
static int tear_down(void) {
    int result = HARNESS_GET(OK, int, hipMemcpy(&out, value, sizeof out, hipMemcpyDeviceToHost));
    OK(hipFree(value));
    OK(hipStreamDestroy(stream));
    OK(hipModuleUnload(module));
    return result;
}

// Each launch adds 100 to `*value`.
static void launch(int times) {
    void *arguments[] = {&value, &(char){1}, &(long){1}};
    while (times--) OK(hipModuleLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

// The bursts fit the queue: a launch that has to wait for room is not what is measured.
static long allocations_in_bursts(void) {
    long made = 0;
    for (int burst = 0; burst < BURSTS; burst++) {
        const long before = allocations;
        launch(BURST);
        made += allocations - before;
        OK(hipStreamSynchronize(stream));
    }
    return made;
}

CASE(launches_allocate_nothing_once_warm) {
    set_up();
    OK(hipMemsetAsync(value, 0, sizeof *value, stream));
    allocations_in_bursts();
    CHECK(allocations > 0);
    CHECK_EQ(allocations_in_bursts(), 0);
    CHECK_EQ(tear_down(), 2 * BURSTS * BURST * 100);
}

CASE(graph_launches_allocate_nothing_once_warm) {
    enum { NODES = 100, LAUNCHES = 150 };
    hipGraph_t graph;
    hipGraphExec_t executable;
    long made = 0;
    set_up();
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    OK(hipMemsetAsync(value, 0, sizeof *value, stream));
    launch(NODES);
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
    for (int i = 0; i < LAUNCHES; i++) {
        const long before = allocations;
        OK(hipGraphLaunch(executable, stream));
        if (i >= LAUNCHES / 2) made += allocations - before;
        OK(hipStreamSynchronize(stream));
    }
    CHECK_EQ(made, 0);
    OK(hipGraphExecDestroy(executable));
    OK(hipGraphDestroy(graph));
    CHECK_EQ(tear_down(), NODES * 100);
}

CASE(the_properties_have_the_current_layout) {
    hipDeviceProp_t properties;
    OK(hipGetDeviceProperties(&properties, 0));
    CHECK(strncmp(properties.gcnArchName, "gfx", 3) == 0);
    CHECK(properties.warpSize == 32 || properties.warpSize == 64);
}

extern hipError_t hipProfilerStart(void);

CASE(what_is_not_built_fails) { CHECK_EQ(hipProfilerStart(), hipErrorNotSupported); }
