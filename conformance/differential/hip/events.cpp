// Events.

#include "support.h"

namespace {

void judge_creation(const Call &call, hipEvent_t event) {
    float time;
    MUST(hipEventRecord(event, nullptr));
    MUST(hipEventSynchronize(event));
    call.effect("timing", hipEventElapsedTime(&time, event, event));
    MUST(hipEventDestroy(event));
}

} // namespace

TRIED(hipEventCreate, 1, or_null(Out(judge_creation)))

OPERATION(hipEventCreateWithFlags, 2) {
    unsigned flags = draw_below(4) | usually<unsigned>(0, {hipEventReleaseToDevice, hipEventReleaseToSystem, hipEventDisableSystemFence, 0xc0000000, 8});
    TRY(hipEventCreateWithFlags, or_null(Out(judge_creation)), flags);
}

OPERATION(hipEventDestroy, 2) {
    hipEvent_t event = some_event();
    hipStream_t first = some_created_stream(), second = some_created_stream();
    Busy busy(first);
    MUST(hipEventRecord(event, first));
    MUST(hipStreamWaitEvent(second, event, 0));
    Call call = CALL(hipEventDestroy, or_null(event));
    if (call) disown(event);
    call.fact("blocking", busy.verdict());
    call.effect("its waiter", hipStreamQuery(second));
}

#define RECORD(function, weight, ...) \
    OPERATION(function, weight) { \
        hipEvent_t event = or_null(some_event()); \
        hipStream_t stream = some_stream(), other = one_in(2) ? stream : some_stream(); \
        Busy busy(other); \
        note("behind busy", other); \
        Call call = CALL(function, event, stream __VA_OPT__(, ) __VA_ARGS__); \
        call.fact("blocking", busy.verdict()); \
        Call wait = CALL(hipEventSynchronize, event); \
        call.effect("order", busy.verdict()), wait.effect("then", hipEventQuery(event)); \
    }

RECORD(hipEventRecord, 4)
RECORD(hipEventRecord_spt, 1)
RECORD(hipEventRecordWithFlags, 1, usually<unsigned>(draw_below(2), {2}))

#define WAIT(function, weight) \
    OPERATION(function, weight) { \
        hipEvent_t event = some_event(); \
        hipStream_t first = some_stream(), second = some_stream(); \
        Busy busy(first); \
        if (!one_in(4)) MUST(hipEventRecord(event, first)), note("recorded in", first); \
        Call call = CALL(function, second, or_null(event), usually(0u, {2})); \
        call.fact("blocking", busy.verdict()); \
        MUST(hipStreamSynchronize(second)); \
        call.effect("order", busy.verdict()); \
    }

WAIT(hipStreamWaitEvent, 4)
WAIT(hipStreamWaitEvent_spt, 1)

OPERATION(hipEventQuery, 2) {
    hipEvent_t event = some_event();
    hipStream_t stream = some_stream();
    Busy busy(stream);
    if (one_in(2)) MUST(hipEventRecord(event, stream)), note("pending");
    CALL(hipEventQuery, or_null(event)).effect("blocking", busy.verdict());
}

OPERATION(hipEventElapsedTime, 4) {
    hipEvent_t start = some_event(), end = some_event();
    hipStream_t stream = some_stream();
    bool is_fresh = !one_in(4);
    float time = -1;
    if (is_fresh) MUST(hipEventRecord(start, stream));
    if (one_in(4)) {
        Busy busy(stream);
        MUST(hipEventRecord(end, stream));
        note("pending");
        CALL(hipEventElapsedTime, &time, start, end);
    } else if (is_fresh) {
        MUST(hipEventRecord(end, stream));
    }
    settle();
    Call call = CALL(hipEventElapsedTime, or_null(&time), or_null(start), or_null(end));
    if (is_fresh) call.effect("is plausible", time >= 0 && time < 60000);
}

OPERATION(event_of_another_device, 1) {
    hipEvent_t event = some_event(), far;
    float time;
    OnDevice(1), MUST(hipEventCreate(&far)), MUST(hipEventRecord(far, nullptr));
    MUST(hipEventRecord(event, nullptr));
    settle();
    CALL(hipEventRecord, far, some_stream());
    CALL(hipStreamWaitEvent, some_stream(), far, 0);
    CALL(hipEventElapsedTime, &time, event, far);
    settle();
    MUST(hipEventDestroy(far));
}

OPERATION(shared_events, 1) {
    hipEvent_t event, opened;
    hipIpcEventHandle_t handle;
    unsigned flags = usually<unsigned>(hipEventInterprocess | hipEventDisableTiming, {hipEventInterprocess, hipEventDefault});
    if (!CALL(hipEventCreateWithFlags, &event, flags)) return;
    if (Call call = CALL(hipIpcGetEventHandle, or_null(&handle), or_null(event)))
        call.effect("in its own process", hipIpcOpenEventHandle(&opened, handle));
    MUST(hipEventDestroy(event));
}
