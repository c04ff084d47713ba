// Queues, their indices, and the packets that they run.

#include "support.h"

namespace {

std::string describe(const hsa_queue_t &queue) {
    uint8_t first_packet = *static_cast<uint8_t *>(queue.base_address);
    return text(std::vector<uint32_t>{queue.type, queue.features, queue.size, first_packet});
}

// The sequence's own queue, whose settings it may change.
struct OwnQueue {
    hsa_queue_t *queue = new_queue();

    OwnQueue() { name(queue, "queue"); }
    ~OwnQueue() { hsa_queue_destroy(queue); }
};

hsa_queue_t *own_queue() { return per_sequence<OwnQueue>().queue; }

// What a kernel on `queue` makes of a buffer.
std::string work_of(hsa_queue_t *queue) {
    uint32_t items = 1 + draw_below(200);
    const Buffer &buffer = some_buffer(for_gpus, 4 * items);
    await_value(dispatch(queue, shared_executable(), usually("mix", {"mix_privately"}), items, buffer.start_for_gpus, draw()));
    return buffer.contents();
}

uint64_t some_operand() { return usually<uint64_t>(draw_below(4), {UINT64_MAX, 1L << 32}); }
uint64_t current(hsa_queue_t *queue) { return hsa_queue_load_write_index_relaxed(queue); }
std::string indices_of(hsa_queue_t *queue) { return phrase(hsa_queue_load_read_index_relaxed(queue), "to", current(queue)); }
void judge_atomic(const Call &call, hsa_queue_t *queue) { call.effect("indices", indices_of(queue)); }

} // namespace

OPERATION(hsa_queue_create, 2) {
    hsa_agent_t agent = or_none(usually(some_gpu(), {machine.cpu}));
    uint32_t size = usually(64 << draw_below(4), {0, 1, 32, 100, 1 << 30});
    hsa_queue_type32_t type = usually<int>(draw_below(2), {HSA_QUEUE_TYPE_COOPERATIVE, 3});
    uint32_t private_size = usually(one_of({0u, UINT32_MAX}), {1 << 20});
    hsa_queue_t *queue;
    Call call = CALL(hsa_queue_create, agent, agent.handle ? size : 64, agent.handle ? type : 0, nullptr, nullptr, private_size,
                     UINT32_MAX, &queue);
    if (!call) return;
    // AMD's runtime keeps the cooperative queue, and its packets, when nobody is using it.
    if (type != HSA_QUEUE_TYPE_COOPERATIVE) call.effect("queue", describe(*queue) + indices_of(queue));
    if (agent.handle == machine.gpus[0].handle) call.effect("data", work_of(queue));
    if (one_in(10)) CALL(hsa_queue_destroy, nullptr);
    MUST(hsa_queue_destroy(queue));
}

// Nothing that a queue has yet to start is run after it has been stopped.
OPERATION(stop, 1) {
    hsa_queue_t *queue = new_queue();
    hsa_barrier_and_packet_t barrier = {header_of(HSA_PACKET_TYPE_BARRIER_AND)};
    barrier.dep_signal[0] = new_signal(1), barrier.completion_signal = new_signal(1);
    submit(queue, &barrier);
    bool is_destroyed = one_in(2);
    Call call = is_destroyed ? CALL(hsa_queue_destroy, queue) : CALL(hsa_queue_inactivate, queue);
    hsa_signal_store_screlease(barrier.dep_signal[0], 0);
    work_of(shared_queue());
    call.effect("the waiting packet's signal", hsa_signal_load_scacquire(barrier.completion_signal));
    if (!is_destroyed) MUST(hsa_queue_destroy(queue));
}

// Only on a soft queue may the indices be anything.
OPERATION(indices, 5) {
    static const std::vector<void (*)(hsa_queue_t *)> atomics = {
        LOADS(LOAD, hsa_queue_load_read_index)
        LOADS(LOAD, hsa_queue_load_write_index)
        STORES(CHANGE, hsa_queue_store_read_index)
        STORES(CHANGE, hsa_queue_store_write_index)
        UPDATES(CHANGE, hsa_queue_add_write_index)
        UPDATES(COMPARE_AND_SWAP, hsa_queue_cas_write_index)
    };
    hsa_signal_t doorbell = new_signal(0);
    hsa_queue_t *queue;
    Call call = CALL(hsa_soft_queue_create, or_none(region_of(machine.fine)), usually(1 << draw_below(8), {0, 3}),
                     usually<int>(draw_below(2), {2}), usually(one_of({1, 2, 3}), {0}), or_none(doorbell), &queue);
    if (!call) return;
    call.effect("queue", describe(*queue));
    call.effect("doorbell", queue->doorbell_signal);
    for (int count = 0; count < 8; count++) one_of(atomics)(queue);
    MUST(hsa_queue_destroy(queue));
}

OPERATION(hsa_amd_queue_set_priority, 1) {
    hsa_queue_t *queue = own_queue();
    CALL(hsa_amd_queue_set_priority, or_null(queue), some_member(HSA_AMD_QUEUE_PRIORITY_LOW, HSA_AMD_QUEUE_PRIORITY_HIGH))
        .effect("data", work_of(queue));
}

OPERATION(compute_units, 2) {
    hsa_queue_t *queue = own_queue();
    // RDNA's units come in pairs.
    std::vector<uint32_t> mask = {one_of({0xfu, 0x3c3u, ~0u}), one_of({0u, 0x30u}), 0, one_of({0u, ~0u})}, seen(5, 99);
    note(mask);
    Call set = CALL(hsa_amd_queue_cu_set_mask, queue, usually(32 * (1 + draw_below(4)), {0, 8}), or_null(mask.data()));
    CALL(hsa_amd_queue_cu_get_mask, or_null(queue), 32 * (1 + draw_below(5)), seen.data()).effect("mask", seen);
    set.effect("mask", seen);
    if (one_in(8)) CALL(hsa_amd_queue_cu_get_mask, queue, one_of({0, 8}), seen.data());
}

OPERATION(hsa_amd_queue_get_info, 1) {
    hsa_queue_info_attribute_t attribute = some_member(HSA_AMD_QUEUE_INFO_AGENT, HSA_AMD_QUEUE_INFO_DOORBELL_ID);
    Answer answer;
    Call call = CALL(hsa_amd_queue_get_info, or_null(shared_queue()), attribute, answer.room());
    if (attribute == HSA_AMD_QUEUE_INFO_AGENT) call.effect("answer", answer.as<hsa_agent_t>());
    else call.effect("is zero", answer.as<uint64_t>() == 0);
}

OPERATION(barriers, 3) {
    bool waits_for_all = one_in(2);
    hsa_barrier_and_packet_t barrier = {header_of(waits_for_all ? HSA_PACKET_TYPE_BARRIER_AND : HSA_PACKET_TYPE_BARRIER_OR)};
    hsa_signal_t last = barrier.dep_signal[draw_below(5)] = new_signal(1);
    for (hsa_signal_t &other : barrier.dep_signal)
        if (!other.handle && one_in(2)) other = new_signal(!waits_for_all);
    submit(shared_queue(), &barrier);
    CALL(hsa_signal_store_screlease, last, 0).effect("the next kernel's data", work_of(shared_queue()));
}

OPERATION(dispatch_times, 2) {
    hsa_queue_t *queue = own_queue();
    Call enable = CALL(hsa_amd_profiling_set_profiler_enabled, or_null(queue), one_of({1, 7}));
    if (!enable) return;
    hsa_signal_t done = dispatch(queue, shared_executable(), "mix", 1, some_buffer(vram, 4).start, 1);
    await_value(done);
    hsa_amd_profiling_dispatch_time_t time = {};
    Call call = CALL(hsa_amd_profiling_get_dispatch_time, usually(machine.gpus[0], {machine.cpu, {}}), done, &time);
    joint_effect({enable, call}, "has times in order", 0 < time.start && time.start <= time.end);
    if (!call) return;

    // The ticks are in the signal, where a debugger or profiler reads them.
    uint64_t end_tick = reinterpret_cast<const uint64_t *>(done.handle)[5], end = 0;
    uint64_t second = FETCH(uint64_t, hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &got));
    // The tick differs from run to run, so it is kept out of the record.
    auto convert = [&](hsa_agent_t agent) { return hsa_amd_profiling_convert_tick_to_system_domain(agent, end_tick, &end); };
    Call::make("hsa_amd_profiling_convert_tick_to_system_domain", convert, usually(machine.gpus[0], {machine.cpu}))
        .effect("is the dispatch's end", end + second > time.end && end < time.end + second);
}

// No call of HSA's waits for a kernel that it was not told to wait for.
OPERATION(behind_a_busy_queue, 2) {
    const Buffer &gate = new_buffer(fine, sizeof(int)), &device = new_buffer(vram, 100), &host = new_buffer(coarse, 100);
    void *spare = allocate(machine.vram[0], one_of({page_size, 2 * block_size}));
    hsa_signal_t done = new_signal(1);
    memset(gate.start, 0, sizeof(int));
    hsa_signal_t busy = dispatch(shared_queue(), shared_executable(), "wait_for_gate", 1, gate.start, 0);
    unsigned choice = draw_below(4);
    {
        Gatekeeper keeper(reinterpret_cast<int *>(gate.start));
        Call call = choice == 0   ? CALL(hsa_amd_memory_async_copy, device.start, device.owner(), host.start, host.owner(), 100,
                                         1, &busy, done)
                    : choice == 1 ? CALL(hsa_memory_copy, device.start, host.start, 100)
                    : choice == 2 ? CALL(hsa_amd_memory_fill, device.start, 7, 25)
                                  : CALL(hsa_amd_memory_pool_free, std::exchange(spare, nullptr));
        call.fact("behind a kernel", keeper.verdict());
        if (choice == 0) call.effect("signal, before the kernel's end", hsa_signal_load_scacquire(done));
    }
    await_value(choice == 0 ? done : busy);
    MUST(hsa_amd_memory_pool_free(spare));
}
