// Streams, and what can be put in one besides copies, fills and kernels.

#include "support.h"

namespace {

// Describes a stream that `call` has made, and destroys it.
void judge_creation(const Call &call, hipStream_t stream) {
    call.effect("flags", FETCH(unsigned, hipStreamGetFlags(stream, &got)));
    call.effect("priority", FETCH(int, hipStreamGetPriority(stream, &got)));
    MUST(hipStreamDestroy(stream));
}

unsigned some_flags() { return usually<unsigned>(draw_below(2), {2, 3}); }

// A word that the host and the device can both read, or one in any memory.
struct Word {
    Buffer &buffer = some_buffer(usually<unsigned>(kernel_memory | registered, {pageable}), 16);
    char *address = or_null(buffer.somewhere(8, 8));

    Word() { buffer.scramble(); }
    bool can_be_captured() const { return false; }
    void judge(const Call &call) const { call.effect("data", buffer.changes()); }
};

} // namespace

TRIED(hipStreamCreate, 1, or_null(Out(judge_creation)))
TRIED(hipStreamCreateWithFlags, 1, or_null(Out(judge_creation)), some_flags())

OPERATION(hipStreamCreateWithPriority, 1) {
    CALL(hipStreamCreateWithPriority, or_null(Out(judge_creation)), some_flags(), int(draw_below(7)) - 3);
    CALL(hipDeviceGetStreamPriorityRange, or_null(Out("least", 7)), or_null(Out("greatest", 7)));
}

OPERATION(compute_unit_masks, 1) {
    hipStream_t stream;
    uint32_t mask[3] = {usually<uint32_t>(draw(), {0}), usually<uint32_t>(draw(), {0}), 1}, found[3] = {};
    note(digest(mask, sizeof mask));
    Call made = CALL(hipExtStreamCreateWithCUMask, or_null(&stream), usually(2u, {0, 1, 3}), or_null(mask));
    Call call = CALL(hipExtStreamGetCUMask, made ? stream : some_stream(), usually(3u, {0, 1, 2}), or_null(found));
    joint_effect({made, call}, "mask", digest(found, sizeof found));
    if (made) judge_creation(made, stream);
}

OPERATION(hipStreamDestroy, 2) {
    hipStream_t stream = some_stream();
    Buffer &buffer = scrambled(some_buffer(on_device));
    Call call = [&] {
        Busy busy(one_in(4) ? some_stream() : stream);
        MUST(hipMemsetAsync(buffer.start, 1, buffer.size, stream));
        Call call = CALL(hipStreamDestroy, stream);
        call.fact("blocking", busy.verdict());
        return call;
    }();
    if (call) disown(stream);
    call.effect("data", buffer.changes());
}

OPERATION(queries, 3) {
    hipStream_t stream = some_stream();
    CALL(hipStreamGetFlags, stream, or_null(Out("answer", 7u)));
    CALL(hipStreamGetFlags_spt, stream, or_null(Out("answer", 7u)));
    CALL(hipStreamGetPriority, stream, or_null(Out("answer", 7)));
    CALL(hipStreamGetPriority_spt, stream, or_null(Out("answer", 7)));
    CALL(hipStreamGetDevice, stream, or_null(Out("answer", 7)));
    CALL(hipGetStreamDeviceId, stream);
#if HIP_VERSION_MAJOR >= 7
    unsigned long long id = 0;
    Call call = CALL(hipStreamGetId, stream, or_null(&id));
    call.effect("is the other's", id == FETCH(unsigned long long, hipStreamGetId(some_stream(), &got)));
#endif
}

#if HIP_VERSION_MAJOR >= 7
OPERATION(attributes, 1) {
    hipStream_t stream = some_stream(), other = some_stream();
    auto some_attribute = [] { return usually(hipStreamAttributeSynchronizationPolicy, {hipStreamAttributePriority, hipStreamAttributeMemSyncDomain}); };
    hipStreamAttrValue value = {}, usual = {};
    usual.syncPolicy = hipSyncPolicyAuto;
    value.syncPolicy = hipSynchronizationPolicy(draw_below(6));
    CALL(hipStreamSetAttribute, stream, some_attribute(), or_null(&value));
    CALL(hipStreamCopyAttributes, other, stream);
    Call call = CALL(hipStreamGetAttribute, other, some_attribute(), or_null(&value));
    call.effect("answer", value.priority);
    for (hipStream_t it : {stream, other}) MUST(hipStreamSetAttribute(it, hipStreamAttributeSynchronizationPolicy, &usual));
}
#endif

// One stream is busy, and another, or the same, is asked about or waited for.
#define AWAIT(function, weight, ...) \
    OPERATION(function, weight) { \
        hipStream_t stream = some_stream(), other = one_in(2) ? stream : some_stream(); \
        Busy busy(other); \
        note("behind busy", other); \
        CALL(function, __VA_ARGS__).effect("blocking", busy.verdict()); \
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
    note("behind busy", first);
    Call call = CALL(hipMemsetAsync, buffer.start, 0, buffer.size, second);
    MUST(hipStreamSynchronize(second));
    call.effect("order", busy.verdict());
}

struct HostCalls {
    int count = 0;

    void judge(const Call &call) const { call.effect("calls", count); }
};

static void count(void *calls) { ++*static_cast<int *>(calls); }
static void count_if_sound(hipStream_t, hipError_t status, void *calls) { *static_cast<int *>(calls) += status == hipSuccess; }

JUDGED(hipLaunchHostFunc, 2, HostCalls(), some_stream(), or_null(count), &it.count)
JUDGED(hipLaunchHostFunc_spt, 2, HostCalls(), some_stream(), or_null(count), &it.count)
JUDGED(hipStreamAddCallback, 2, HostCalls(), some_stream(), or_null(count_if_sound), &it.count, usually(0u, {1}))
JUDGED(hipStreamAddCallback_spt, 2, HostCalls(), some_stream(), or_null(count_if_sound), &it.count, usually(0u, {1}))
JUDGED(hipStreamWriteValue32, 2, Word(), some_stream(), it.address, uint32_t(draw()), usually(0u, {1}))
JUDGED(hipStreamWriteValue64, 2, Word(), some_stream(), it.address, draw(), usually(0u, {1}))

// A wait for a word that may pass the test already, and that later has every value that could.
#define WAIT_FOR_VALUE(function, Value) \
    OPERATION(function, 2) { \
        auto *word = reinterpret_cast<Value *>(some_buffer(pinned, 8).start); \
        Value value = 1 + draw_below(6), mask = usually<Value>(-1, {7}); \
        unsigned test = usually<unsigned>(draw_below(4), {4}); \
        hipStream_t stream = some_stream(); \
        note("of", *word = draw_below(8)); \
        Call call = CALL(function, stream, or_null(word), value, test, mask); \
        int is_late = 0; \
        { \
            Gatekeeper keeper(&is_late); \
            while (!__atomic_load_n(&is_late, __ATOMIC_ACQUIRE) && hipStreamQuery(stream)) usleep(100); \
            call.effect("order", keeper.verdict()); \
        } \
        __atomic_store_n(word, test == hipStreamWaitValueNor ? 0 : value, __ATOMIC_RELEASE); \
        settle(); \
    }

WAIT_FOR_VALUE(hipStreamWaitValue32, uint32_t)
WAIT_FOR_VALUE(hipStreamWaitValue64, uint64_t)

OPERATION(hipStreamBatchMemOp, 1) {
    Buffer &buffer = scrambled(some_buffer(pinned | on_device, 16));
    hipStreamBatchMemOpParams operations[2] = {};
    operations[0].writeValue = {hipStreamMemOpWriteValue32, buffer.start, {uint32_t(draw())}};
    operations[1].writeValue = {hipStreamMemOpWriteValue64, buffer.start + 8};
    operations[1].writeValue.value64 = draw();
    Call call = TRY_UNCAPTURED(hipStreamBatchMemOp, some_stream(), usually(2u, {1}), or_null(operations), usually(0u, {1}));
    call.effect("data", buffer.changes());
}
