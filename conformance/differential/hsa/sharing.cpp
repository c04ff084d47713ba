// Tokens and dma-bufs. The process plays both parts.

#include <fcntl.h>

#include "support.h"

OPERATION(memory_tokens, 4) {
    // AMD's release 7 never forgets the block of a small attachment, and later confuses it with other memory.
    size_t least = HSA_7 ? block_size : one_of<size_t>({1, 5000, block_size});
    const Buffer &buffer = some_buffer(usually<unsigned>(vram | far, {pageable}), least);
    size_t size = usually(buffer.size, {0, buffer.size - 1, (buffer.size + page_size - 1) / page_size * page_size});
    hsa_amd_ipc_memory_t token;
    if (size > buffer.size) note("whole pages");
    Call create = CALL(hsa_amd_ipc_memory_create, buffer.start + usually(0, {1}), size, or_null(&token));
    if (!create) return;

    std::vector<void *> attached;
    hsa_agent_t gpu = some_gpu();
    size_t sample = std::min<size_t>(buffer.size, 100), last = buffer.size - sample;
    for (int count = one_of({1, 1, 2}); count--;) {
        void *start;
        Call call = CALL(hsa_amd_ipc_memory_attach, &token, usually(buffer.size, {buffer.size + 1}), one_of({0, 1}), &gpu,
                         or_null(&start));
        if (!call) continue;
        attached.push_back(start);
        name(start, buffer.size, "attached");
        compare_pointer(call, start);
        joint_effect({create, call}, "data", read_through(gpu, static_cast<char *>(start) + last, sample));
    }
    if (one_in(8)) CALL(hsa_amd_ipc_memory_detach, one_of<void *>({nullptr, buffer.start}));
    for (void *start : attached) CALL(hsa_amd_ipc_memory_detach, start).effect("pointer's type", pointer_info(start).type);
}

OPERATION(signal_tokens, 2) {
    hsa_signal_t signal = new_signal(draw(), usually<uint64_t>(HSA_AMD_SIGNAL_IPC, {0})), attached;
    hsa_amd_ipc_signal_t token;
    Call create = CALL(hsa_amd_ipc_signal_create, or_none(signal), or_null(&token));
    if (!create) return;
    Call attach = CALL(hsa_amd_ipc_signal_attach, or_null(&token), &attached);
    if (!attach) return;
    hsa_signal_add_relaxed(attached, 3);
    joint_effect({create, attach}, "value", hsa_signal_load_relaxed(signal));
    MUST(hsa_signal_destroy(attached));
}

OPERATION(dma_bufs, 4) {
    size_t size = 1 + draw_below(300);
    const Buffer &buffer = some_buffer(usually<unsigned>(vram | far, {fine, locked, pageable}), size);
    char *from = buffer.start + buffer.some_offset(size);
    int dmabuf = -1;
    uint64_t offset = 0;
    size_t asked = usually(size, {0, buffer.size + page_size});
    auto call_export = [&] {
#if HSA_7
        if (one_in(2)) return CALL(hsa_amd_portable_export_dmabuf_v2, or_null(from), asked, &dmabuf, &offset, draw_below(2));
#endif
        return CALL(hsa_amd_portable_export_dmabuf, or_null(from), asked, &dmabuf, &offset);
    };
    Call made = call_export();
    if (!made) return;

    hsa_agent_t gpu = buffer.owner();
    size_t whole = 0;
    void *start;
    if (Call map = CALL(hsa_amd_interop_map_buffer, usually(1, {0}), &gpu, dmabuf, usually(0, {1}), or_null(&whole), &start,
                        nullptr, nullptr)) {
        joint_effect({made, map}, "data", read_through(gpu, static_cast<char *>(start) + offset, size));
        map.effect("size", whole);
        if (one_in(8)) CALL(hsa_amd_interop_unmap_buffer, one_of<void *>({nullptr, fresh_pages(1)}));
        CALL(hsa_amd_interop_unmap_buffer, start).effect("pointer's type", pointer_info(start).type);
        // Only this makes AMD's runtime forget the addresses, which it would later confuse with others.
        hsa_amd_ipc_memory_detach(start);
    }
    if (one_in(8)) CALL(hsa_amd_portable_close_dmabuf, -1);
    CALL(hsa_amd_portable_close_dmabuf, dmabuf).effect("is closed", fcntl(dmabuf, F_GETFD) == -1);
}
