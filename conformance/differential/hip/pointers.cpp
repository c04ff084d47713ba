// What a program can ask about memory, and advise.

#include "support.h"

namespace {

// An address in any kind of memory, or null.
struct Subject {
    Buffer &buffer;
    char *address = or_null(buffer.somewhere(1));

    explicit Subject(unsigned kinds = any_memory) : buffer(some_buffer(kinds)) {}

    // Registered memory may have another address on the GPU.
    std::string name(const void *answer) const { return answer && buffer.kind == registered ? "registered" : text(answer); }
};

hipPointer_attribute some_attribute() {
    return hipPointer_attribute(usually<int>(1 + draw_below(HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE), {0, 18}));
}

// Starts with every bit set, to show how many bytes an answer has.
struct Answer {
    uint64_t bits = UINT64_MAX;

    std::string describe(hipPointer_attribute attribute, const Subject &subject) const {
        if (bits == UINT64_MAX) return "unwritten";
        switch (attribute) {
        case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER:
        case HIP_POINTER_ATTRIBUTE_HOST_POINTER:
        case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR: return subject.name((void *)bits);
        case HIP_POINTER_ATTRIBUTE_CONTEXT: return text(bits != 0);
        case HIP_POINTER_ATTRIBUTE_BUFFER_ID: return text(uint32_t(bits) != 0);
        default: return digest(&bits, sizeof bits);
        }
    }
};

size_t some_length(const Subject &it) {
    size_t rest = it.address ? it.buffer.start + it.buffer.size - it.address : 1;
    return usually<size_t>(rest, {0, 1, rest + 1});
}

int some_location() { return usually<int>(some_device(), {hipCpuDeviceId, -3}); }

// The advice changes no contents.
struct Advised : Subject {
    Advised() : Subject(usually<unsigned>(managed, {pinned | on_device})) { buffer.scramble(); }
    void judge(const Call &call) const { call.effect("data", buffer.changes()); }
};

hipMemoryAdvise some_advice() { return hipMemoryAdvise(1 + draw_below(hipMemAdviseUnsetAccessedBy)); }

} // namespace

OPERATION(hipPointerGetAttributes, 4) {
    Subject it;
    hipPointerAttribute_t found = {};
    Call call = TRY(hipPointerGetAttributes, or_null(&found), it.address);
    call.effect("type", found.type), call.effect("device", found.device), call.effect("managed", found.isManaged);
    call.effect("on the device", it.name(found.devicePointer)), call.effect("on the host", found.hostPointer);
    call.effect("flags", found.allocationFlags);
}

OPERATION(hipPointerGetAttribute, 8) {
    Subject it;
    Answer answer;
    hipPointer_attribute attribute = some_attribute();
    CALL(hipPointerGetAttribute, or_null(&answer), attribute, it.address).effect("answer", answer.describe(attribute, it));
}

OPERATION(hipDrvPointerGetAttributes, 6) {
    Subject it;
    Answer answer;
    hipPointer_attribute attribute = some_attribute();
    void *answers[] = {&answer};
    note("attribute", attribute);
    Call call = CALL(hipDrvPointerGetAttributes, usually(1u, {0}), or_null(&attribute), or_null(answers), it.address);
    call.effect("answer", answer.describe(attribute, it));
}

OPERATION(hipPointerSetAttribute, 2) {
    Subject it;
    unsigned value = usually(1u, {0, 2});
    note("to", value);
    Call call = CALL(hipPointerSetAttribute, or_null(&value), usually(HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, {some_attribute()}), it.address);
    if (!call) return;
    call.effect("is set", FETCH(bool, hipPointerGetAttribute(&got, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, it.address)));
    value = 0;
    MUST(hipPointerSetAttribute(&value, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, it.address));
}

OPERATION(ranges, 4) {
    Subject it;
    void *start = nullptr;
    size_t size = 7;
    Call call = CALL(hipMemGetAddressRange, &start, &size, it.address);
    call.effect("start", start), call.effect("size", size);
    CALL(hipMemPtrGetInfo, it.address, &size).effect("size", size);
}

OPERATION(host_queries, 4) {
    Subject it;
    void *on_the_device = nullptr;
    CALL(hipHostGetDevicePointer, or_null(&on_the_device), it.address, usually(0u, {1})).effect("address", it.name(on_the_device));
    CALL(hipHostGetFlags, or_null(Out<unsigned>("flags")), it.address);
}

OPERATION(hipMemAdvise, 2) {
    hipMemoryAdvise advice = some_advice();
    Advised it;
    it.judge(TRY(hipMemAdvise, it.address, some_length(it), advice, some_location()));
}

JUDGED(hipMemPrefetchAsync, 2, Advised(), it.address, some_length(it), some_location(), some_stream())

OPERATION(hipStreamAttachMemAsync, 2) {
    unsigned flags = usually<unsigned>(one_of({hipMemAttachGlobal, hipMemAttachHost, hipMemAttachSingle}), {0, 3});
    Advised it;
    it.judge(TRY(hipStreamAttachMemAsync, some_stream(), it.address, usually<size_t>(0, {it.buffer.size, 1}), flags));
}

OPERATION(coherency, 2) {
    Subject it(pinned | device_memory);
    uint32_t mode = 9;
    void *answers[] = {&mode, &mode, &mode, &mode};
    size_t size = sizeof mode;
    hipMemRangeAttribute attribute = hipMemRangeAttributeCoherencyMode;
    Call call = CALL(hipMemRangeGetAttribute, or_null(&mode), usually(size, {0}), attribute, it.address, usually<size_t>(1, {0}));
    call.effect("mode", mode);
    CALL(hipMemRangeGetAttributes, answers, &size, &attribute, usually<size_t>(1, {0}), it.address, 1).effect("mode", mode);
}

#if HIP_VERSION_MAJOR >= 7
static hipMemLocation some_place() { return {usually(hipMemLocationTypeDevice, {hipMemLocationTypeHost}), some_device()}; }

OPERATION(hipMemAdvise_v2, 1) {
    hipMemoryAdvise advice = some_advice();
    Advised it;
    it.judge(TRY(hipMemAdvise_v2, it.address, some_length(it), advice, some_place()));
}

JUDGED(hipMemPrefetchAsync_v2, 1, Advised(), it.address, some_length(it), some_place(), usually(0u, {1}), some_stream())
#endif
