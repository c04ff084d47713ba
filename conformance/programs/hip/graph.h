// Graphs and executables that destroy themselves.
#ifndef WAVEHOST_GRAPH_H
#define WAVEHOST_GRAPH_H

#include "ordering.h"

struct Graph {
    hipGraph_t handle = nullptr;

    Graph() { HIP_OK(hipGraphCreate(&handle, 0)); }

    template <class Work> Graph(hipStream_t stream, Work work) {
        HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        work();
        HIP_OK(hipStreamEndCapture(stream, &handle));
    }

    ~Graph() { HIP_OK(hipGraphDestroy(handle)); }
    operator hipGraph_t() const { return handle; }

    std::vector<hipGraphNode_t> nodes() const {
        size_t count = 0;
        HIP_OK(hipGraphGetNodes(handle, nullptr, &count));
        std::vector<hipGraphNode_t> nodes(count);
        HIP_OK(hipGraphGetNodes(handle, nodes.data(), &count));
        return nodes;
    }

    size_t edge_count() const {
        size_t count = 0;
        HIP_OK(hipGraphGetEdges(handle, nullptr, nullptr, &count));
        return count;
    }
};

struct Executable {
    hipGraphExec_t handle;

    explicit Executable(hipGraph_t graph, unsigned flags = 0) {
        HIP_OK(hipGraphInstantiateWithFlags(&handle, graph, flags));
    }
    ~Executable() { HIP_OK(hipGraphExecDestroy(handle)); }
    operator hipGraphExec_t() const { return handle; }

    void run(hipStream_t stream = nullptr) const {
        HIP_OK(hipGraphLaunch(handle, stream));
        HIP_OK(hipStreamSynchronize(stream));
    }
};

#endif
