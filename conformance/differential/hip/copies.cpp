// Copies of a range of bytes.

#include "copies.h"

constexpr size_t device_variable_size = 256;

namespace {

size_t some_size() {
    if (one_in(60)) return one_of({1 << 20, (1 << 20) + 1});
    return usually<size_t>(1 + draw_below(one_of({8, 300, 5000})), {0});
}

struct Copy {
    size_t size = some_size();
    Buffer &target, &source;
    char *to, *from;
    hipMemcpyKind kind;

    explicit Copy(unsigned targets = any_memory, unsigned sources = any_memory)
        : target(with_room(usually<unsigned>(targets, {any_memory}), size)),
          source(with_room(usually<unsigned>(sources, {any_memory}), size)), to(or_null(target.somewhere(size))),
          from(or_null(source.somewhere(size))), kind(some_kind(target, source)) {
        target.scramble(), source.scramble();
    }

    bool can_be_captured() const { return are_near(target, source); }

    void judge(const Call &call) const {
        bool overlaps = &target == &source && to != from && size_t(std::abs(to - from)) < size;
        if (!overlaps) call.effect("data", target.changes());
    }
};

// A part of the device's variable, or now and then what is none.
struct Symbol {
    const void *symbol = usually<const void *>(device_variable, {nullptr, &device_variable_size});
    size_t size = usually<size_t>(1 + draw_below(100), {0, device_variable_size, device_variable_size + 1});
    size_t offset = usually<size_t>(draw_below(100), {0, device_variable_size});
    Buffer variable = {nullptr, device_variable_size, on_device};
    Buffer &other = some_buffer(any_memory & ~on_other_device, size);
    char *address = or_null(other.somewhere(size));

    Symbol() {
        MUST(hipGetSymbolAddress((void **)&variable.start, device_variable));
        variable.scramble(), other.scramble();
    }
};

struct SymbolCopy : Symbol {
    const Buffer &target, &source;
    hipMemcpyKind kind = some_kind(target, source);

    explicit SymbolCopy(bool to_symbol) : target(to_symbol ? variable : other), source(to_symbol ? other : variable) {}

    // AMD's runtime captures a copy with a symbol unchecked, and crashes when it launches a bad one.
    bool can_be_captured() const { return address && size && kind == true_kind(target.kind, source.kind); }
    void judge(const Call &call) const { call.effect("data", target.changes()); }
};

} // namespace

EVERY_FORM(JUDGED, hipMemcpy, 12, Copy(), it.to, it.from, it.size, it.kind)
JUDGED(hipMemcpyWithStream, 4, Copy(), it.to, it.from, it.size, it.kind, some_stream())
ALSO_ASYNC(JUDGED, hipMemcpyHtoD, 2, Copy(device_memory, host_memory), it.to, it.from, it.size)
ALSO_ASYNC(JUDGED, hipMemcpyDtoH, 2, Copy(host_memory, device_memory), it.to, it.from, it.size)
ALSO_ASYNC(JUDGED, hipMemcpyDtoD, 2, Copy(device_memory, device_memory), it.to, it.from, it.size)
ALSO_ASYNC(JUDGED, hipMemcpyPeer, 3, Copy(device_memory, device_memory), it.to, some_device(), it.from, some_device(), it.size)
EVERY_FORM(JUDGED, hipMemcpyToSymbol, 2, SymbolCopy(true), it.symbol, it.address, it.size, it.offset, it.kind)
EVERY_FORM(JUDGED, hipMemcpyFromSymbol, 2, SymbolCopy(false), it.address, it.symbol, it.size, it.offset, it.kind)

OPERATION(symbol_queries, 2) {
    Symbol it;
    void *address = nullptr;
    TRY(hipGetSymbolAddress, or_null(&address), it.symbol).effect("is the variable", address == it.variable.start);
    CALL(hipGetSymbolSize, or_null(Out<size_t>("size")), it.symbol);
}

// Whether a copy that involves the other device's memory waits for that device's null stream.
OPERATION(behind_the_other_device, 4) {
    Copy copy;
    bool is_async = one_in(2);
    hipStream_t stream = some_stream();
    copy.judge([&] {
        Busy busy = Busy::other_device();
        Call call = is_async ? CALL(hipMemcpyAsync, copy.to, copy.from, copy.size, copy.kind, stream)
                             : CALL(hipMemcpy, copy.to, copy.from, copy.size, copy.kind);
        call.fact("blocking", busy.verdict());
        MUST(hipStreamSynchronize(is_async ? stream : nullptr));
        call.fact("order", busy.verdict());
        return call;
    }());
}

#if HIP_VERSION_MAJOR >= 7
OPERATION(hipMemcpyBatchAsync, 2) {
    Copy copy;
    Buffer &second = scrambled(new_buffer(on_device, 64));
    char bytes[64] = "the second copy";
    void *to[] = {copy.to, second.start}, *from[] = {copy.from, bytes};
    size_t sizes[] = {copy.size, sizeof bytes}, failed = 7;
    note(text(copy.to) + " from " + text(copy.from) + ", " + text(copy.size));
    Call call = TRY_UNCAPTURED(hipMemcpyBatchAsync, or_null(to), or_null(from), or_null(sizes), usually<size_t>(2, {0, 1}),
                               nullptr, nullptr, 0, or_null(&failed), some_stream());
    call.fact("failed", failed);
    copy.judge(call);
    call.effect("second", second.changes());
}
#endif
