// What the operations on graphs share. AMD's runtime gets some edges between branches wrong, so the
// graphs whose results are compared are chains, or have one fork.
#ifndef WAVEHOST_DIFFERENTIAL_GRAPH_H
#define WAVEHOST_DIFFERENTIAL_GRAPH_H

#include "support.h"

#include <algorithm>

using Nodes = std::vector<hipGraphNode_t>;

extern const void *const device_variable;

struct Graph {
    hipGraph_t handle = nullptr;

    Graph() { MUST(hipGraphCreate(&handle, 0)); }
    explicit Graph(hipGraph_t made) : handle(made) {}
    Graph(const Graph &) = delete;
    ~Graph() { if (handle) (void)hipGraphDestroy(handle); }
};

struct Executable {
    hipGraphExec_t handle = nullptr;

    Executable() = default;
    explicit Executable(hipGraph_t graph) { MUST(hipGraphInstantiate(&handle, graph, nullptr, nullptr, 0)); }
    Executable(const Executable &) = delete;
    ~Executable() { if (handle) (void)hipGraphExecDestroy(handle); }

    void run(hipStream_t stream = some_stream()) const { MUST(hipGraphLaunch(handle, stream)), settle(); }
};

// The parameters of a node that runs `mix_kernel`.
struct Mix {
    MixArguments values;
    void *arguments[3] = {&values.words, &values.count, &values.addend};
    hipKernelNodeParams parameters = {};

    explicit Mix(void *words = nullptr, unsigned count = 0) : values{static_cast<unsigned *>(words), count, unsigned(draw())} {
        parameters.func = const_cast<void *>(mix_kernel);
        parameters.gridDim = dim3(1), parameters.blockDim = dim3(32);
        parameters.kernelParams = arguments;
    }
    Mix(const Mix &) = delete;

    hipGraphNode_t add_to(hipGraph_t graph, const Nodes &after = {}) {
        hipGraphNode_t node;
        MUST(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &parameters));
        return node;
    }

    hipError_t launch(hipStream_t stream) { return hipLaunchKernel(mix_kernel, 1, 32, arguments, 0, stream); }
};

// A buffer with new contents, and room for 32 words.
inline Buffer &some_words() {
    Buffer &buffer = some_buffer(pinned | on_device, 32 * sizeof(unsigned));
    buffer.scramble();
    return buffer;
}

// As the kernel does, to one word.
inline void mix_on_host(void *word) { *static_cast<unsigned *>(word) = *static_cast<unsigned *>(word) * 3 + 1; }

inline Nodes nodes_of(hipGraph_t graph) {
    size_t count;
    MUST(hipGraphGetNodes(graph, nullptr, &count));
    Nodes nodes(count);
    if (count) MUST(hipGraphGetNodes(graph, nodes.data(), &count));
    return nodes;
}

// Where each of `some` is among `all`.
inline std::string positions(const Nodes &all, const Nodes &some) {
    std::string result;
    for (hipGraphNode_t node : some) result += (node ? text(std::ranges::find(all, node) - all.begin()) : "null") + " ";
    return result;
}

// Each node's type and dependencies.
inline std::string shape_of(hipGraph_t graph) {
    size_t count;
    if (hipGraphGetNodes(graph, nullptr, &count) != hipSuccess) return "cyclic";
    const Nodes nodes = nodes_of(graph);
    std::string result;
    for (hipGraphNode_t node : nodes) {
        hipGraphNodeType type;
        Nodes after(count = nodes.size());
        MUST(hipGraphNodeGetType(node, &type));
        MUST(hipGraphNodeGetDependencies(node, after.data(), &count));
        after.resize(count);
        result += text(type) + "( " + positions(nodes, after) + ") ";
    }
    return result;
}

#endif
