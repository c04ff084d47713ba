// Signals, waiting for them, and handlers.

#include "support.h"

namespace {

hsa_signal_value_t some_operand() { return usually<hsa_signal_value_t>(int(draw_below(8)) - 2, {INT64_MIN, INT64_MAX, 1L << 32}); }
hsa_signal_condition_t some_condition() { return hsa_signal_condition_t(draw_below(4)); }
hsa_wait_state_t some_state() { return one_of({HSA_WAIT_STATE_BLOCKED, HSA_WAIT_STATE_ACTIVE}); }
uint64_t some_attributes() { return one_of<uint64_t>({0, 0, 0, HSA_AMD_SIGNAL_AMD_GPU_ONLY, HSA_AMD_SIGNAL_IPC}); }

hsa_signal_value_t current(hsa_signal_t signal) { return hsa_signal_load_relaxed(signal); }
void judge_atomic(const Call &call, hsa_signal_t signal) { call.effect("value", current(signal)); }

hsa_signal_t some_signal() {
    auto &signals = per_sequence<std::vector<hsa_signal_t>>();
    if (signals.empty() || one_in(4)) signals.push_back(new_signal(some_operand(), some_attributes()));
    return one_of(signals);
}

// A value of which `condition` holds, or does not, against zero.
hsa_signal_value_t value_for(hsa_signal_condition_t condition, bool holds) {
    const hsa_signal_value_t satisfying[] = {0, 5, -1, 2}, failing[] = {3, 0, 0, -4};
    return (holds ? satisfying : failing)[condition];
}

// Signals with a condition each, of which those that `holds` picks are met.
struct Conditions {
    // With more, AMD's runtime writes far enough past an array to corrupt its heap.
    uint32_t count = 1 + draw_below(3);
    std::vector<hsa_signal_t> signals;
    std::vector<hsa_signal_condition_t> conditions;
    std::vector<hsa_signal_value_t> zeros = std::vector<hsa_signal_value_t>(count);

    template <class Holds> explicit Conditions(Holds holds) {
        for (uint32_t index = 0; index < count; index++) {
            conditions.push_back(some_condition());
            signals.push_back(new_signal(value_for(conditions.back(), holds(index, count)), some_attributes()));
        }
    }
};

} // namespace

#define WAIT(function) [](auto it) { CALL(function, it, some_condition(), some_operand(), one_of({0, 1000}), some_state()); },
// How a wait is given `all`.
#define CONDITIONS all.count, all.signals.data(), all.conditions.data(), all.zeros.data()

OPERATION(atomics, 8) {
    static const std::vector<void (*)(hsa_signal_t)> atomics = {
        LOADS(LOAD, hsa_signal_load)
        LOADS(WAIT, hsa_signal_wait)
        STORES(CHANGE, hsa_signal_store)
        CHANGE(hsa_signal_silent_store_relaxed)
        CHANGE(hsa_signal_silent_store_screlease)
        UPDATES(CHANGE, hsa_signal_add)
        UPDATES(CHANGE, hsa_signal_subtract)
        UPDATES(CHANGE, hsa_signal_and)
        UPDATES(CHANGE, hsa_signal_or)
        UPDATES(CHANGE, hsa_signal_xor)
        UPDATES(CHANGE, hsa_signal_exchange)
        UPDATES(COMPARE_AND_SWAP, hsa_signal_cas)
    };
    for (int count = 0; count < 8; count++) one_of(atomics)(some_signal());
}

OPERATION(create, 3) {
    std::vector<hsa_agent_t> consumers = {or_none(some_agent()), some_agent()};
    consumers.resize(draw_below(3));
    uint32_t count = consumers.size();
    hsa_signal_t signal;
    note(consumers);
    Call call = one_in(2) ? CALL(hsa_signal_create, some_operand(), count, or_null(consumers.data()), or_null(&signal))
                          : CALL(hsa_amd_signal_create, some_operand(), count, or_null(consumers.data()),
                                 usually(some_attributes(), {64}), &signal);
    if (!call) return;
    call.effect("value", current(signal));
    volatile hsa_signal_value_t *pointer = nullptr;
    if (Call found = CALL(hsa_amd_signal_value_pointer, signal, or_null(&pointer))) {
        *pointer = some_operand();
        found.effect("value", current(signal));
    }
    if (one_in(10)) CALL(hsa_signal_destroy, hsa_signal_t{});
    MUST(hsa_signal_destroy(signal));
}

// A handler keeps its signal until it has run.
OPERATION(hsa_signal_destroy, 1) {
    hsa_signal_t done = new_signal(-1), signal = FETCH(hsa_signal_t, hsa_signal_create(draw_below(100), 0, nullptr, &got));
    hsa_amd_signal_handler pass_on = [](hsa_signal_value_t value, void *done) {
        return hsa_signal_store_screlease({uintptr_t(done)}, value), false;
    };
    MUST(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_GTE, 0, pass_on, reinterpret_cast<void *>(done.handle)));
    Call call = CALL(hsa_signal_destroy, signal);
    while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_GTE, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) < 0) {}
    call.effect("what its handler saw", current(done));
}

OPERATION(hsa_amd_signal_wait_any, 2) {
    Conditions all([](uint32_t index, uint32_t count) { return index + 1 == count || one_in(2); });
    const char *label = current(all.signals[0]) == value_for(all.conditions[0], true) ? "first signal's value" : "later signal's value";
    CALL(hsa_amd_signal_wait_any, CONDITIONS, UINT64_MAX, some_state(), or_null(Out<hsa_signal_value_t>(label, 99)));
}

OPERATION(hsa_amd_signal_wait_all, 2) {
    Conditions all([](uint32_t, uint32_t) { return true; });
    std::vector<hsa_signal_value_t> values(all.count, 99);
    CALL(hsa_amd_signal_wait_all, CONDITIONS, UINT64_MAX, some_state(), or_null(values.data())).effect("values", values);
}

OPERATION(wait_in_vain, 1) {
    Conditions all([](uint32_t, uint32_t) { return false; });
    hsa_signal_value_t values[4];
    hsa_wait_state_t state = some_state();
    // AMD's release 7 crashes when a wait for any times out.
    if (!HSA_7 && one_in(2)) CALL(hsa_amd_signal_wait_any, CONDITIONS, 1000, state, values);
    else CALL(hsa_amd_signal_wait_all, CONDITIONS, 1000, state, values);
}

OPERATION(groups, 2) {
    Conditions all([](uint32_t index, uint32_t count) { return index + 1 == count || one_in(2); });
    hsa_signal_group_t group;
    Call create = CALL(hsa_signal_group_create, usually(all.count, {0}), all.signals.data(), usually(1, {0}), &machine.cpu, &group);
    if (!create) return;
    hsa_signal_t signal = {};
    hsa_signal_value_t value = 99;
    Call wait = one_in(2) ? CALL(hsa_signal_group_wait_any_relaxed, group, all.conditions.data(), all.zeros.data(),
                                 some_state(), &signal, or_null(&value))
                          : CALL(hsa_signal_group_wait_any_scacquire, or_none(group), all.conditions.data(), all.zeros.data(),
                                 some_state(), &signal, &value);
    joint_effect({create, wait}, "signal", signal);
    wait.effect(signal.handle == all.signals[0].handle ? "first signal's value" : "later signal's value", value);
    CALL(hsa_signal_group_destroy, group).effect("a member's value", current(all.signals[0]));
}

OPERATION(hsa_amd_signal_async_handler, 3) {
    struct Seen {
        hsa_signal_t signal, done = new_signal(1);
        int calls_left = 1 + draw_below(3);
        std::vector<hsa_signal_value_t> values;
    };
    hsa_signal_condition_t condition = some_condition();
    Seen seen = {new_signal(value_for(condition, one_in(2)), some_attributes())};
    hsa_amd_signal_handler handler = [](hsa_signal_value_t value, void *data) {
        Seen &seen = *static_cast<Seen *>(data);
        seen.values.push_back(value);
        return --seen.calls_left ? true : (hsa_signal_store_screlease(seen.done, 0), false);
    };
    Call call = CALL(hsa_amd_signal_async_handler, seen.signal, condition, 0, or_null(handler), &seen);
    if (!call) return;
    hsa_signal_store_screlease(seen.signal, value_for(condition, true));
    await_value(seen.done);
    call.effect("values", seen.values);
}

OPERATION(hsa_amd_async_function, 1) {
    hsa_signal_t signal = new_signal(5);
    void (*function)(void *) = [](void *signal) { hsa_signal_subtract_screlease({uintptr_t(signal)}, 5); };
    Call call = CALL(hsa_amd_async_function, or_null(function), reinterpret_cast<void *>(signal.handle));
    if (call) await_value(signal);
    call.effect("value", current(signal));
}
