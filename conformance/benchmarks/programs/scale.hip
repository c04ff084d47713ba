// Times work of a given size, and measures what a pool reserves.
//
//   scale chain | fan NODES   each phase in the life of a graph
//   scale pool COUNT          allocations and frees of mixed sizes, of which a tenth are live at once
//   scale grow                the most that a pool reserves for a buffer that grows
#include <hip/hip_runtime.h>
#include <string.h>

#include <algorithm>
#include <random>
#include <vector>

#include "support.h"

__global__ void add(int *sum, int amount) { atomicAdd(sum, amount); }

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    return stream;
}

// The nodes follow each other, or else all lie between the first and the last.
static void measure_graph(int count, bool is_chain) {
    hipStream_t stream = new_stream();
    int *sum, amount = 0, result;
    OK(hipMalloc(&sum, sizeof *sum));
    OK(hipMemset(sum, 0, sizeof *sum));
    add<<<1, 1, 0, stream>>>(sum, 0);
    OK(hipStreamSynchronize(stream));
    void *arguments[] = {&sum, &amount};
    hipKernelNodeParams kernel = {};
    kernel.func = (void *)add, kernel.gridDim = kernel.blockDim = dim3(1), kernel.kernelParams = arguments;

    hipGraph_t graph, clone;
    hipGraphExec_t executable;
    std::vector<hipGraphNode_t> nodes(count), copies(count);
    auto phase = [](const char *name, auto action) { report(name, time_of(action)); };
    phase("build", [&] {
        OK(hipGraphCreate(&graph, 0));
        for (int n = 0; n < count; n++) OK(hipGraphAddKernelNode(&nodes[n], graph, &nodes[is_chain && n ? n - 1 : 0], n > 0, &kernel));
        for (int n = 1; n + 1 < count && !is_chain; n++) OK(hipGraphAddDependencies(graph, &nodes[n], &nodes.back(), 1));
    });
    phase("clone", [&] { OK(hipGraphClone(&clone, graph)); });
    phase("find", [&] {
        for (int n = 0; n < count; n++) OK(hipGraphNodeFindInClone(&copies[n], nodes[n], clone));
    });
    phase("edit", [&] {
        amount = 3;
        for (hipGraphNode_t copy : copies) OK(hipGraphKernelNodeSetParams(copy, &kernel));
    });
    phase("instantiate", [&] { OK(hipGraphInstantiate(&executable, clone, nullptr, nullptr, 0)); });
    phase("launch", [&] { OK(hipGraphLaunch(executable, stream)), OK(hipStreamSynchronize(stream)); });
    phase("destroy", [&] {
        for (int n = 1; n < count; n++) OK(hipGraphDestroyNode(nodes[n]));
        OK(hipGraphExecDestroy(executable)), OK(hipGraphDestroy(clone)), OK(hipGraphDestroy(graph));
    });
    OK(hipMemcpy(&result, sum, sizeof result, hipMemcpyDeviceToHost));
    REQUIRE(result == 3 * count);
}

static hipMemPool_t new_pool(uint64_t threshold) {
    hipMemPoolProps properties = {};
    properties.allocType = hipMemAllocationTypePinned;
    properties.location.type = hipMemLocationTypeDevice;
    hipMemPool_t pool;
    OK(hipMemPoolCreate(&pool, &properties));
    OK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &threshold));
    return pool;
}

static void measure_pool(int count) {
    hipStream_t stream = new_stream();
    hipMemPool_t pool = new_pool(0);
    std::vector<std::pair<char *, size_t>> live(count / 10), last;
    std::minstd_rand random;
    report("pool", time_of([&] {
        for (int n = 0; n < count; n++) {
            auto &[start, size] = live[n % 2 ? random() % live.size() : n / 2 % live.size()];
            if (start) OK(hipFreeAsync(start, stream));
            size = 1 + random() % (256 << random() % 8);
            OK(hipMallocFromPoolAsync((void **)&start, size, pool, stream));
        }
        last = live;
        for (auto [start, size] : live) OK(hipFreeAsync(start, stream));
        OK(hipStreamSynchronize(stream));
    }));
    std::sort(last.begin(), last.end());
    for (size_t n = 1; n < last.size(); n++) REQUIRE(last[n - 1].first + last[n - 1].second <= last[n].first);
}

// The pool is told to keep all that is freed. The buffer's first word counts the steps.
static void measure_growth(const char *name, int steps, size_t step_size, bool is_copied) {
    hipStream_t stream = new_stream();
    hipMemPool_t pool = new_pool(UINT64_MAX);
    int *buffer = nullptr, *old, result;
    for (int step = 1; step <= steps; step++) {
        if ((old = buffer) && !is_copied) OK(hipFreeAsync(old, stream));
        OK(hipMallocFromPoolAsync((void **)&buffer, step * step_size, pool, stream));
        if (old && is_copied) {
            OK(hipMemcpyAsync(buffer, old, (step - 1) * step_size, hipMemcpyDeviceToDevice, stream));
            OK(hipFreeAsync(old, stream));
        } else {
            OK(hipMemsetD32Async(buffer, step - 1, 1, stream));
        }
        add<<<1, 1, 0, stream>>>(buffer, 1);
        OK(hipStreamSynchronize(stream));
    }
    OK(hipMemcpy(&result, buffer, sizeof result, hipMemcpyDeviceToHost));
    REQUIRE(result == steps);
    uint64_t most;
    OK(hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemHigh, &most));
    report(name, most);
}

int main(int count, char **arguments) {
    auto is = [&](const char *name, int words) { return count == words + 1 && strcmp(arguments[1], name) == 0; };
    if (is("chain", 2) || is("fan", 2)) measure_graph(atoi(arguments[2]), is("chain", 2));
    else if (is("pool", 2)) measure_pool(atoi(arguments[2]));
    else if (is("grow", 1)) measure_growth("replaced", 100, 1 << 20, false), measure_growth("copied", 200, 64 << 10, true);
    else give_up(__FILE__, __LINE__, "the arguments name a measure");
}
