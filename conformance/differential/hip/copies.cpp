// Copies of a range of bytes.

#include "copies.h"

extern const void *const device_variable;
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

    void judge(const Call &call) const {
        bool overlaps = &target == &source && to != from && size_t(abs(to - from)) < size;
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

    // AMD's runtime captures a copy with a symbol unchecked, and crashes when it launches a bad one.
    bool can_be_captured(hipMemcpyKind kind, hipMemcpyKind truth) const { return address && size && kind == truth; }
};

} // namespace

#define COPY(function, weight, ...) \
    OPERATION(function, weight) { \
        Copy copy; \
        copy.judge(TRY_IF(are_near(copy.target, copy.source), function, copy.to, copy.from, copy.size, copy.kind __VA_OPT__(, ) __VA_ARGS__)); \
    }

COPY(hipMemcpy, 12)
COPY(hipMemcpy_spt, 2)
COPY(hipMemcpyWithStream, 4, some_stream())
COPY(hipMemcpyAsync, 12, some_stream())
COPY(hipMemcpyAsync_spt, 2, some_stream())

#define DIRECTED_COPY(function, targets, sources, ...) \
    OPERATION(function, 2) { \
        Copy copy(targets, sources); \
        copy.judge(TRY_IF(are_near(copy.target, copy.source), function, copy.to, copy.from, copy.size __VA_OPT__(, ) __VA_ARGS__)); \
    }

DIRECTED_COPY(hipMemcpyHtoD, device_memory, host_memory)
DIRECTED_COPY(hipMemcpyDtoH, host_memory, device_memory)
DIRECTED_COPY(hipMemcpyDtoD, device_memory, device_memory)
DIRECTED_COPY(hipMemcpyHtoDAsync, device_memory, host_memory, some_stream())
DIRECTED_COPY(hipMemcpyDtoHAsync, host_memory, device_memory, some_stream())
DIRECTED_COPY(hipMemcpyDtoDAsync, device_memory, device_memory, some_stream())

#define PEER_COPY(function, ...) \
    OPERATION(function, 3) { \
        Copy copy(device_memory, device_memory); \
        copy.judge(TRY_IF(are_near(copy.target, copy.source), function, copy.to, some_device(), copy.from, some_device(), copy.size __VA_OPT__(, ) __VA_ARGS__)); \
    }

PEER_COPY(hipMemcpyPeer)
PEER_COPY(hipMemcpyPeerAsync, some_stream())

// The function takes the symbol and the other place's address as `target_argument` and `source_argument`.
#define SYMBOL_COPY(function, target, source, target_argument, source_argument, ...) \
    OPERATION(function, 2) { \
        Symbol it; \
        hipMemcpyKind kind = some_kind(it.target, it.source); \
        Call call = TRY_IF(it.can_be_captured(kind, true_kind(it.target, it.source)), function, it.target_argument, it.source_argument, it.size, it.offset, kind __VA_OPT__(, ) __VA_ARGS__); \
        call.effect("data", it.target.changes()); \
    }
#define COPY_TO_SYMBOL(function, ...) SYMBOL_COPY(function, variable, other, symbol, address, __VA_ARGS__)
#define COPY_FROM_SYMBOL(function, ...) SYMBOL_COPY(function, other, variable, address, symbol, __VA_ARGS__)

COPY_TO_SYMBOL(hipMemcpyToSymbol)
COPY_TO_SYMBOL(hipMemcpyToSymbol_spt)
COPY_TO_SYMBOL(hipMemcpyToSymbolAsync, some_stream())
COPY_TO_SYMBOL(hipMemcpyToSymbolAsync_spt, some_stream())
COPY_FROM_SYMBOL(hipMemcpyFromSymbol)
COPY_FROM_SYMBOL(hipMemcpyFromSymbol_spt)
COPY_FROM_SYMBOL(hipMemcpyFromSymbolAsync, some_stream())
COPY_FROM_SYMBOL(hipMemcpyFromSymbolAsync_spt, some_stream())

OPERATION(symbol_queries, 2) {
    Symbol it;
    void *address = nullptr;
    size_t size = 0;
    Call call = TRY(hipGetSymbolAddress, or_null(&address), it.symbol);
    call.effect("is the variable", address == it.variable.start);
    call = CALL(hipGetSymbolSize, or_null(&size), it.symbol);
    call.effect("size", size);
}

// Whether a copy that involves the other device's memory waits for that device's null stream.
OPERATION(behind_the_other_device, 4) {
    Copy copy;
    bool is_async = one_in(2);
    hipStream_t stream = some_stream();
    Call call = [&] {
        MUST(hipSetDevice(1));
        Busy busy(nullptr);
        MUST(hipSetDevice(0));
        note("behind device 1");
        Call call = is_async ? CALL(hipMemcpyAsync, copy.to, copy.from, copy.size, copy.kind, stream)
                             : CALL(hipMemcpy, copy.to, copy.from, copy.size, copy.kind);
        call.fact("blocking", std::string(busy.verdict()));
        MUST(hipStreamSynchronize(is_async ? stream : nullptr));
        call.fact("order", std::string(busy.verdict()));
        return call;
    }();
    copy.judge(call);
}

#if HIP_VERSION_MAJOR >= 7
OPERATION(hipMemcpyBatchAsync, 2) {
    Copy copy;
    Buffer &second = new_buffer(on_device, 64);
    second.scramble();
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
