// Streams, the null stream's ordering across threads, events and host callbacks.

#include "graph.h"
#include "threads.h"

CASE(flags_and_priorities) {
    int least, greatest;
    HIP_OK(hipDeviceGetStreamPriorityRange(&least, &greatest));
    CHECK(greatest <= least);
    auto stream = HIP_GET(hipStream_t, hipStreamCreateWithPriority(&out, hipStreamNonBlocking, greatest));
    CHECK_EQ(HIP_GET(unsigned, hipStreamGetFlags(stream, &out)), hipStreamNonBlocking);
    CHECK_EQ(HIP_GET(int, hipStreamGetPriority(stream, &out)), greatest);
    HIP_OK(hipStreamDestroy(stream));
    HIP_FAILS(hipStreamCreateWithFlags(&stream, 0xff), hipErrorInvalidValue);
}

CASE_WITH(LogAndStream, query_does_not_wait) {
    Event done;
    HIP_OK(hipStreamQuery(stream));
    HIP_OK(hipEventQuery(done));
    log.append_held(1, stream);
    HIP_OK(hipEventRecord(done, stream));
    HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
    HIP_FAILS(hipEventQuery(done), hipErrorNotReady);
    log.release();
    HIP_OK(hipEventSynchronize(done));
    CHECK_EQ(log.digits(), 1);
    HIP_OK(hipEventQuery(done));
}

CASE_WITH(LogAndStream, null_stream_waits_for_another_threads_stream) {
    in_another_thread([&] { log.append_held(1, stream); });
    log.append(2, nullptr);
    CHECK_EQ(log.release_and_finish(), 12);
}

CASE_WITH(LogAndStream, streams_wait_for_another_threads_null_stream) {
    in_another_thread([&] { log.append_held(1, nullptr); });
    log.append(2, stream);
    log.append(3, nullptr);
    CHECK_EQ(log.release_and_finish(), 123);
}

CASE_WITH(LogAndStream, synchronising_the_null_stream_covers_blocking_streams) {
    log.append_held(1, stream);
    pthread_t thread = start_thread([&] { log.release(); });
    HIP_OK(hipStreamSynchronize(nullptr));
    CHECK_EQ(log.digits(), 1);
    join(thread);
}

// In a process of its own, so that the two streams do not share a hardware queue.
ISOLATED_CASE(non_blocking_streams_are_exempt) {
    Log log;
    log.append_held(2, nullptr);
    Stream stream(hipStreamNonBlocking);
    log.append(1, stream);
    HIP_OK(hipStreamSynchronize(stream));
    CHECK_EQ(log.release_and_finish(), 12);
}

CASE(a_stream_waits_for_the_event_as_it_was_recorded) {
    Log log;
    Stream first(hipStreamNonBlocking), second(hipStreamNonBlocking), idle(hipStreamNonBlocking);
    Event event(hipEventDisableTiming);
    log.append_held(1, first);
    event.order(first, second);
    HIP_OK(hipEventRecord(event, idle));
    log.append(2, second);
    CHECK_EQ(log.release_and_finish(), 12);
}

CASE(destroying_a_stream_loses_no_work) {
    Log log;
    {
        Stream stream;
        for (int digit = 1; digit <= 5; digit++) log.append(digit, stream);
    }
    CHECK_EQ(log.release_and_finish(), 12345);
}

CASE_WITH(LogAndStream, elapsed_time_covers_the_kernel) {
    Event start, stop, untimed(hipEventDisableTiming);
    float milliseconds;
    HIP_FAILS(hipEventElapsedTime(&milliseconds, start, stop), hipErrorInvalidHandle);
    long before = harness_milliseconds();
    HIP_OK(hipEventRecord(start, stream));
    HIP_OK(hipEventSynchronize(start));
    log.append_held(1, stream);
    HIP_OK(hipEventRecord(stop, stream));
    HIP_OK(hipEventRecord(untimed, stream));
    HIP_FAILS(hipEventElapsedTime(&milliseconds, start, stop), hipErrorNotReady);
    log.release_and_finish();
    long on_the_host = harness_milliseconds() - before;
    HIP_OK(hipEventElapsedTime(&milliseconds, start, stop));
    CHECK(milliseconds >= 29 && milliseconds <= on_the_host * 1.01 + 2);
    HIP_FAILS(hipEventElapsedTime(&milliseconds, start, untimed), hipErrorInvalidHandle);
}

CASE_WITH(LogAndStream, a_callback_runs_between_its_neighbours) {
    struct Seen {
        Log &log;
        hipStream_t stream = nullptr;
        int digits = -1;
    } seen = {log};
    auto look = [](hipStream_t stream, hipError_t status, void *pointer) {
        CHECK_EQ(status, hipSuccess);
        usleep(30000);
        ((Seen *)pointer)->stream = stream;
        ((Seen *)pointer)->digits = ((Seen *)pointer)->log.digits();
    };
    log.append_held(1, stream);
    HIP_OK(hipStreamAddCallback(stream, look, &seen, 0));
    log.append(2, stream);
    CHECK_EQ(log.release_and_finish(), 12);
    CHECK(seen.digits == 1 && seen.stream == stream);
}

// More streams than there are hardware queues.
CASE(threads_with_their_own_streams) {
    on_threads(12, [] {
        Stream stream(hipStreamNonBlocking);
        DeviceArray<int> counter(1);
        for (int i = 0; i < 200; i++) add_one<<<1, 1, 0, stream>>>(counter);
        int result = 0;
        HIP_OK(hipMemcpyAsync(&result, counter, sizeof result, hipMemcpyDeviceToHost, stream));
        HIP_OK(hipStreamSynchronize(stream));
        CHECK_EQ(result, 200);
    });
}

// HIP 5 numbers the kinds of node from 1, and lays out the properties of memory otherwise.
CASE_WITH(LogAndStream, graphs_and_mappings_follow_the_release) {
    Graph graph(stream, [&] { log.append(4, stream); });
    size_t count = 1;
    auto node = HIP_GET(hipGraphNode_t, hipGraphGetNodes(graph, &out, &count));
    CHECK_EQ(HIP_GET(hipGraphNodeType, hipGraphNodeGetType(node, &out)), hipGraphNodeTypeKernel);
    Executable executable = HIP_GET(hipGraphExec_t, hipGraphInstantiate(&out, graph, nullptr, nullptr, 0));
    for (int launch = 0; launch < 2; launch++) HIP_OK(hipGraphLaunch(executable, stream));
    HIP_OK(hipStreamSynchronize(stream));
    CHECK_EQ(log.digits(), 44);

    hipMemAllocationProp asked = {}, told = {};
    asked.type = hipMemAllocationTypePinned;
    asked.location.type = hipMemLocationTypeDevice;
    size_t size = HIP_GET(size_t, hipMemGetAllocationGranularity(&out, &asked, hipMemAllocationGranularityMinimum));
    auto memory = HIP_GET(hipMemGenericAllocationHandle_t, hipMemCreate(&out, size, &asked, 0));
    HIP_OK(hipMemGetAllocationPropertiesFromHandle(&told, memory));
    CHECK(told.type == asked.type && told.location.type == asked.location.type);
    HIP_OK(hipMemRelease(memory));
}
