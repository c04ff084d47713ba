// A library that uses HIP, and so brings the runtime into whichever process opens it. Every check
// that fails ends the process.

#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define HIP_OK(call) CHECK((call) == hipSuccess)

static void fail(int line, const char *what) {
    fprintf(stderr, "FAIL at plugin.hip:%d: %s\n", line, what);
    _exit(1);
}

// Enough for copies to be left to a copy engine.
constexpr size_t COUNT = 1 << 19, BYTES = COUNT * sizeof(int);

__global__ void add(int *where, int amount) { where[threadIdx.x] += amount; }
__global__ void greet() { printf("a kernel says hello\n"); }

// Raises every floating-point exception that a program may trap on.
__global__ void divide(int *where, float zero) { *where = isinf(1 / zero) && isnan(zero / zero); }

__global__ void use_the_heap(int *where) {
    void *block = malloc(1 << 20);
    *where = block != nullptr;
    free(block);
}

static int first_of(const int *memory) {
    int value = 0;
    HIP_OK(hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost));
    return value;
}

static void copy_and_fill(int *memory, hipStream_t stream) {
    int *pinned;
    std::vector<int> pageable(COUNT, 7);
    HIP_OK(hipHostMalloc(&pinned, BYTES));
    HIP_OK(hipMemcpy(memory, pageable.data(), BYTES, hipMemcpyHostToDevice));
    HIP_OK(hipMemsetAsync(memory, 0, 256, stream));
    HIP_OK(hipMemcpyAsync(pinned, memory, BYTES, hipMemcpyDeviceToHost, stream));
    HIP_OK(hipStreamSynchronize(stream));
    CHECK(pinned[0] == 0 && pinned[COUNT - 1] == 7);
    HIP_OK(hipHostFree(pinned));
}

static void launch_kernels(int *memory, hipStream_t stream) {
    divide<<<1, 1, 0, stream>>>(memory, 0);
    CHECK(first_of(memory) == 1);
    add<<<1, 64, 0, stream>>>(memory, 41);
    CHECK(first_of(memory) == 42);
    use_the_heap<<<1, 1, 0, stream>>>(memory);
    CHECK(first_of(memory) == 1);
    greet<<<1, 1, 0, stream>>>();
    HIP_OK(hipGetLastError());
}

static void replay_a_graph(int *memory, hipStream_t stream) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    int before = first_of(memory), calls = 0;
    HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    add<<<1, 1, 0, stream>>>(memory, 5);
    HIP_OK(hipLaunchHostFunc(stream, [](void *calls) { ++*static_cast<int *>(calls); }, &calls));
    HIP_OK(hipStreamEndCapture(stream, &graph));
    HIP_OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    HIP_OK(hipGraphLaunch(executable, stream));
    HIP_OK(hipStreamSynchronize(stream));
    CHECK(first_of(memory) == before + 5 && calls == 1);
    HIP_OK(hipGraphExecDestroy(executable));
    HIP_OK(hipGraphDestroy(graph));
}

// Needs none of this library's kernels, which are gone once it is being closed.
static void run_a_module(int *memory, hipStream_t stream) {
    hipModule_t module;
    hipFunction_t mark;
    hipEvent_t start, end;
    float milliseconds;
    void *arguments[] = {&memory};
    HIP_OK(hipModuleLoad(&module, getenv("MODULE")));
    HIP_OK(hipModuleGetFunction(&mark, module, "mark"));
    HIP_OK(hipEventCreate(&start));
    HIP_OK(hipEventCreate(&end));
    HIP_OK(hipEventRecord(start, stream));
    HIP_OK(hipModuleLaunchKernel(mark, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
    HIP_OK(hipEventRecord(end, stream));
    HIP_OK(hipEventSynchronize(end));
    HIP_OK(hipEventElapsedTime(&milliseconds, start, end));
    CHECK(first_of(memory) == 123);
    HIP_OK(hipEventDestroy(start));
    HIP_OK(hipEventDestroy(end));
    HIP_OK(hipModuleUnload(module));
}

// Work of each kind that needs another thread, or much stack. It ends with the kernel `mark`.
extern "C" void exercise(bool has_kernels) {
    int *memory;
    hipStream_t stream;
    HIP_OK(hipMalloc(&memory, BYTES));
    HIP_OK(hipStreamCreate(&stream));
    copy_and_fill(memory, stream);
    if (has_kernels) {
        launch_kernels(memory, stream);
        replay_a_graph(memory, stream);
    }
    run_a_module(memory, stream);
    HIP_OK(hipStreamDestroy(stream));
    HIP_OK(hipFree(memory));
    puts("exercised");
}

// AMD's own threads take the dynamic loader's lock for much else, but not for this.
extern "C" void run_one_kernel() {
    int *memory;
    HIP_OK(hipMalloc(&memory, sizeof(int)));
    divide<<<1, 1>>>(memory, 0);
    CHECK(first_of(memory) == 1);
    puts("ran one kernel");
}

extern "C" void enqueue(void (*callback)(void *)) { HIP_OK(hipLaunchHostFunc(nullptr, callback, nullptr)); }
extern "C" void finish() { HIP_OK(hipDeviceSynchronize()); }

// Leaves the process's first kernel and callback unfinished.
extern "C" void leave_work_behind() {
    enqueue([](void *) { usleep(20'000); });
    greet<<<1, 1>>>();
    HIP_OK(hipGetLastError());
}
