// The nodes that allocate and free, and the memory that graphs hold.

#include "graph.h"

namespace {

constexpr size_t words_size = 32 * sizeof(unsigned);

// Starts a step's accounts afresh.
void reset_accounts() {
    settle();
    MUST(hipDeviceGraphMemTrim(0));
    uint64_t zero = 0;
    for (auto highest : {hipGraphMemAttrUsedMemHigh, hipGraphMemAttrReservedMemHigh}) MUST(hipDeviceSetGraphMemAttribute(0, highest, &zero));
}

uint64_t account(hipGraphMemAttributeType which) { return FETCH(uint64_t, hipDeviceGetGraphMemAttribute(0, which, &got)); }

void judge_accounts(const Call &call) {
    call.effect("used", account(hipGraphMemAttrUsedMemCurrent));
    call.held("most used", account(hipGraphMemAttrUsedMemHigh), 0);
    call.held("reserved", account(hipGraphMemAttrReservedMemCurrent), 0);
    call.held("most reserved", account(hipGraphMemAttrReservedMemHigh), 0);
}

size_t some_size() { return one_of<size_t>({words_size, 5000, 1 << 20}); }

hipMemAllocNodeParams some_allocation() {
    hipMemAllocNodeParams it = {};
    it.poolProps.allocType = usually(hipMemAllocationTypePinned, {hipMemAllocationTypeInvalid});
    it.poolProps.location = {some_location_type(), usually(0, {-1, device_count})};
    it.bytesize = usually(some_size(), {0});
    return it;
}

// Fills a workspace, mixes it and copies it out.
hipGraphNode_t add_work(hipGraph_t graph, hipGraphNode_t last, void *workspace, const Buffer &result) {
    hipMemsetParams fill = {workspace, 4, 1, 0, unsigned(draw()), 32};
    last = FETCH(hipGraphNode_t, hipGraphAddMemsetNode(&got, graph, &last, 1, &fill));
    last = Mix(workspace, 32).add_to(graph, {last});
    return FETCH(hipGraphNode_t, hipGraphAddMemcpyNode1D(&got, graph, &last, 1, result.start, workspace, words_size, hipMemcpyDefault));
}

} // namespace

OPERATION(workspaces, 2) {
    reset_accounts();
    Buffer &result = some_words();
    Graph graph;
    Nodes last;
    std::vector<Call> calls;
    for (size_t count = 1 + draw_below(2); count--;) {
        hipMemAllocNodeParams allocation = some_allocation(), given = {};
        hipGraphNode_t node;
        calls.push_back(CALL(hipGraphAddMemAllocNode, or_null(&node), graph.handle, last.data(), last.size(), or_null(&allocation)));
        if (!calls.back()) return;
        void *workspace = allocation.dptr, *freed = nullptr;
        CALL(hipGraphMemAllocNodeGetParams, node, or_null(&given)).effect("parameters", given.bytesize, given.dptr == workspace);
        if (one_in(8)) CALL(hipGraphDestroyNode, node);
        last = {add_work(graph.handle, node, workspace, result)};
        void *address = or_null(workspace);
        calls.push_back(one_in(3) ? CALL(hipDrvGraphAddMemFreeNode, &node, graph.handle, last.data(), 1, address)
                                  : CALL(hipGraphAddMemFreeNode, &node, graph.handle, last.data(), 1, address));
        if (!calls.back()) return;
        CALL(hipGraphMemFreeNodeGetParams, usually(node, {last[0]}), or_null(&freed)).effect("address", freed == workspace);
        last = {node};
    }
    Executable executable(graph.handle), second;
    Graph clone(nullptr);
    if (one_in(8)) CALL(hipGraphClone, &clone.handle, graph.handle);
    if (one_in(8)) CALL(hipGraphInstantiate, &second.handle, graph.handle, nullptr, nullptr, 0);
    for (size_t launches = 1 + draw_below(2); launches--;) judge_accounts(TRY_UNCAPTURED(hipGraphLaunch, executable.handle, some_stream()));
    joint_effect(calls, "data", result.changes());
}

OPERATION(allocation_left_by_a_graph, 1) {
    reset_accounts();
    Buffer &result = some_words();
    hipStream_t stream = some_created_stream();
    Graph graph(nullptr);
    MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    void *workspace = FETCH(void *, hipMallocAsync(&got, some_size(), stream));
    MUST(hipMemsetAsync(workspace, draw(), words_size, stream));
    MUST(hipStreamEndCapture(stream, &graph.handle));
    Executable executable;
    MUST(hipGraphInstantiateWithFlags(&executable.handle, graph.handle, one_of({0, int(hipGraphInstantiateFlagAutoFreeOnLaunch)})));
    for (size_t launches = 1 + draw_below(2); launches--;) judge_accounts(TRY_UNCAPTURED(hipGraphLaunch, executable.handle, stream));
    MUST(hipMemcpy(result.start, workspace, words_size, hipMemcpyDefault)), settle();
    note("of a graph");
    Call call = one_in(2) ? TRY_UNCAPTURED(hipFreeAsync, workspace, stream) : TRY_UNCAPTURED(hipFree, workspace);
    call.effect("data", result.changes());
    judge_accounts(call);
}

OPERATION(accounts, 1) {
    reset_accounts();
    auto which = [] { return hipGraphMemAttributeType(usually<int>(draw_below(4), {4})); };
    uint64_t bytes = usually(0, {1});
    judge_accounts(CALL(hipDeviceSetGraphMemAttribute, some_device(), which(), or_null(&bytes)));
    judge_accounts(TRY(hipDeviceGraphMemTrim, some_device()));
    CALL(hipDeviceGetGraphMemAttribute, usually(0, {-1, device_count}), which(), or_null(Out<uint64_t>("bytes", 7)));
}
