// Stream capture: what it records, and what each mode forbids.

#include "graph.h"

#include <thread>

namespace {

hipStreamCaptureMode some_mode() { return hipStreamCaptureMode(draw_below(3)); }

// Streams and events for one step, since AMD's runtime remembers a capture that has failed.
struct Stage {
    hipStream_t origin = new_stream(one_in(2)), side = new_stream(one_in(2));
    std::vector<hipEvent_t> events;

    ~Stage() {
        for (hipStream_t stream : {origin, side}) forget(stream), (void)hipStreamDestroy(stream);
        for (hipEvent_t event : events) (void)hipEventDestroy(event);
    }

    hipEvent_t new_event() { return MUST(hipEventCreate(&events.emplace_back())), events.back(); }

    hipEvent_t record(hipStream_t stream) {
        hipEvent_t event = new_event();
        MUST(hipEventRecord(event, stream));
        return event;
    }

    void follow(hipStream_t later, hipStream_t earlier) { MUST(hipStreamWaitEvent(later, record(earlier), 0)); }
};

// What a capturing stream's next node would follow.
Nodes tail_of(hipStream_t stream, hipGraph_t *graph) {
    hipStreamCaptureStatus status;
    const hipGraphNode_t *nodes;
    size_t count;
    MUST(hipStreamGetCaptureInfo_v2(stream, &status, nullptr, graph, &nodes, &count));
    return {nodes, nodes + count};
}

void ask_about(hipStream_t stream, hipGraph_t expected) {
    auto status = hipStreamCaptureStatus(9);
    unsigned long long id = 0;
    hipGraph_t graph = nullptr;
    const hipGraphNode_t *nodes = nullptr;
    size_t count = 0;
    auto *out = or_null(&status);
    const uint64_t way = draw_below(6);
    Call call = way == 0   ? CALL(hipStreamIsCapturing, stream, out)
                : way == 1 ? CALL(hipStreamIsCapturing_spt, stream, out)
                : way == 2 ? CALL(hipStreamGetCaptureInfo, stream, out, or_null(&id))
                : way == 3 ? CALL(hipStreamGetCaptureInfo_spt, stream, out, or_null(&id))
                : way == 4 ? CALL(hipStreamGetCaptureInfo_v2, stream, out, or_null(&id), &graph, &nodes, &count)
                           : CALL(hipStreamGetCaptureInfo_v2_spt, stream, out, or_null(&id), &graph, &nodes, &count);
    call.effect("answer", text(status) + " " + text(id != 0) + " " + text(graph == expected) + " " + positions(nodes_of(expected), {nodes, nodes + count}));
}

Call begin(hipStream_t stream, hipStreamCaptureMode mode) {
    return one_in(3) ? CALL(hipStreamBeginCapture_spt, stream, mode) : CALL(hipStreamBeginCapture, stream, mode);
}

// A capture of the origin, and the calls that have had a part in it.
struct Capture : Stage {
    Graph graph{nullptr};
    std::vector<Call> calls;

    bool add(const Call &call) { return calls.push_back(call), bool(call); }

    // Says what the capture made.
    std::string end() {
        hipGraph_t made;
        Call call = one_in(3) ? CALL(hipStreamEndCapture_spt, origin, &made) : CALL(hipStreamEndCapture, origin, &made);
        return add(call) ? shape_of(graph.handle = made) : "nothing";
    }

    // Ends it, and runs what it made.
    void judge(const Buffer &buffer) {
        const std::string shape = end();
        if (graph.handle) Executable(graph.handle).run();
        joint_effect(calls, "outcome", shape + buffer.changes());
    }
};

// A call that a capture may forbid.
Call disturb(Stage &stage, hipEvent_t captured, hipEvent_t earlier, void *words) {
    switch (draw_below(12)) {
    case 0: return CALL(hipStreamSynchronize, stage.origin);
    case 1: return CALL(hipStreamQuery, stage.origin);
    case 2: return CALL(hipStreamSynchronize, stage.side);
    case 3: return CALL(hipStreamQuery, stage.side);
    case 4: return CALL(hipDeviceSynchronize);
    case 5: return note("captured"), CALL(hipEventSynchronize, captured);
    case 6: return note("captured"), CALL(hipEventQuery, captured);
    case 7: return note("recorded earlier"), CALL(hipEventSynchronize, earlier);
    case 8: return note("recorded earlier"), CALL(hipEventQuery, earlier);
    case 9: return note("in a capture"), CALL(hipMemset, words, 0, 4);
    case 10: return CALL(hipFree, nullptr);
    default: return CALL(hipStreamAddCallback, stage.origin, +[](hipStream_t, hipError_t, void *) {}, nullptr, 0);
    }
}

} // namespace

// Two streams, each with half of the words while they are apart.
OPERATION(fork_and_join, 4) {
    Buffer &buffer = some_words();
    Capture stage;
    if (!stage.add(begin(stage.origin, usually(some_mode(), {hipStreamCaptureMode(3)})))) return;
    hipGraph_t so_far;
    tail_of(stage.origin, &so_far);
    auto work = [&](hipStream_t stream, char *start, unsigned count) {
        for (size_t kernels = draw_below(3); kernels--;) MUST(Mix(start, count).launch(stream));
    };
    MUST(Mix(buffer.start, 32).launch(stage.origin));
    if (one_in(3)) {
        stage.follow(stage.side, stage.origin);
        work(stage.origin, buffer.start, 16), work(stage.side, buffer.start + 64, 16);
        if (one_in(8)) CALL(hipStreamEndCapture, stage.side, &stage.graph.handle), stage.graph.handle = nullptr;
        if (!one_in(6)) stage.follow(stage.origin, stage.side), work(stage.origin, buffer.start, 32);
    }
    if (one_in(8)) begin(stage.origin, some_mode());
    ask_about(usually(stage.origin, {stage.side, nullptr}), so_far);
    stage.judge(buffer);
}

OPERATION(without_a_capture, 1) {
    Graph graph;
    hipGraph_t made;
    ask_about(some_stream(), graph.handle);
    CALL(hipStreamEndCapture, some_stream(), or_null(&made));
    CALL(hipStreamBeginCapture, nullptr, some_mode());
    CALL(hipStreamUpdateCaptureDependencies, some_created_stream(), nullptr, 0, 0);
}

OPERATION(hipStreamUpdateCaptureDependencies, 2) {
    Capture stage;
    Graph other;
    hipGraph_t so_far;
    MUST(hipStreamBeginCapture(stage.origin, some_mode()));
    tail_of(stage.origin, &so_far);
    Nodes chosen;
    for (size_t count = draw_below(4); count--;) {
        if (one_in(3)) chosen.push_back(Mix().add_to(so_far, one_in(2) ? tail_of(stage.origin, &so_far) : Nodes{}));
        else if (MUST(Mix().launch(stage.origin)), one_in(2)) chosen.push_back(tail_of(stage.origin, &so_far)[0]);
    }
    if (one_in(8)) chosen.push_back(one_of<hipGraphNode_t>({nullptr, Mix().add_to(other.handle), chosen.empty() ? nullptr : chosen[0]}));
    stage.add(CALL(hipStreamUpdateCaptureDependencies, stage.origin, or_null(chosen.data()), chosen.size(), usually(one_of({0u, 1u}), {2})));
    if (one_in(2)) MUST(Mix().launch(stage.origin));
    joint_effect(stage.calls, "shape", stage.end());
}

OPERATION(hipStreamBeginCaptureToGraph, 2) {
    Buffer &buffer = some_words();
    Capture stage;
    hipGraph_t graph = stage.graph.handle = FETCH(hipGraph_t, hipGraphCreate(&got, 0));
    hipGraphNode_t first = Mix(buffer.start, 16).add_to(graph);
    const bool follows = !one_in(4);
    if (!stage.add(CALL(hipStreamBeginCaptureToGraph, stage.origin, or_null(graph), follows ? or_null(&first) : nullptr,
                        nullptr, usually<size_t>(follows, {0}), some_mode()))) return;
    size_t after = tail_of(stage.origin, &graph).size();
    MUST(Mix(buffer.start + (after ? 0 : 64), 16).launch(stage.origin));
    stage.judge(buffer);
}

OPERATION(external_events, 1) {
    Capture stage;
    hipEvent_t awaited = stage.new_event(), recorded = stage.new_event();
    MUST(hipStreamBeginCapture(stage.origin, some_mode()));
    stage.add(CALL(hipStreamWaitEvent, stage.origin, awaited, hipEventWaitExternal));
    MUST(Mix().launch(stage.origin));
    stage.add(CALL(hipEventRecordWithFlags, recorded, stage.origin, one_of({hipEventRecordDefault, hipEventRecordExternal})));
    joint_effect(stage.calls, "shape", stage.end());
}

// Some thread, in some mode, makes a call during a capture in some mode.
OPERATION(modes, 5) {
    Buffer &buffer = some_words();
    Capture stage;
    hipEvent_t earlier = stage.record(stage.side);
    settle();
    const hipStreamCaptureMode mode = some_mode();
    const bool is_elsewhere = one_in(3);
    MUST(hipStreamBeginCapture(stage.origin, mode));
    MUST(Mix().launch(stage.origin));
    hipEvent_t captured = stage.record(stage.origin);
    auto act = [&] {
        hipStreamCaptureMode wanted = usually(some_mode(), {hipStreamCaptureMode(3)}), own = wanted;
        Call exchange = CALL(hipThreadExchangeStreamCaptureMode, or_null(&own));
        exchange.effect("earlier mode", own);
        note("capture mode " + text(mode) + " of " + text(stage.origin) + ", thread mode " + text(exchange ? wanted : 0) + (is_elsewhere ? " elsewhere" : ""));
        stage.add(disturb(stage, captured, earlier, buffer.start));
        if (exchange) (void)hipThreadExchangeStreamCaptureMode(&own);
    };
    is_elsewhere ? std::thread(act).join() : act();
    stage.calls[0].fact("capture", FETCH(hipStreamCaptureStatus, hipStreamIsCapturing(stage.origin, &got)));
    stage.calls[0].fact("next launch", Mix().launch(stage.origin));
    stage.end();
}
