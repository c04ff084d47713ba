// Copies and fills.

#include "support.h"

namespace {

size_t some_count() { return usually<size_t>(1 + draw_below(one_of({8, 300, 20000})), {0}); }

// Two buffers that are not the same.
struct Ends {
    const Buffer &from, &to;

    Ends(unsigned kinds, size_t size) : from(some_buffer(kinds, size)), to(other_than(from, kinds, size)) {}

    static const Buffer &other_than(const Buffer &buffer, unsigned kinds, size_t size) {
        const Buffer &other = some_buffer(kinds, size);
        return &other == &buffer ? new_buffer(kinds, size) : other;
    }

    bool has_gpu() const { return (from.kind | to.kind) & (vram | far); }

    // The CPU copies between host buffers, and cannot use a GPU's address for them.
    char *place(const Buffer &buffer, size_t size) const {
        return (has_gpu() ? buffer.start_for_gpus : buffer.start) + buffer.some_offset(size);
    }
};

// The signals of one asynchronous copy. Those that it waits for are set only after the call.
struct Signals {
    std::vector<hsa_signal_t> after;
    hsa_signal_value_t initial = one_of({1, 1, 3});
    hsa_signal_t done = new_signal(initial);

    Signals() {
        for (int count = one_of({0, 0, 1, 3}); count--;)
            after.push_back(new_signal(one_in(2), one_of<int>({0, HSA_AMD_SIGNAL_AMD_GPU_ONLY})));
    }

    uint32_t count() const { return after.size(); }

    const hsa_signal_t *list() const {
        return after.empty() ? usually<const hsa_signal_t *>(nullptr, {&done}) : or_null(after.data());
    }

    void judge(const Call &call, const Buffer &to, bool is_empty) const {
        for (hsa_signal_t signal : after) hsa_signal_store_screlease(signal, 0);
        if (call && !is_empty) await_value(done, initial - 1);
        call.effect("data", to.contents());
        call.effect("signal", hsa_signal_load_scacquire(done));
        // The other runtime may have been allowed to refuse the copy.
        to.scramble();
    }
};

} // namespace

OPERATION(hsa_memory_copy, 4) {
    size_t size = some_count();
    Ends ends(any_memory, size);
    // Given a lock's host address, AMD's runtime locks that with another size, which it cannot undo.
    CALL(hsa_memory_copy, or_null(ends.place(ends.to, size)), or_null(ends.place(ends.from, size)), size)
        .effect("data", ends.to.contents());
}

// Too many words for the buffer, now and then.
OPERATION(hsa_amd_memory_fill, 4) {
    size_t count = some_count() % 3000;
    const Buffer &buffer = some_buffer(usually<unsigned>(for_gpus, {pageable}), count * 4);
    char *start = buffer.start_for_gpus + usually<size_t>(buffer.some_offset(count * 4, 4), {1});
    CALL(hsa_amd_memory_fill, or_null(start), uint32_t(draw()), usually(count, {buffer.size / 4 + 1}))
        .effect("data", buffer.contents());
}

OPERATION(hsa_amd_memory_async_copy, 6) {
    size_t size = some_count();
    Ends ends(for_gpus, size);
    Signals signals;
    Call call = CALL(hsa_amd_memory_async_copy, ends.place(ends.to, size), ends.to.owner(), or_null(ends.place(ends.from, size)),
                     ends.from.owner(), size, signals.count(), signals.list(), or_none(signals.done));
    signals.judge(call, ends.to, size == 0);
}

OPERATION(hsa_amd_memory_async_copy_on_engine, 3) {
    size_t size = some_count();
    Ends ends(for_gpus, size);
    if (!ends.has_gpu()) return;
    Signals signals;
    auto engine = hsa_amd_sdma_engine_id_t(usually(one_of({1, 2}), {0, 3, 1 << 15}));
    Call call = CALL(hsa_amd_memory_async_copy_on_engine, ends.place(ends.to, size), ends.to.owner(), ends.place(ends.from, size),
                     ends.from.owner(), size, signals.count(), signals.list(), signals.done, engine, one_in(2));
    signals.judge(call, ends.to, size == 0);
}

OPERATION(engines, 2) {
    hsa_agent_t to = some_agent(), from = or_none(some_agent());
    uint32_t mask = 99;
    // An engine counts as busy for a moment after its last copy has ended.
    CALL(hsa_amd_memory_copy_engine_status, to, from, &mask).effect("has others than the first two", mask > 3);
#if HSA_7
    if (to.handle != machine.cpu.handle || from.handle != machine.cpu.handle)
        CALL(hsa_amd_memory_get_preferred_copy_engine, to, from, &mask).effect("mask", mask);
#endif
}

OPERATION(hsa_amd_memory_async_copy_rect, 4) {
    auto some_corner = [] { return hsa_dim3_t{uint32_t(draw_below(9)), uint32_t(draw_below(3)), uint32_t(draw_below(2))}; };
    hsa_dim3_t range = {usually<uint32_t>(1 + draw_below(40), {0}), uint32_t(1 + draw_below(4)), one_of({1u, 1u, 2u})};
    hsa_dim3_t to_corner = some_corner(), from_corner = some_corner();
    Ends ends(for_gpus, 3 * 128 * 8 + 16);
    auto some_side = [](const Buffer &buffer) {
        size_t pitch = one_in(3) ? usually<size_t>(48, {8, 50}) : 128;
        size_t slice = one_in(3) ? usually<size_t>(pitch * 6, {0, pitch}) : pitch * 8;
        hsa_pitched_ptr_t side = {buffer.start_for_gpus + (one_in(30) ? 1 : 0), pitch, slice};
        note(side.base, "pitch", pitch, "slice", slice);
        return side;
    };
    hsa_pitched_ptr_t to = some_side(ends.to), from = some_side(ends.from);
    note(range, "to", to_corner, "from", from_corner);
    Signals signals;
    Call call = CALL(hsa_amd_memory_async_copy_rect, &to, &to_corner, &from, &from_corner, &range, some_gpu(),
                     usually(one_of({hsaHostToDevice, hsaDeviceToHost, hsaDeviceToDevice}), {hsaHostToHost}), signals.count(),
                     signals.list(), signals.done);
    signals.judge(call, ends.to, range.x == 0);
}

OPERATION(copy_times, 2) {
    Ends ends(for_gpus, 100);
    hsa_signal_t done = new_signal(1);
    bool is_on = !one_in(4);
    Call enable = CALL(hsa_amd_profiling_async_copy_enable, is_on);
    MUST(hsa_amd_memory_async_copy(ends.place(ends.to, 100), ends.to.owner(), ends.place(ends.from, 100), ends.from.owner(),
                                   100, 0, nullptr, done));
    await_value(done);
    hsa_amd_profiling_async_copy_time_t time = {};
    note(is_on ? "timed" : "untimed");
    Call call = CALL(hsa_amd_profiling_get_async_copy_time, done, or_null(&time));
    joint_effect({enable, call}, "has times in order", 0 < time.start && time.start <= time.end);
    MUST(hsa_amd_profiling_async_copy_enable(false));
}
