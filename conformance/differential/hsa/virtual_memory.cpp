// Reserved addresses, memory without an address, and the mappings between them.

#include <map>

#include "support.h"

namespace {

using Handle = hsa_amd_vmem_alloc_handle_t;

constexpr size_t part = 16 * page_size, parts = 4;

// A range, two memories that are as large as two of its parts, and what is mapped where.
struct Scene {
    char *range;
    Handle memories[2];
    std::map<char *, size_t> mappings;

    Scene() {
        MUST(hsa_amd_vmem_address_reserve(reinterpret_cast<void **>(&range), parts * part, 0, 0));
        name(range, parts * part, "range");
        for (Handle &memory : memories) MUST(hsa_amd_vmem_handle_create(machine.vram[0], 2 * part, MEMORY_TYPE_PINNED, 0, &memory));
    }

    ~Scene() {
        for (auto [start, size] : mappings) hsa_amd_vmem_unmap(start, size);
        for (Handle memory : memories) hsa_amd_vmem_handle_release(memory);
        hsa_amd_vmem_address_free(range, parts * part);
    }

    char *some_part() const { return range + draw_below(parts) * part; }

    // There is one afterwards.
    std::pair<char *, size_t> some_mapping() {
        if (mappings.empty()) MUST(hsa_amd_vmem_map(range, mappings[range] = part, 0, memories[0], 0));
        return *std::next(mappings.begin(), draw_below(mappings.size()));
    }

    // What the first GPU may do in each part.
    std::vector<int> access() const {
        std::vector<int> all;
        for (size_t index = 0; index < parts; index++) {
            hsa_access_permission_t permission;
            bool is_mapped = hsa_amd_vmem_get_access(range + index * part + 1, &permission, machine.gpus[0]) == HSA_STATUS_SUCCESS;
            all.push_back(is_mapped ? permission : -1);
        }
        return all;
    }
};

size_t some_size() { return usually(one_of({part, 2 * part}), {0}); }

// Maps the first page of `memory` for a while, has `kernel` change its first word, and reads that.
std::string visit(Handle memory, const char *kernel) {
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, machine.gpus[0]};
    void *start = FETCH(void *, hsa_amd_vmem_address_reserve(&got, page_size, 0, 0));
    MUST(hsa_amd_vmem_map(start, page_size, 0, memory, 0));
    MUST(hsa_amd_vmem_set_access(start, page_size, &access, 1));
    await_value(dispatch(shared_queue(), shared_executable(), kernel, 1, start, draw()));
    std::string data = read_through(machine.gpus[0], start, 4);
    MUST(hsa_amd_vmem_unmap(start, page_size));
    MUST(hsa_amd_vmem_address_free(start, page_size));
    return data;
}

} // namespace

OPERATION(reserve, 2) {
    size_t size = usually<size_t>(page_size << draw_below(12), {0, 100, size_t(1) << 60});
    size_t alignment = usually<size_t>(page_size << draw_below(12), {0, 64, 3 * page_size});
    bool is_aligned = one_in(2);
    char *start;
    Call call = is_aligned ? CALL(hsa_amd_vmem_address_reserve_align, reinterpret_cast<void **>(&start), size, 0, alignment, 0)
                           : CALL(hsa_amd_vmem_address_reserve, reinterpret_cast<void **>(&start), size, 0, 0);
    if (!call) return;
    name(start, size, "range");
    call.effect("misalignment", uintptr_t(start) % (is_aligned && alignment ? alignment : page_size));
    call.effect("pointer's type", pointer_info(start).type);
    if (one_in(4)) CALL(hsa_amd_vmem_address_free, start + one_of({0, 1}), one_of<size_t>({0, size + page_size}));
    CALL(hsa_amd_vmem_address_free, start, size).effect("pointer's type", pointer_info(start).type);
    forget(start);
}

OPERATION(handles, 3) {
    hsa_amd_memory_pool_t pool = usually(machine.vram[0], {machine.vram[1], machine.fine, {}});
    size_t size = usually(one_of({page_size, part, block_size}), {0, 100, size_t(1) << 50}), before = available();
    Handle memory;
    Call create = CALL(hsa_amd_vmem_handle_create, pool, size, some_member(MEMORY_TYPE_NONE, MEMORY_TYPE_PINNED), 0, &memory);
    if (!create) return;
    size_t between = available();
    create.held("VRAM", before - std::min(before, between), 0);
    hsa_amd_memory_pool_t found = {};
    hsa_amd_memory_type_t type = {};
    CALL(hsa_amd_vmem_get_alloc_properties_from_handle, or_none(memory), &found, &type)
        .effect("pool and type", found, type);
    CALL(hsa_amd_vmem_handle_release, memory).effect("VRAM given back", available() - between);
    if (one_in(4)) CALL(hsa_amd_vmem_handle_release, memory);
}

OPERATION(hsa_amd_vmem_map, 4) {
    Scene &scene = per_sequence<Scene>();
    char *start = or_null(scene.some_part());
    size_t size = some_size();
    Call call = CALL(hsa_amd_vmem_map, start, size, usually<size_t>(0, {page_size}), or_none(scene.memories[one_in(2)]), 0);
    if (call) scene.mappings[start] = size;
    call.effect("access", scene.access());
}

OPERATION(hsa_amd_vmem_unmap, 2) {
    Scene &scene = per_sequence<Scene>();
    auto [start, size] = scene.some_mapping();
    start = usually(start, {scene.some_part(), nullptr}), size = usually(size, {0, page_size, 3 * part});
    Call call = CALL(hsa_amd_vmem_unmap, start, size);
    if (call) scene.mappings.erase(scene.mappings.find(start), scene.mappings.lower_bound(start + size));
    call.effect("access", scene.access());
    if (!scene.mappings.empty() && one_in(4)) CALL(hsa_amd_vmem_address_free, scene.range, parts * part);
}

OPERATION(access, 4) {
    Scene &scene = per_sequence<Scene>();
    auto [start, size] = scene.some_mapping();
    hsa_amd_memory_access_desc_t access = {one_of({HSA_ACCESS_PERMISSION_RW, HSA_ACCESS_PERMISSION_RW, HSA_ACCESS_PERMISSION_RO,
                                                   HSA_ACCESS_PERMISSION_WO, HSA_ACCESS_PERMISSION_NONE}),
                                           some_gpu()};
    note(access.permissions, "for", access.agent_handle);
    Call set = one_in(6) ? CALL(hsa_amd_agents_allow_access, 1, &access.agent_handle, nullptr, start + one_of({0, 8}))
                         : CALL(hsa_amd_vmem_set_access, usually(start, {scene.some_part()}),
                                usually(size, {0, page_size, parts * part}),
                                &access, usually(1, {0}));
    set.effect("access", scene.access());
    size_t offset = usually<size_t>(draw_below(size), {size});
    if (offset == size) note("just past a mapping");
    CALL(hsa_amd_vmem_get_access, start + offset, or_null(Out<hsa_access_permission_t>("permission")),
         usually(some_gpu(), {machine.cpu}));
}

OPERATION(hsa_amd_vmem_retain_alloc_handle, 2) {
    Scene &scene = per_sequence<Scene>();
    char *start = scene.some_mapping().first;
    Handle memory = {};
    Call call = CALL(hsa_amd_vmem_retain_alloc_handle, &memory, usually(start, {start + 8, scene.some_part(), nullptr}));
    call.effect("is the first", memory.handle == scene.memories[0].handle);
    call.effect("is the second", memory.handle == scene.memories[1].handle);
    if (call) MUST(hsa_amd_vmem_handle_release(memory));
}

OPERATION(shareable_handles, 2) {
    Handle memory = per_sequence<Scene>().memories[0], imported;
    int dmabuf = -1;
    Call made = CALL(hsa_amd_vmem_export_shareable_handle, &dmabuf, or_none(memory), 0);
    if (!made) return;
    if (Call call = CALL(hsa_amd_vmem_import_shareable_handle, usually(dmabuf, {-1, STDERR_FILENO}), &imported)) {
        visit(memory, "store");
        joint_effect({made, call}, "data", visit(imported, "mix"));
        MUST(hsa_amd_vmem_handle_release(imported));
    }
    close(dmabuf);
}
