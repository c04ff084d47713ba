// Locks of the program's own memory: repeated, nested and overlapping.

#include "support.h"

namespace {

struct Lock {
    char *host, *alias;
    size_t size;
};

// Some pages, and the locks on them.
struct Pages {
    static constexpr size_t size = 8 * page_size;
    char *start = fresh_pages(size);
    std::vector<Lock> locks;

    Pages() {
        name(start, size, "pages");
        write_pattern(start, size, 1);
    }

    ~Pages() {
        for (const Lock &lock : locks) hsa_amd_memory_unlock(lock.alias);
    }

    bool has_several_sizes(const Lock &lock) const {
        return std::ranges::any_of(locks, [&](const Lock &other) { return other.host == lock.host && other.size != lock.size; });
    }

    void judge(const Call &call) const {
        compare_pointer(call, start + one_of<size_t>({0, 16, page_size, draw_below(size)}));
        for (const Lock &lock : locks) compare_pointer(call, lock.alias + lock.size - 1);
    }
};

} // namespace

OPERATION(lock, 6) {
    Pages &pages = per_sequence<Pages>();
    Lock lock = {pages.start + one_of<size_t>({0, 0, 16, page_size}), nullptr,
                 usually(one_of<size_t>({1, 5000, 4 * page_size}), {0})};
    std::vector<hsa_agent_t> agents = {some_gpu(), some_agent()};
    int count = draw_below(3);
    hsa_agent_t *listed = one_in(24) == (count == 0) ? agents.data() : nullptr;
    hsa_amd_memory_pool_t pool = usually(one_of({machine.fine, machine.coarse, machine.arguments}), {machine.vram[0]});
    auto alias = reinterpret_cast<void **>(&lock.alias);
    Call call = one_in(2) ? CALL(hsa_amd_memory_lock, or_null(lock.host), lock.size, listed, count, alias)
                          : CALL(hsa_amd_memory_lock_to_pool, lock.host, lock.size, listed, count,
                                 lock.size && listed ? pool : machine.fine, 0, alias);
    if (!call) return;
    bool is_new = std::ranges::none_of(pages.locks, [&](const Lock &other) { return other.alias == lock.alias; });
    if (is_new) name(lock.alias, lock.size, "alias");
    pages.locks.push_back(lock);
    call.effect("has a new address", is_new);
    call.effect("data", read_through(count ? agents[0] : some_gpu(), lock.alias, lock.size));
    pages.judge(call);
}

OPERATION(unlock, 4) {
    Pages &pages = per_sequence<Pages>();
    if (pages.locks.empty()) return;
    auto chosen = pages.locks.begin() + draw_below(pages.locks.size());
    Lock lock = *chosen;
    bool by_alias = pages.has_several_sizes(lock) || one_in(4);
    pages.locks.erase(chosen);
    Call call = CALL(hsa_amd_memory_unlock, by_alias ? lock.alias : lock.host);
    call.effect("alias's type", pointer_info(lock.alias).type);
    pages.judge(call);
}

// The host address does not say which of the sizes is meant. AMD's release 7 fails an assertion.
OPERATION(unlock_one_of_two_sizes, 1) {
    if (HSA_7) return;
    Pages pages;
    for (size_t size : {one_of<size_t>({1, 2 * page_size}), one_of<size_t>({page_size, Pages::size})}) {
        Lock &lock = pages.locks.emplace_back(Lock{pages.start, nullptr, size});
        MUST(hsa_amd_memory_lock(lock.host, size, nullptr, 0, reinterpret_cast<void **>(&lock.alias)));
        name(lock.alias, size, "alias");
    }
    note("first of two sizes");
    Call call = CALL(hsa_amd_memory_unlock, pages.start);
    pages.judge(call);
    for (const Lock &lock : pages.locks) call.effect("data", read_through(machine.gpus[0], lock.alias, lock.size));
}

OPERATION(lock_needlessly, 1) {
    const Buffer &buffer = new_buffer(pageable | fine, 100);
    hsa_agent_t agent = buffer.kind == pageable ? machine.cpu : machine.gpus[0];
    void *alias = nullptr;
    Call call = CALL(hsa_amd_memory_lock, buffer.start, buffer.size, &agent, 1, &alias);
    call.effect("address", alias);
    compare_pointer(call, buffer.start);
}
