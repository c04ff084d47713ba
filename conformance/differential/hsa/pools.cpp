// Pools and regions, their allocations, and what is known of a pointer.

#include "support.h"

namespace {

hsa_amd_memory_pool_t some_pool() { return or_none(one_of(machine.pools)); }

size_t some_size() {
    size_t ordinary = 1 + draw_below(one_of<size_t>({300, 3 * page_size, 3 * block_size}));
    return usually(ordinary, {0, page_size, block_size, block_size + 1, size_t(1) << 50, SIZE_MAX});
}

// A pointer in or just after a buffer, at either of its addresses.
char *some_pointer(const Buffer &buffer) {
    size_t offset = one_of<size_t>({0, 0, draw_below(buffer.size), buffer.size - 1});
    bool is_end_in_own_page = uintptr_t(buffer.start + buffer.size) % page_size != 0;
    if (is_end_in_own_page && one_in(10)) offset = buffer.size, note("just past", buffer.start);
    return one_of({buffer.start, buffer.start_for_gpus}) + offset;
}

// Sorted, since nothing promises an order.
std::vector<std::string> agents_with_access(const void *pointer) {
    hsa_amd_pointer_info_t info = {sizeof info};
    uint32_t count = 0;
    hsa_agent_t *agents = nullptr;
    MUST(hsa_amd_pointer_info(pointer, &info, malloc, &count, &agents));
    std::vector<std::string> names;
    for (uint32_t i = 0; i < count; i++) names.push_back(text(agents[i]));
    free(agents);
    std::ranges::sort(names);
    return names;
}

// Compares a new allocation, and frees it in one of the two ways.
void judge_allocation(const Call &call, void *const &start, size_t size, size_t available_before) {
    if (!call) return;
    name(start, size, "allocation[" + text(size) + "]");
    size_t available_between = available(), sample = std::min<size_t>(size, 100);
    char *last = static_cast<char *>(start) + size - sample;
    call.held("VRAM", available_before - std::min(available_before, available_between), block_size);
    call.effect("offset in its page", uintptr_t(start) % page_size);
    compare_pointer(call, last);
    write_memory(last, sample, draw());
    call.effect("data", read_memory(last, sample));

    void *freed = usually(start, {nullptr, static_cast<char *>(start) + 1});
    Call release = one_in(2) ? CALL(hsa_amd_memory_pool_free, freed) : CALL(hsa_memory_free, freed);
    release.effect("pointer's type", pointer_info(start).type);
    if (freed != start) MUST(hsa_memory_free(start));
    forget(start);
}

} // namespace

ITERATION(iterate_pools, hsa_amd_memory_pool_t, "pools", hsa_amd_agent_iterate_memory_pools, or_none(some_agent()))
ITERATION(iterate_regions, hsa_region_t, "regions", hsa_agent_iterate_regions, or_none(some_agent()))
CALLED(hsa_amd_memory_pool_get_info, 3, some_pool(), hsa_amd_memory_pool_info_t(draw_below(20)), or_null(Out<Answer>()))

OPERATION(hsa_region_get_info, 3) {
    auto attribute = hsa_region_info_t(one_in(3) ? HSA_AMD_REGION_INFO_HOST_ACCESSIBLE + draw_below(5) : draw_below(10));
    CALL(hsa_region_get_info, region_of(some_pool()), attribute, or_null(Out<Answer>()));
}

OPERATION(hsa_amd_agent_memory_pool_get_info, 3) {
    auto attribute = some_member(HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO);
    Answer answer;
    Call call = CALL(hsa_amd_agent_memory_pool_get_info, or_none(some_agent()), one_of(machine.pools), attribute,
                     or_null(answer.room()));
    if (attribute != HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO) return call.effect("answer", answer.bytes());
    const auto &link = answer.as<hsa_amd_memory_pool_link_info_t>();
    call.effect("link", std::vector<uint32_t>{link.min_latency, link.max_latency, link.min_bandwidth, link.max_bandwidth,
                                              link.atomic_support_32bit, link.atomic_support_64bit, link.coherent_support,
                                              link.link_type, link.numa_distance});
}

OPERATION(hsa_amd_memory_pool_can_migrate, 1) {
    bool result = true;
    CALL(hsa_amd_memory_pool_can_migrate, some_pool(), one_of(machine.pools), &result).fact("result", result);
}

OPERATION(hsa_amd_memory_pool_allocate, 5) {
    uint32_t flags = usually<uint32_t>(0, {HSA_AMD_MEMORY_POOL_PCIE_FLAG, HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG, 1 << 20});
    size_t size = some_size(), before = available();
    void *start = nullptr;
    judge_allocation(CALL(hsa_amd_memory_pool_allocate, size ? some_pool() : machine.fine, size, flags, &start), start, size, before);
}

OPERATION(hsa_memory_allocate, 3) {
    size_t size = some_size(), before = available();
    void *start = nullptr;
    judge_allocation(CALL(hsa_memory_allocate, region_of(one_of(machine.pools)), size, or_null(&start)), start, size, before);
}

OPERATION(hsa_amd_pointer_info, 4) {
    char *pointer = some_pointer(some_buffer(any_memory, 1));
    hsa_amd_pointer_info_t info = {usually<uint32_t>(sizeof info, {0, 8, 40, 1000})};
    Call call = CALL(hsa_amd_pointer_info, or_null(pointer), or_null(&info), nullptr, nullptr, nullptr);
    call.effect("size", info.size);
    if (call && pointer_info(pointer).type == HSA_EXT_POINTER_TYPE_UNKNOWN) return call.effect("is unknown", true);
    call.effect("has a base", info.agentBaseAddress != nullptr);
    compare_pointer(call, pointer);
    if (call) call.effect("agents", agents_with_access(pointer));
}

// In the first page of a buffer, the outcome depends on where the runtime has put it.
OPERATION(hsa_amd_pointer_info_set_userdata, 2) {
    const Buffer &buffer = some_buffer(any_memory, page_size + 1);
    char *start = one_of({buffer.start, buffer.start_for_gpus});
    Call call = CALL(hsa_amd_pointer_info_set_userdata, or_null(start + usually<size_t>(0, {page_size})), (void *)draw_below(100));
    compare_pointer(call, start);
}

// Small allocations share their mappings with neighbours that other sequences may have had.
OPERATION(hsa_amd_agents_allow_access, 3) {
    size_t size = one_of({2 * block_size, block_size + 1, block_size + page_size});
    hsa_amd_memory_pool_t pool = one_of({machine.fine, machine.vram[0], machine.vram[1]});
    char *start = allocate_for_sequence(pool, size);
    name(start, size, text(pool) + "[" + text(size) + "]");
    for (int round = 0; round < 2; round++) {
        // A GPU that is named twice spoils AMD's list of those with access.
        bool first = one_in(2);
        std::vector<hsa_agent_t> agents = {usually(machine.gpus[first], {machine.cpu}),
                                           one_of({machine.gpus[!first], machine.cpu})};
        agents.resize(usually<size_t>(1 + draw_below(2), {0}));
        uint32_t flags[2] = {};
        char *pointer = one_in(8) ? some_pointer(some_buffer(pageable | locked, 1)) : start + usually(0, {1, 8192});
        note(agents);
        CALL(hsa_amd_agents_allow_access, uint32_t(agents.size()), agents.data(), usually<uint32_t *>(nullptr, {flags}), pointer)
            .effect("agents", agents_with_access(start));
    }
}

OPERATION(hints, 2) {
    const Buffer &buffer = some_buffer(any_memory, 1);
    size_t size = usually(buffer.size, {0});
    auto judge = [&](const Call &call) { compare_pointer(call, buffer.start), call.effect("data", buffer.contents()); };
    judge(CALL(hsa_memory_register, or_null(buffer.start), size));
    judge(CALL(hsa_memory_assign_agent, or_null(buffer.start), some_agent(),
               some_member(HSA_ACCESS_PERMISSION_RO, HSA_ACCESS_PERMISSION_RW)));
    judge(CALL(hsa_memory_deregister, or_null(buffer.start), size));
}

OPERATION(deallocation_callbacks, 2) {
    using Seen = std::vector<void *>;
    hsa_amd_deallocation_callback_t callback = [](void *pointer, void *seen) { static_cast<Seen *>(seen)->push_back(pointer); };
    char *start = allocate(one_of({machine.fine, machine.vram[0]}), 100);
    name(start, page_size, "allocation[100]");
    auto somewhere = [&] { return usually(start + one_of({0, 8}), {nullptr, start + 100, fresh_pages(1)}); };
    Seen seen;
    std::vector<Call> calls;
    for (int count = 1 + draw_below(3); count--;)
        calls.push_back(CALL(hsa_amd_register_deallocation_callback, somewhere(), or_null(callback), &seen));
    if (one_in(2)) calls.push_back(CALL(hsa_amd_deregister_deallocation_callback, somewhere(), or_null(callback)));
    MUST(hsa_amd_memory_pool_free(start));
    std::ranges::sort(seen);
    joint_effect(calls, "called with", seen);
    forget(start);
}
