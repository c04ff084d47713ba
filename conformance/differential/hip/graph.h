// What the operations on graphs share. AMD's runtime gets some edges between branches wrong, so the
// graphs whose results are compared are chains, or have one fork.
#pragma once

#include "support.h"

using Nodes = std::vector<hipGraphNode_t>;

struct Graph {
    hipGraph_t handle = nullptr;

    Graph() { MUST(hipGraphCreate(&handle, 0)); }
    explicit Graph(hipGraph_t made) : handle(made) {}
    Graph(const Graph &) = delete;
    ~Graph() { if (handle) (void)hipGraphDestroy(handle); }

    hipGraphNode_t add_empty(const Nodes &after) {
        return FETCH(hipGraphNode_t, hipGraphAddEmptyNode(&got, handle, after.data(), after.size()));
    }
};

struct Executable {
    hipGraphExec_t handle = nullptr;

    Executable() = default;
    explicit Executable(hipGraph_t graph) { MUST(hipGraphInstantiate(&handle, graph, nullptr, nullptr, 0)); }
    Executable(const Executable &) = delete;
    ~Executable() { if (handle) (void)hipGraphExecDestroy(handle); }

    void run(hipStream_t stream = some_stream()) const { MUST(hipGraphLaunch(handle, stream)), settle(); }
};

// A buffer with new contents, and room for 32 words.
inline Buffer &some_words() { return scrambled(some_buffer(pinned | on_device, 32 * sizeof(unsigned))); }

// As the kernel does, to one word.
inline void mix_on_host(void *word) { *static_cast<unsigned *>(word) = *static_cast<unsigned *>(word) * 3 + 1; }

inline Nodes nodes_of(hipGraph_t graph) {
    size_t count = FETCH(size_t, hipGraphGetNodes(graph, nullptr, &got));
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
        Nodes after(count = nodes.size());
        MUST(hipGraphNodeGetDependencies(node, after.data(), &count));
        after.resize(count);
        result += text(FETCH(hipGraphNodeType, hipGraphNodeGetType(node, &got))) + "( " + positions(nodes, after) + ") ";
    }
    return result;
}
