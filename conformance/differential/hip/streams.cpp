// Streams, and what can be put in one besides copies, fills and kernels.

#include <unistd.h>

#include "support.h"

namespace {

// Describes a stream that `call` may have made, and destroys it.
void judge_creation(const Call &call, hipStream_t stream) {
    if (!call) return;
    unsigned flags;
    int priority;
    MUST(hipStreamGetFlags(stream, &flags));
    MUST(hipStreamGetPriority(stream, &priority));
    call.effect("flags", flags), call.effect("priority", priority);
    MUST(hipStreamDestroy(stream));
}

unsigned some_flags() { return usually<unsigned>(draw_below(2), {2, 3}); }

// A word that the host and the device can both read, or one in any memory.
struct Word {
    Buffer &buffer = some_buffer(usually<unsigned>(kernel_memory | registered, {pageable}), 16);
    char *address = or_null(buffer.somewhere(8, 8));

    Word() { buffer.scramble(); }
};

} // namespace

OPERATION(hipStreamCreate, 1) {
    hipStream_t stream;
    Call call = TRY(hipStreamCreate, or_null(&stream));
    judge_creation(call, stream);
}

OPERATION(hipStreamCreateWithFlags, 1) {
    hipStream_t stream;
    Call call = TRY(hipStreamCreateWithFlags, or_null(&stream), some_flags());
    judge_creation(call, stream);
}

OPERATION(hipStreamCreateWithPriority, 1) {
    hipStream_t stream;
    Call call = CALL(hipStreamCreateWithPriority, or_null(&stream), some_flags(), int(draw_below(7)) - 3);
    judge_creation(call, stream);
    int least = 7, greatest = 7;
    call = CALL(hipDeviceGetStreamPriorityRange, or_null(&least), or_null(&greatest));
    call.effect("least", least), call.effect("greatest", greatest);
}

OPERATION(compute_unit_masks, 1) {
    hipStream_t stream;
    uint32_t mask[3] = {usually<uint32_t>(draw(), {0}), usually<uint32_t>(draw(), {0}), 1}, found[3] = {};
    note(digest(mask, sizeof mask));
    Call made = CALL(hipExtStreamCreateWithCUMask, or_null(&stream), usually(2u, {0, 1, 3}), or_null(mask));
    Call call = CALL(hipExtStreamGetCUMask, made ? stream : some_stream(), usually(3u, {0, 1, 2}), or_null(found));
    made.effect("mask", digest(found, sizeof found)), call.effect("mask", digest(found, sizeof found));
    judge_creation(made, stream);
}

OPERATION(hipStreamDestroy, 2) {
    hipStream_t stream = some_stream();
    Buffer &buffer = some_buffer(on_device);
    buffer.scramble();
    Call call = [&] {
        Busy busy(one_in(4) ? some_stream() : stream);
        MUST(hipMemsetAsync(buffer.start, 1, buffer.size, stream));
        Call call = CALL(hipStreamDestroy, stream);
        call.fact("blocking", std::string(busy.verdict()));
        return call;
    }();
    if (call) disown(stream);
    call.effect("data", buffer.changes());
}

#define ASK(function, Answer) \
    { \
        Answer answer = 7; \
        Call call = CALL(function, stream, or_null(&answer)); \
        call.effect("answer", answer); \
    }

OPERATION(queries, 3) {
    hipStream_t stream = some_stream();
    ASK(hipStreamGetFlags, unsigned)
    ASK(hipStreamGetFlags_spt, unsigned)
    ASK(hipStreamGetPriority, int)
    ASK(hipStreamGetPriority_spt, int)
    ASK(hipStreamGetDevice, int)
    CALL(hipGetStreamDeviceId, stream);
#if HIP_VERSION_MAJOR >= 7
    unsigned long long id = 0, other_id = 0;
    Call call = CALL(hipStreamGetId, stream, or_null(&id));
    MUST(hipStreamGetId(some_stream(), &other_id));
    call.effect("is the other's", id == other_id);
#endif
}

// One stream is busy, and another, or the same, is asked about or waited for.
#define AWAIT(function, weight, ...) \
    OPERATION(function, weight) { \
        hipStream_t stream = some_stream(), other = one_in(2) ? stream : some_stream(); \
        (void)stream; \
        Busy busy(other); \
        note("behind busy " + text(other)); \
        Call call = CALL(function, __VA_ARGS__); \
        call.effect("blocking", std::string(busy.verdict())); \
    }

AWAIT(hipStreamSynchronize, 3, stream)
AWAIT(hipStreamSynchronize_spt, 1, stream)
AWAIT(hipStreamQuery, 3, stream)
AWAIT(hipStreamQuery_spt, 1, stream)
AWAIT(hipDeviceSynchronize, 1)

// Whether work in one stream follows earlier work in another.
OPERATION(implicit_order, 4) {
    hipStream_t first = some_stream(), second = some_stream();
    Buffer &buffer = some_buffer(on_device);
    Busy busy(first);
    note("behind busy " + text(first));
    Call call = CALL(hipMemsetAsync, buffer.start, 0, buffer.size, second);
    MUST(hipStreamSynchronize(second));
    call.effect("order", std::string(busy.verdict()));
}

#define HOST_FUNCTION(function, ...) \
    OPERATION(function, 2) { \
        static int calls; \
        calls = 0; \
        Call call = TRY(function, some_stream(), __VA_ARGS__); \
        call.effect("calls", calls); \
    }

static void count(void *calls) { ++*static_cast<int *>(calls); }
static void count_if_sound(hipStream_t, hipError_t status, void *calls) { *static_cast<int *>(calls) += status == hipSuccess; }

HOST_FUNCTION(hipLaunchHostFunc, or_null(count), &calls)
HOST_FUNCTION(hipLaunchHostFunc_spt, or_null(count), &calls)
HOST_FUNCTION(hipStreamAddCallback, or_null(count_if_sound), &calls, usually(0u, {1}))
HOST_FUNCTION(hipStreamAddCallback_spt, or_null(count_if_sound), &calls, usually(0u, {1}))

#define WRITE_VALUE(function, Value) \
    OPERATION(function, 2) { \
        Word word; \
        Call call = TRY_UNCAPTURED(function, some_stream(), word.address, Value(draw()), usually(0u, {1})); \
        call.effect("data", word.buffer.changes()); \
    }

WRITE_VALUE(hipStreamWriteValue32, uint32_t)
WRITE_VALUE(hipStreamWriteValue64, uint64_t)

// A wait for a word that may pass the test already, and that later has every value that could.
#define WAIT_FOR_VALUE(function, Value) \
    OPERATION(function, 2) { \
        auto *word = reinterpret_cast<Value *>(some_buffer(pinned, 8).start); \
        Value value = 1 + draw_below(6), mask = usually<Value>(-1, {7}); \
        unsigned test = usually<unsigned>(draw_below(4), {4}); \
        hipStream_t stream = some_stream(); \
        note("of " + text(*word = draw_below(8))); \
        Call call = CALL(function, stream, or_null(word), value, test, mask); \
        int is_late = 0; \
        { \
            Gatekeeper keeper(&is_late); \
            while (!__atomic_load_n(&is_late, __ATOMIC_ACQUIRE) && hipStreamQuery(stream)) usleep(100); \
            call.effect("order", std::string(keeper.verdict())); \
        } \
        __atomic_store_n(word, test == hipStreamWaitValueNor ? 0 : value, __ATOMIC_RELEASE); \
        settle(); \
    }

WAIT_FOR_VALUE(hipStreamWaitValue32, uint32_t)
WAIT_FOR_VALUE(hipStreamWaitValue64, uint64_t)

OPERATION(hipStreamBatchMemOp, 1) {
    Buffer &buffer = some_buffer(pinned | on_device, 16);
    buffer.scramble();
    hipStreamBatchMemOpParams operations[2] = {};
    operations[0].writeValue = {hipStreamMemOpWriteValue32, buffer.start, {uint32_t(draw())}};
    operations[1].writeValue = {hipStreamMemOpWriteValue64, buffer.start + 8};
    operations[1].writeValue.value64 = draw();
    Call call = TRY_UNCAPTURED(hipStreamBatchMemOp, some_stream(), usually(2u, {1}), or_null(operations), usually(0u, {1}));
    call.effect("data", buffer.changes());
}
