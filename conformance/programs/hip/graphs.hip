// Graphs: built by hand and captured from streams, instantiated, changed and launched.
// hip: 6

#include "graph.h"
#include "threads.h"

__global__ void add(int *values, int amount) { values[threadIdx.x] += amount; }
__global__ void multiply(int *values, int factor) { values[threadIdx.x] *= factor; }
__global__ void sum_of(int *sum, const int *a, const int *b) { *sum = *a + *b; }
__global__ void print(int number) { printf("%d ", number); }
__device__ int symbol[2];

struct StreamAndValue {
    Stream stream;
    DeviceArray<int> value{1};
};

constexpr size_t SMALL_STACK = 512 << 10;

static hipStreamCaptureStatus status_of(hipStream_t stream) {
    return HIP_GET(hipStreamCaptureStatus, hipStreamIsCapturing(stream, &out));
}

CASE(captured_work_runs_only_when_launched_and_reads_its_input_then) {
    Stream stream;
    DeviceArray<int> values(4);
    int input[2] = {1, 2}, output[4] = {};
    static int calls;
    Graph graph(stream, [&] {
        HIP_OK(hipMemsetAsync(values, 1, values.bytes(), stream));
        HIP_OK(hipMemcpyAsync(values, input, sizeof input, hipMemcpyHostToDevice, stream));
        multiply<<<1, 3, 0, stream>>>(values, 2);
        HIP_OK(hipMemcpyAsync(output, values, sizeof output, hipMemcpyDeviceToHost, stream));
        HIP_OK(hipLaunchHostFunc(stream, [](void *seen) { calls += *(int *)seen; }, output));
    });
    CHECK_EQ(graph.nodes().size(), 5);
    CHECK_EQ(graph.edge_count(), 4);
    CHECK_EQ(values.read()[3], 0);
    Executable executable(graph);
    for (input[0] = 10; input[0] <= 20; input[0] += 10) executable.run(stream);
    CHECK((std::vector<int>(output, output + 4) == std::vector<int>{40, 4, 0x02020202, 0x01010101}));
    CHECK_EQ(calls, 60);
}

CASE_WITH(StreamAndValue, a_copy_into_pageable_memory_is_done_when_the_launch_returns) {
    int result = 0;
    Executable executable(Graph(stream, [&] {
        add<<<1, 1, 0, stream>>>(value, 42);
        HIP_OK(hipMemcpyAsync(&result, value, sizeof result, hipMemcpyDeviceToHost, stream));
    }));
    HIP_OK(hipGraphLaunch(executable, stream));
    CHECK_EQ(result, 42);
}

CASE_WITH(StreamAndValue, a_copy_from_pageable_memory_has_been_read_when_the_launch_returns) {
    Log log;
    int input = 1;
    Executable executable(Graph(stream, [&] {
        HIP_OK(hipMemcpyAsync(value, &input, sizeof input, hipMemcpyHostToDevice, stream));
    }));
    log.append_held(1, stream);
    HIP_OK(hipGraphLaunch(executable, stream));
    input = 2;
    log.release_and_finish();
    CHECK_EQ(value.read()[0], 1);
}

CASE_WITH(StreamAndValue, a_copy_after_a_host_node_sees_what_that_wrote) {
    Log log;
    int input = 1;
    Executable executable(Graph(stream, [&] {
        HIP_OK(hipLaunchHostFunc(stream, [](void *it) { *(int *)it = 2; }, &input));
        HIP_OK(hipMemcpyAsync(value, &input, sizeof input, hipMemcpyHostToDevice, stream));
    }));
    log.append_held(1, stream);
    HIP_OK(hipGraphLaunch(executable, stream));
    log.release_and_finish();
    CHECK_EQ(value.read()[0], 2);
}

CASE(a_capture_follows_events_into_other_streams) {
    Stream first, second;
    Event fork, join;
    DeviceArray<int> values(3);
    Graph graph(first, [&] {
        add<<<1, 2, 0, first>>>(values, 1);
        fork.order(first, second);
        CHECK_EQ(status_of(second), hipStreamCaptureStatusActive);
        multiply<<<1, 1, 0, first>>>(values, 10);
        multiply<<<1, 1, 0, second>>>(values + 1, 5);
        add<<<1, 1, 0, second>>>(values + 1, 2);
        join.order(second, first);
        sum_of<<<1, 1, 0, first>>>(values + 2, values, values + 1);
    });
    CHECK_EQ(status_of(second), hipStreamCaptureStatusNone);
    CHECK_EQ(graph.edge_count(), 5);
    Executable(graph).run(second);
    CHECK_EQ(values.read()[2], 17);
}

ISOLATED_CASE(a_capture_must_be_joined_and_ended_where_it_began) {
    Stream first, second;
    Event fork;
    DeviceArray<int> value(1);
    hipGraph_t graph;
    HIP_FAILS(hipStreamBeginCapture(nullptr, hipStreamCaptureModeGlobal), hipErrorStreamCaptureUnsupported);
    HIP_FAILS(hipStreamEndCapture(first, &graph), hipErrorIllegalState);
    HIP_OK(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
    HIP_FAILS(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal), hipErrorIllegalState);
    fork.order(first, second);
    add<<<1, 1, 0, second>>>(value, 1);
    HIP_FAILS(hipStreamEndCapture(second, &graph), hipErrorStreamCaptureUnmatched);
    auto end_elsewhere = [&] { HIP_FAILS(hipStreamEndCapture(first, &graph), hipErrorStreamCaptureWrongThread); };
    in_another_thread(end_elsewhere, SMALL_STACK);
    HIP_FAILS(hipStreamEndCapture(first, &graph), hipErrorStreamCaptureUnjoined);
}

// Whether a capture in `mode` survives a hipMalloc by this thread or another, itself in `thread_mode`.
static bool survives_malloc(hipStreamCaptureMode mode, bool elsewhere, hipStreamCaptureMode thread_mode) {
    Stream stream;
    void *memory = nullptr;
    hipError_t result;
    auto allocate = [&] {
        HIP_OK(hipThreadExchangeStreamCaptureMode(&thread_mode));
        result = hipMalloc(&memory, 1);
        HIP_OK(hipThreadExchangeStreamCaptureMode(&thread_mode));
    };
    HIP_OK(hipStreamBeginCapture(stream, mode));
    elsewhere ? in_another_thread(allocate, SMALL_STACK) : allocate();
    const bool survived = status_of(stream) == hipStreamCaptureStatusActive;
    CHECK_EQ(result, survived ? hipSuccess : hipErrorStreamCaptureUnsupported);
    hipGraph_t graph;
    HIP_FAILS(hipStreamEndCapture(stream, &graph), survived ? hipSuccess : hipErrorStreamCaptureInvalidated);
    if (survived) HIP_OK(hipGraphDestroy(graph));
    HIP_OK(hipFree(memory));
    return survived;
}

ISOLATED_CASE(the_modes_say_whose_allocations_spoil_a_capture) {
    const auto global = hipStreamCaptureModeGlobal, local = hipStreamCaptureModeThreadLocal,
               relaxed = hipStreamCaptureModeRelaxed;
    CHECK(!survives_malloc(global, false, global));
    CHECK(!survives_malloc(global, true, global));
    CHECK(!survives_malloc(local, false, global));
    CHECK(survives_malloc(global, true, local));
    CHECK(survives_malloc(local, true, global));
    CHECK(survives_malloc(relaxed, false, global));
    CHECK(survives_malloc(global, false, relaxed));
}

ISOLATED_CASE(waiting_for_captured_work_spoils_the_capture) {
    DeviceArray<int> value(1);
    Event event;
    auto spoils = [&](hipError_t error, auto wait) {
        Stream stream;
        hipGraph_t graph;
        HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
        HIP_OK(hipEventRecord(event, stream));
        HIP_FAILS(wait(stream), error);
        HIP_FAILS(hipMemsetAsync(value, 0, 1, stream), hipErrorStreamCaptureInvalidated);
        HIP_FAILS(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
        CHECK(!graph);
    };
    spoils(hipErrorStreamCaptureUnsupported, hipStreamSynchronize);
    spoils(hipErrorStreamCaptureUnsupported, hipStreamQuery);
    spoils(hipErrorStreamCaptureUnsupported, [](hipStream_t) { return hipDeviceSynchronize(); });
    spoils(hipErrorCapturedEvent, [&](hipStream_t) { return hipEventQuery(event); });
    spoils(hipErrorStreamCaptureImplicit, [&](hipStream_t) { return hipMemset(value, 0, 1); });
}

CASE_WITH(StreamAndValue, a_node_can_be_added_by_hand_in_the_middle_of_a_capture) {
    Graph graph(stream, [&] {
        add<<<1, 1, 0, stream>>>(value, 2);
        hipStreamCaptureStatus status;
        hipGraph_t so_far;
        const hipGraphNode_t *after;
        size_t count;
        HIP_OK(hipStreamGetCaptureInfo_v2(stream, &status, nullptr, &so_far, &after, &count));
        hipGraphNode_t node = KernelCall(multiply, value, 10).add_to(so_far, {after, after + count});
        HIP_OK(hipStreamUpdateCaptureDependencies(stream, &node, 1, hipStreamSetCaptureDependencies));
        add<<<1, 1, 0, stream>>>(value, 3);
    });
    CHECK_EQ(graph.edge_count(), 2);
    Executable(graph).run();
    CHECK_EQ(value.read()[0], 23);
}

CASE(edges_decide_the_order_and_a_cycle_is_refused) {
    DeviceArray<int> value(1);
    Graph graph;
    hipGraphNode_t times = KernelCall(multiply, value, 10).add_to(graph), plus = KernelCall(add, value, 1).add_to(graph);
    HIP_OK(hipGraphAddDependencies(graph, &plus, &times, 1));
    HIP_FAILS(hipGraphAddDependencies(graph, &plus, &times, 1), hipErrorInvalidValue);
    Executable(graph).run();
    CHECK_EQ(value.read()[0], 10);

    hipGraphExec_t executable;
    HIP_GET(hipGraphNode_t, hipGraphAddEmptyNode(&out, graph, nullptr, 0));
    HIP_OK(hipGraphAddDependencies(graph, &times, &plus, 1));
    HIP_FAILS(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0), hipErrorInvalidValue);
    HIP_OK(hipGraphRemoveDependencies(graph, &plus, &times, 1));
    Executable(graph).run();
    CHECK_EQ(value.read()[0], 101);
}

CASE(copies_fills_symbols_children_and_events_are_nodes) {
    const size_t large = 1 << 19;
    DeviceArray<int> values(large), copy(large);
    Event done;
    Graph graph, child;
    KernelCall(add, values, 5).add_to(child);
    hipMemsetParams fill = {};
    fill.dst = values, fill.elementSize = 4, fill.value = 7, fill.width = large, fill.height = 1;
    int result[2] = {};
    hipGraphNode_t n[6];
    HIP_OK(hipGraphAddMemsetNode(n, graph, nullptr, 0, &fill));
    HIP_OK(hipGraphAddChildGraphNode(n + 1, graph, n, 1, child));
    HIP_OK(hipGraphAddMemcpyNode1D(n + 2, graph, n + 1, 1, copy, values, copy.bytes(), hipMemcpyDeviceToDevice));
    HIP_OK(hipGraphAddMemcpyNodeToSymbol(n + 3, graph, n + 2, 1, symbol, copy, 8, 0, hipMemcpyDeviceToDevice));
    HIP_OK(hipGraphAddMemcpyNodeFromSymbol(n + 4, graph, n + 3, 1, result, symbol, 8, 0, hipMemcpyDeviceToHost));
    HIP_OK(hipGraphAddEventRecordNode(n + 5, graph, n + 4, 1, done));
    // The node has a copy of the child as it was.
    KernelCall(add, values + 1, 100).add_to(child);
    Executable executable(graph);
    HIP_OK(hipGraphLaunch(executable, nullptr));
    HIP_OK(hipEventSynchronize(done));
    CHECK_EQ(result[0], 12);
    CHECK_EQ(result[1], 7);
    CHECK_EQ(copy.read()[large - 1], 7);
}

CASE(a_wait_node_holds_the_graph_for_another_stream) {
    Log log;
    Stream other(hipStreamNonBlocking), stream(hipStreamNonBlocking);
    Event event;
    Graph graph(stream, [&] { log.append(2, stream); });
    hipGraphNode_t kernel = graph.nodes()[0], wait;
    HIP_OK(hipGraphAddEventWaitNode(&wait, graph, nullptr, 0, event));
    HIP_OK(hipGraphAddDependencies(graph, &wait, &kernel, 1));
    Executable executable(graph);
    log.append_held(1, other);
    HIP_OK(hipEventRecord(event, other));
    HIP_OK(hipGraphLaunch(executable, stream));
    log.append(3, stream);
    CHECK_EQ(log.release_and_finish(), 123);
}

CASE(a_clone_changes_apart_from_its_original) {
    DeviceArray<int> value(1);
    Graph graph;
    hipGraphNode_t node = KernelCall(add, value, 1).add_to(graph);
    auto clone = HIP_GET(hipGraph_t, hipGraphClone(&out, graph));
    auto twin = HIP_GET(hipGraphNode_t, hipGraphNodeFindInClone(&out, node, clone));
    HIP_OK(hipGraphKernelNodeSetParams(twin, KernelCall(add, value, 20)));
    Executable(graph).run();
    Executable(clone).run();
    CHECK_EQ(value.read()[0], 21);
    HIP_OK(hipGraphDestroy(clone));
    HIP_FAILS(hipGraphDestroyNode(twin), hipErrorInvalidValue);
}

// As llama.cpp does for each token.
CASE_WITH(StreamAndValue, an_update_takes_new_parameters_but_not_a_new_shape) {
    auto steps = [&](int count, int operand) {
        return Graph(stream, [&] {
            while (count--) add<<<1, 1, 0, stream>>>(value, operand);
        });
    };
    Executable executable(steps(2, 1));
    hipGraphNode_t culprit;
    hipGraphExecUpdateResult result;
    HIP_OK(hipGraphExecUpdate(executable, steps(2, 10), &culprit, &result));
    CHECK_EQ(result, hipGraphExecUpdateSuccess);
    HIP_FAILS(hipGraphExecUpdate(executable, steps(3, 100), &culprit, &result), hipErrorGraphExecUpdateFailure);
    CHECK_EQ(result, hipGraphExecUpdateErrorTopologyChanged);
    executable.run(stream);
    CHECK_EQ(value.read()[0], 20);
}

CASE(an_update_pairs_nodes_by_their_order_and_not_by_their_edges) {
    DeviceArray<int> value(1);
    Graph before, after;
    auto build = [&](Graph &graph, int operand, int followed) {
        hipGraphNode_t roots[2];
        for (hipGraphNode_t &root : roots) HIP_OK(hipGraphAddEmptyNode(&root, graph, nullptr, 0));
        return KernelCall(add, value, operand).add_to(graph, {roots[followed]});
    };
    hipGraphNode_t node = build(before, 1, 0), culprit;
    build(after, 10, 1);
    Executable executable(before);
    hipGraphExecUpdateResult result;
    HIP_OK(hipGraphExecUpdate(executable, after, &culprit, &result));
    executable.run();
    HIP_OK(hipGraphExecKernelNodeSetParams(executable, node, KernelCall(add, value, 200)));
    executable.run();
    CHECK_EQ(value.read()[0], 210);
}

CASE(a_child_can_be_edited_in_its_parent_and_not_in_a_clone) {
    DeviceArray<int> value(1);
    Graph parent, child;
    hipGraphNode_t first = KernelCall(add, value, 1).add_to(child), node = parent.add_child(child);
    Graph clone = HIP_GET(hipGraph_t, hipGraphClone(&out, parent));
    auto embedded = HIP_GET(hipGraph_t, hipGraphChildGraphNodeGetGraph(node, &out));
    HIP_OK(hipGraphNodeFindInClone(&first, first, embedded));
    KernelCall(multiply, value, 10).add_to(embedded, {first});
    Executable(parent).run();
    Executable(clone).run();
    CHECK_EQ(value.read()[0], 11);
}

// Either would overflow the stack of a runtime that recursed on it.
ISOLATED_CASE(a_graph_can_be_very_long_and_very_deep) {
    DeviceArray<int> value(1);
    auto graph = HIP_GET(hipGraph_t, hipGraphCreate(&out, 0));
    hipGraphNode_t last = KernelCall(add, value, 1).add_to(graph);
    for (int length = 0; length < 20000; length++)
        last = HIP_GET(hipGraphNode_t, hipGraphAddEmptyNode(&out, graph, &last, 1));
    KernelCall(multiply, value, 7).add_to(graph, {last});
    auto nest_and_run = [&] {
        for (int depth = 0; depth < 20000; depth++) {
            hipGraph_t child = graph;
            HIP_OK(hipGraphCreate(&graph, 0));
            HIP_OK(hipGraphAddChildGraphNode(&last, graph, nullptr, 0, child));
            HIP_OK(hipGraphDestroy(child));
        }
        Executable(graph).run();
        HIP_OK(hipGraphDestroy(graph));
    };
    in_another_thread(nest_and_run, SMALL_STACK);
    CHECK_EQ(value.read()[0], 7);
}

CASE_WITH(StreamAndValue, changing_or_destroying_an_executable_spares_launches_in_flight) {
    Log log;
    {
        Graph graph;
        hipGraphNode_t node = KernelCall(add, value, 1).add_to(graph);
        Executable executable(graph);
        log.append_held(1, stream);
        HIP_OK(hipGraphLaunch(executable, stream));
        HIP_OK(hipGraphExecKernelNodeSetParams(executable, node, KernelCall(multiply, value, 7)));
        HIP_OK(hipGraphLaunch(executable, stream));
        HIP_OK(hipGraphNodeSetEnabled(executable, node, false));
        HIP_OK(hipGraphLaunch(executable, stream));
    }
    log.release_and_finish();
    CHECK_EQ(value.read()[0], 7);
}

// ROCm/clr#138
CASE_WITH(StreamAndValue, a_kernel_nodes_own_parameters_can_be_set_again_and_again) {
    Graph graph(stream, [&] { add<<<1, 1, 0, stream>>>(value, 1); });
    auto parameters = HIP_GET(hipKernelNodeParams, hipGraphKernelNodeGetParams(graph.nodes()[0], &out));
    CHECK(parameters.func == (void *)add);
    CHECK_EQ(*(int *)parameters.kernelParams[1], 1);
    for (int operand : {10, 200}) {
        parameters.kernelParams[1] = &operand;
        HIP_OK(hipGraphKernelNodeSetParams(graph.nodes()[0], &parameters));
        Executable(graph).run();
    }
    CHECK_EQ(value.read()[0], 210);
}

CASE_WITH(StreamAndValue, a_graph_can_be_longer_than_a_hardware_queue) {
    const int count = 5000;
    Graph graph(stream, [&] {
        for (int i = 1; i <= count; i++) add<<<1, 1, 0, stream>>>(value, i);
    });
    Executable(graph).run(stream);
    CHECK_EQ(value.read()[0], count * (count + 1) / 2);
}

CASE(kernels_in_a_graph_can_print_on_any_stream) {
    Stream first, second;
    Executable executable(Graph(first, [&] {
        for (int number : {1, 2}) print<<<1, 1, 0, first>>>(number);
    }));
    CHECK(capture_stdout([&] { executable.run(first), executable.run(second); }) == "1 2 1 2 ");
}

CASE(a_user_object_lasts_as_long_as_anything_made_from_its_graph) {
    int destructions = 0;
    hipUserObject_t object;
    hipGraphExec_t executable;
    HIP_OK(hipUserObjectCreate(&object, &destructions, [](void *it) { ++*(int *)it; }, 1, hipUserObjectNoDestructorSync));
    {
        Graph graph;
        HIP_OK(hipGraphRetainUserObject(graph, object, 1, hipGraphUserObjectMove));
        HIP_OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    }
    CHECK_EQ(destructions, 0);
    HIP_OK(hipGraphExecDestroy(executable));
    CHECK_EQ(destructions, 1);
}

static uint64_t graph_memory(hipGraphMemAttributeType attribute) {
    return HIP_GET(uint64_t, hipDeviceGetGraphMemAttribute(0, attribute, &out));
}

static void add_through_workspace(int *total, int amount, size_t size, hipStream_t stream) {
    int *workspace = HIP_GET(int *, hipMallocAsync(&out, size, stream));
    HIP_OK(hipMemsetD32Async(workspace, amount, 1, stream));
    sum_of<<<1, 1, 0, stream>>>(total, total, workspace);
    HIP_OK(hipFreeAsync(workspace, stream));
}

ISOLATED_CASE_WITH(StreamAndValue, captured_workspaces_are_held_only_while_they_are_allocated) {
    const size_t size = 4 << 20;
    Graph graph(stream, [&] {
        for (int amount : {1, 20, 300}) add_through_workspace(value, amount, size, stream);
    });
    Executable executable(graph);
    executable.run(stream);
    CHECK_EQ(graph_memory(hipGraphMemAttrReservedMemHigh), size);
    CHECK_EQ(graph_memory(hipGraphMemAttrUsedMemCurrent), 0);
    CHECK_EQ(graph_memory(hipGraphMemAttrReservedMemCurrent), 0);
    executable.run(stream);
    CHECK_EQ(value.read()[0], 642);
}

ISOLATED_CASE_WITH(StreamAndValue, a_graph_with_memory_nodes_can_be_edited_and_be_a_child) {
    Graph parent, graph(stream, [&] {
        for (int amount : {1, 20}) add_through_workspace(value, amount, 4096, stream);
        add<<<1, 1, 0, stream>>>(value, 300);
    });
    HIP_OK(hipGraphDestroyNode(graph.nodes().back()));
    parent.add_child(graph);
    Executable(parent).run(stream);
    CHECK_EQ(value.read()[0], 21);
}

ISOLATED_CASE(what_a_graph_leaves_allocated_must_be_freed_before_it_runs_again) {
    hipMemAllocNodeParams allocation = {};
    allocation.poolProps.allocType = hipMemAllocationTypePinned;
    allocation.poolProps.location.type = hipMemLocationTypeDevice;
    allocation.bytesize = 100;
    Graph graph;
    hipGraphNode_t nodes[2];
    HIP_OK(hipGraphAddMemAllocNode(nodes, graph, nullptr, 0, &allocation));
    int sent = 42;
    HIP_OK(hipGraphAddMemcpyNode1D(nodes + 1, graph, nodes, 1, allocation.dptr, &sent, 4, hipMemcpyHostToDevice));
    Executable executable(graph);
    executable.run();
    CHECK_EQ(READ_INT(allocation.dptr), 42);
    HIP_FAILS(hipGraphLaunch(executable, nullptr), hipErrorInvalidValue);
    HIP_OK(hipFreeAsync(allocation.dptr, nullptr));
    executable.run();
    HIP_OK(hipFree(allocation.dptr));
}

CASE(the_drawing_names_the_kernels_and_has_the_edges) {
    Stream stream;
    Graph graph(stream, [&] { add<<<1, 1, 0, stream>>>(nullptr, 0), multiply<<<1, 1, 0, stream>>>(nullptr, 0); });
    const std::string text = capture_stdout([&] { HIP_OK(hipGraphDebugDotPrint(graph, "/dev/stdout", 0)); });
    for (const char *part : {"digraph", "add", "multiply", "->"}) CHECK(contains(text, part));
}
