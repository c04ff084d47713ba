// Stream capture: what it records, and what each mode forbids.

#include "graph.h"

#include <thread>

namespace {

hipStreamCaptureMode some_mode() { return hipStreamCaptureMode(draw_below(3)); }

// Streams and events for one step, since AMD's runtime remembers a capture that has failed.
struct Stage {
    hipStream_t origin = make_stream(), side = make_stream();
    std::vector<hipEvent_t> events;

    ~Stage() {
        for (hipStream_t stream : {origin, side}) forget(stream), (void)hipStreamDestroy(stream);
        for (hipEvent_t event : events) (void)hipEventDestroy(event);
    }

    static hipStream_t make_stream() {
        hipStream_t stream;
        const bool is_blocking = one_in(2);
        MUST(hipStreamCreateWithFlags(&stream, is_blocking ? hipStreamDefault : hipStreamNonBlocking));
        name(stream, is_blocking ? "blocking" : "non-blocking");
        return stream;
    }

    hipEvent_t new_event() { return MUST(hipEventCreate(&events.emplace_back())), events.back(); }

    hipEvent_t record(hipStream_t stream) {
        hipEvent_t event = new_event();
        MUST(hipEventRecord(event, stream));
        return event;
    }

    void follow(hipStream_t later, hipStream_t earlier) { MUST(hipStreamWaitEvent(later, record(earlier), 0)); }
};

std::string status_of(hipStream_t stream) {
    hipStreamCaptureStatus status;
    MUST(hipStreamIsCapturing(stream, &status));
    return text(status);
}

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

// Ends the capture, and says what it made.
std::string end(hipStream_t stream, Graph &graph, std::vector<Call> &calls) {
    hipGraph_t made;
    calls.push_back(one_in(3) ? CALL(hipStreamEndCapture_spt, stream, &made) : CALL(hipStreamEndCapture, stream, &made));
    return calls.back() ? shape_of(graph.handle = made) : "nothing";
}

Call begin(hipStream_t stream, hipStreamCaptureMode mode) {
    return one_in(3) ? CALL(hipStreamBeginCapture_spt, stream, mode) : CALL(hipStreamBeginCapture, stream, mode);
}

// A call that a capture may forbid.
Call disturb(Stage &stage, hipEvent_t captured, hipEvent_t earlier, hipStream_t idle, void *words) {
    void *memory = nullptr;
    switch (draw_below(12)) {
    case 0: return CALL(hipStreamSynchronize, stage.origin);
    case 1: return CALL(hipStreamQuery, stage.origin);
    case 2: return CALL(hipStreamSynchronize, idle);
    case 3: return CALL(hipStreamQuery, idle);
    case 4: return CALL(hipDeviceSynchronize);
    case 5: return note("captured"), CALL(hipEventSynchronize, captured);
    case 6: return note("captured"), CALL(hipEventQuery, captured);
    case 7: return note("recorded earlier"), CALL(hipEventSynchronize, earlier);
    case 8: return note("recorded earlier"), CALL(hipEventQuery, earlier);
    case 9: return note("in a capture"), CALL(hipMemset, words, 0, 4);
    case 10: return CALL(hipFree, memory);
    default: return CALL(hipStreamAddCallback, stage.origin, +[](hipStream_t, hipError_t, void *) {}, nullptr, 0);
    }
}

} // namespace

// Two streams, each with half of the words while they are apart.
OPERATION(fork_and_join, 4) {
    Buffer &buffer = some_words();
    Stage stage;
    Graph graph(nullptr);
    std::vector<Call> calls = {begin(stage.origin, usually(some_mode(), {hipStreamCaptureMode(3)}))};
    if (!calls[0]) return;
    hipGraph_t so_far;
    tail_of(stage.origin, &so_far);
    auto work = [&](hipStream_t stream, char *start, unsigned count) {
        for (size_t kernels = draw_below(3); kernels--;) MUST(Mix(start, count).launch(stream));
    };
    MUST(Mix(buffer.start, 32).launch(stage.origin));
    if (one_in(3)) {
        stage.follow(stage.side, stage.origin);
        work(stage.origin, buffer.start, 16), work(stage.side, buffer.start + 64, 16);
        if (one_in(8)) CALL(hipStreamEndCapture, stage.side, &graph.handle), graph.handle = nullptr;
        if (!one_in(6)) stage.follow(stage.origin, stage.side), work(stage.origin, buffer.start, 32);
    }
    if (one_in(8)) begin(stage.origin, some_mode());
    ask_about(usually(stage.origin, {stage.side, nullptr}), so_far);
    std::string outcome = end(stage.origin, graph, calls);
    if (graph.handle) Executable(graph.handle).run();
    for (const Call &call : calls) call.effect("outcome", outcome + buffer.changes());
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
    Stage stage;
    Graph graph(nullptr), other;
    hipGraph_t so_far;
    MUST(hipStreamBeginCapture(stage.origin, some_mode()));
    tail_of(stage.origin, &so_far);
    Nodes chosen;
    for (size_t count = draw_below(4); count--;) {
        if (one_in(3)) chosen.push_back(Mix().add_to(so_far, one_in(2) ? tail_of(stage.origin, &so_far) : Nodes{}));
        else if (MUST(Mix().launch(stage.origin)), one_in(2)) chosen.push_back(tail_of(stage.origin, &so_far)[0]);
    }
    if (one_in(8)) chosen.push_back(one_of<hipGraphNode_t>({nullptr, Mix().add_to(other.handle), chosen.empty() ? nullptr : chosen[0]}));
    std::vector<Call> calls = {CALL(hipStreamUpdateCaptureDependencies, stage.origin, or_null(chosen.data()), chosen.size(), usually(one_of({0u, 1u}), {2}))};
    if (one_in(2)) MUST(Mix().launch(stage.origin));
    const std::string shape = end(stage.origin, graph, calls);
    for (const Call &call : calls) call.effect("shape", shape);
}

OPERATION(hipStreamBeginCaptureToGraph, 2) {
    Buffer &buffer = some_words();
    Stage stage;
    Graph graph;
    hipGraphNode_t first = Mix(buffer.start, 16).add_to(graph.handle);
    const bool follows = !one_in(4);
    std::vector<Call> calls = {CALL(hipStreamBeginCaptureToGraph, stage.origin, or_null(graph.handle), follows ? or_null(&first) : nullptr,
                                    nullptr, usually<size_t>(follows, {0}), some_mode())};
    if (!calls[0]) return;
    size_t after = tail_of(stage.origin, &graph.handle).size();
    MUST(Mix(buffer.start + (after ? 0 : 64), 16).launch(stage.origin));
    const std::string shape = end(stage.origin, graph, calls);
    Executable(graph.handle).run();
    for (const Call &call : calls) call.effect("outcome", shape + buffer.changes());
}

OPERATION(external_events, 1) {
    Stage stage;
    Graph graph(nullptr);
    hipEvent_t awaited = stage.new_event(), recorded = stage.new_event();
    MUST(hipStreamBeginCapture(stage.origin, some_mode()));
    std::vector<Call> calls = {CALL(hipStreamWaitEvent, stage.origin, awaited, hipEventWaitExternal)};
    MUST(Mix().launch(stage.origin));
    calls.push_back(CALL(hipEventRecordWithFlags, recorded, stage.origin, one_of({hipEventRecordDefault, hipEventRecordExternal})));
    const std::string shape = end(stage.origin, graph, calls);
    for (const Call &call : calls) call.effect("shape", shape);
}

// Some thread, in some mode, makes a call during a capture in some mode.
OPERATION(modes, 5) {
    Buffer &buffer = some_words();
    Stage stage;
    Graph graph(nullptr);
    hipEvent_t earlier = stage.record(stage.side);
    settle();
    const hipStreamCaptureMode mode = some_mode();
    const bool is_elsewhere = one_in(3);
    MUST(hipStreamBeginCapture(stage.origin, mode));
    MUST(Mix().launch(stage.origin));
    hipEvent_t captured = stage.record(stage.origin);
    std::vector<Call> calls;
    auto act = [&] {
        hipStreamCaptureMode wanted = usually(some_mode(), {hipStreamCaptureMode(3)}), own = wanted;
        Call exchange = CALL(hipThreadExchangeStreamCaptureMode, or_null(&own));
        exchange.effect("earlier mode", own);
        note("capture mode " + text(mode) + " of " + text(stage.origin) + ", thread mode " + text(exchange ? wanted : 0) + (is_elsewhere ? " elsewhere" : ""));
        calls.push_back(disturb(stage, captured, earlier, stage.side, buffer.start));
        if (exchange) (void)hipThreadExchangeStreamCaptureMode(&own);
    };
    is_elsewhere ? std::thread(act).join() : act();
    calls[0].fact("capture", status_of(stage.origin));
    calls[0].fact("next launch", Mix().launch(stage.origin));
    end(stage.origin, graph, calls);
}
