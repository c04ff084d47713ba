// Graphs and executables that destroy themselves, and their kernel nodes.
#pragma once

#include "ordering.h"

struct Graph : Owned<hipGraph_t, hipGraphDestroy> {
    using Owned::Owned;
    Graph() : Owned(HIP_GET(hipGraph_t, hipGraphCreate(&out, 0))) {}
    template <class Work> Graph(hipStream_t stream, Work work) : Owned(captured(stream, work)) {}

    template <class Work> static hipGraph_t captured(hipStream_t stream, Work work) {
        HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        work();
        return HIP_GET(hipGraph_t, hipStreamEndCapture(stream, &out));
    }

    std::vector<hipGraphNode_t> nodes() const {
        size_t count = HIP_GET(size_t, hipGraphGetNodes(handle, nullptr, &out));
        std::vector<hipGraphNode_t> nodes(count);
        HIP_OK(hipGraphGetNodes(handle, nodes.data(), &count));
        return nodes;
    }

    size_t edge_count() const { return HIP_GET(size_t, hipGraphGetEdges(handle, nullptr, nullptr, &out)); }

    hipGraphNode_t add_child(hipGraph_t child) {
        return HIP_GET(hipGraphNode_t, hipGraphAddChildGraphNode(&out, handle, nullptr, 0, child));
    }
};

struct Executable : Owned<hipGraphExec_t, hipGraphExecDestroy> {
    using Owned::Owned;
    explicit Executable(hipGraph_t graph)
        : Owned(HIP_GET(hipGraphExec_t, hipGraphInstantiateWithFlags(&out, graph, 0))) {}

    void run(hipStream_t stream = nullptr) const {
        HIP_OK(hipGraphLaunch(handle, stream));
        HIP_OK(hipStreamSynchronize(stream));
    }
};

// The parameters of a node in which one thread runs a kernel on a word and a number.
struct KernelCall {
    int *value, operand;
    void *arguments[2] = {&value, &operand};
    hipKernelNodeParams parameters = {};

    KernelCall(void (*kernel)(int *, int), int *value, int operand) : value(value), operand(operand) {
        parameters.func = (void *)kernel;
        parameters.gridDim = parameters.blockDim = dim3(1);
        parameters.kernelParams = arguments;
    }

    operator const hipKernelNodeParams *() const { return &parameters; }

    hipGraphNode_t add_to(hipGraph_t graph, std::vector<hipGraphNode_t> after = {}) {
        return HIP_GET(hipGraphNode_t, hipGraphAddKernelNode(&out, graph, after.data(), after.size(), &parameters));
    }
};
