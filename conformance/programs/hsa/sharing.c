// Virtual memory, dma-bufs, and memory and signals that two processes share.
// code: basic.co kernels/basic.hip -DVERSION=1
#include "../child.h"
#include "support.h"

BEFORE_EACH_CASE(start)

enum { CHUNK = 2 << 20, WORDS = 4 * WORKGROUP, SIZE = 4 * WORDS };

static hsa_amd_vmem_alloc_handle_t new_memory(size_t size) {
    hsa_amd_vmem_alloc_handle_t memory;
    OK(hsa_amd_vmem_handle_create(machine.vram, size, MEMORY_TYPE_PINNED, 0, &memory));
    return memory;
}

static char *reserve(size_t size) { return GET(void *, hsa_amd_vmem_address_reserve(&out, size, 0, 0)); }

static void grant(void *start, size_t size, hsa_agent_t agent, hsa_access_permission_t permission) {
    hsa_amd_memory_access_desc_t access = {permission, agent};
    OK(hsa_amd_vmem_set_access(start, size, &access, 1));
}

static hsa_access_permission_t gpus_access_to(void *start) {
    return GET(hsa_access_permission_t, hsa_amd_vmem_get_access(start, &out, machine.gpu));
}

static char *map_for_gpu(hsa_amd_vmem_alloc_handle_t memory) {
    char *start = reserve(CHUNK);
    OK(hsa_amd_vmem_map(start, CHUNK, 0, memory, 0));
    grant(start, CHUNK, machine.gpu, HSA_ACCESS_PERMISSION_RW);
    return start;
}

// Has the GPU copy SIZE bytes between any memory that it may use.
static void copy(void *to, const void *from) {
    hsa_signal_t copied = COMPLETE(hsa_amd_memory_async_copy(to, machine.gpu, from, machine.gpu, SIZE, 0, NULL, done));
    OK(hsa_signal_destroy(copied));
}

static void store(void *device, unsigned seed) {
    void *host = allocate_shared(SIZE);
    scribble(host, SIZE, seed);
    copy(device, host);
    OK(hsa_amd_memory_pool_free(host));
}

static bool holds(const void *device, unsigned seed) {
    char expected[SIZE], *seen = allocate_shared(SIZE);
    scribble(expected, SIZE, seed);
    copy(seen, device);
    bool same = memcmp(seen, expected, SIZE) == 0;
    OK(hsa_amd_memory_pool_free(seen));
    return same;
}

CASE(a_range_joins_memories_and_shows_one_twice) {
    hsa_amd_vmem_alloc_handle_t first = new_memory(CHUNK), second = new_memory(CHUNK), found;
    char *range = reserve(3 * CHUNK);
    for (int i = 0; i < 3; i++) OK(hsa_amd_vmem_map(range + i * CHUNK, CHUNK, 0, i == 1 ? second : first, 0));
    CHECK_EQ(gpus_access_to(range + CHUNK), HSA_ACCESS_PERMISSION_NONE);
    grant(range, 3 * CHUNK, machine.gpu, HSA_ACCESS_PERMISSION_RW);
    CHECK_EQ(gpus_access_to(range + CHUNK), HSA_ACCESS_PERMISSION_RW);

    store(range + CHUNK - SIZE / 2, 1);
    CHECK(holds(range + CHUNK - SIZE / 2, 1));
    store(range, 2);
    CHECK(holds(range + 2 * CHUNK, 2));

    OK(hsa_amd_vmem_retain_alloc_handle(&found, range + CHUNK));
    CHECK_EQ(found.handle, second.handle);
    hsa_amd_memory_pool_t pool;
    hsa_amd_memory_type_t type;
    OK(hsa_amd_vmem_get_alloc_properties_from_handle(found, &pool, &type));
    CHECK(pool.handle == machine.vram.handle && type == MEMORY_TYPE_PINNED);
    for (int i = 0; i < 2; i++) OK(hsa_amd_vmem_handle_release(second));
    OK(hsa_amd_vmem_handle_release(first));

    // One mapping's end leaves the other of the same memory.
    OK(hsa_amd_vmem_unmap(range, CHUNK));
    CHECK(holds(range + 2 * CHUNK, 2));
    for (int i = 1; i < 3; i++) OK(hsa_amd_vmem_unmap(range + i * CHUNK, CHUNK));
    OK(hsa_amd_vmem_address_free(range, 3 * CHUNK));
}

CASE(memory_lasts_until_its_handle_and_its_mappings_have_gone) {
    uint64_t before = available();
    hsa_amd_vmem_alloc_handle_t memory = new_memory(CHUNK);
    char *range = map_for_gpu(memory);
    OK(hsa_amd_vmem_handle_release(memory));
    CHECK_EQ(available(), before - CHUNK);
    OK(hsa_amd_vmem_unmap(range, CHUNK));
    CHECK_EQ(available(), before);
    OK(hsa_amd_vmem_address_free(range, CHUNK));
}

CASE(a_mappings_offset_is_ignored) {
    hsa_amd_vmem_alloc_handle_t memory = new_memory(CHUNK);
    char *range = reserve(CHUNK);
    store(map_for_gpu(memory), 10);
    OK(hsa_amd_vmem_map(range, CHUNK, 4096, memory, 0));
    grant(range, CHUNK, machine.gpu, HSA_ACCESS_PERMISSION_RW);
    CHECK(holds(range, 10));
}

CASE(the_host_can_be_granted_a_mapping) {
    if (!can_reach(machine.cpu, machine.vram)) SKIP("the BAR is small");
    char *range = map_for_gpu(new_memory(CHUNK));
    grant(range, CHUNK, machine.cpu, HSA_ACCESS_PERMISSION_RW);
    scribble(range, SIZE, 3);
    CHECK(holds(range, 3));
}

CASE(a_range_takes_the_address_that_is_wished_for) {
    char *first = reserve(2 * CHUNK);
    OK(hsa_amd_vmem_address_free(first, 2 * CHUNK));
    void *wished = GET(void *, hsa_amd_vmem_address_reserve(&out, CHUNK, (uintptr_t)first, 0));
    void *other = GET(void *, hsa_amd_vmem_address_reserve_align(&out, CHUNK, (uintptr_t)first, 16 * CHUNK, 0));
    CHECK(wished == first && other != first && (uintptr_t)other % (16 * CHUNK) == 0);
}

CASE(wrong_mappings_are_refused) {
    hsa_amd_vmem_alloc_handle_t memory = new_memory(CHUNK);
    char *range = reserve(2 * CHUNK);
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, machine.gpu};
    FAILS(hsa_amd_vmem_handle_create(machine.vram, 100, MEMORY_TYPE_NONE, 0, &memory), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_amd_vmem_set_access(range, CHUNK, &access, 1), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    FAILS(hsa_amd_vmem_unmap(range, CHUNK), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    FAILS(hsa_amd_vmem_map(range + CHUNK + 4096, CHUNK, 0, memory, 0), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    OK(hsa_amd_vmem_map(range + 4096, CHUNK, 0, memory, 0));
    FAILS(hsa_amd_vmem_map(range, CHUNK, 0, memory, 0), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_amd_vmem_map(range + CHUNK, CHUNK, 0, memory, 0), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_amd_vmem_unmap(range + 4096, 4096), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_amd_vmem_address_free(range, CHUNK), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_amd_vmem_address_free(range, 2 * CHUNK), HSA_STATUS_ERROR_RESOURCE_FREE);
    OK(hsa_amd_vmem_handle_release(memory));
    FAILS(hsa_amd_vmem_handle_release(memory), HSA_STATUS_ERROR_INVALID_ALLOCATION);
}

static void count_at(void *counter) {
    hsa_executable_symbol_t kernel = basic_kernel(machine.gpu, "count.kd");
    run(new_queue(machine.gpu, 64), dispatch_of(kernel, 1, counter, NULL, 0));
}

FATAL_CASE(an_unmapped_range_faults, SIGABRT, "Memory access fault") {
    start();
    char *range = map_for_gpu(new_memory(CHUNK));
    OK(hsa_amd_vmem_unmap(range, CHUNK));
    count_at(range);
}

FATAL_CASE(a_read_only_mapping_faults_on_a_write, SIGABRT, "read-only") {
    start();
    char *range = map_for_gpu(new_memory(CHUNK));
    store(range, 4);
    grant(range, CHUNK, machine.gpu, HSA_ACCESS_PERMISSION_RO);
    CHECK(holds(range, 4));
    count_at(range);
}

CASE(a_dma_buf_shows_an_allocation_elsewhere) {
    allocate(machine.vram, 100);
    char *device = allocate(machine.vram, 2 * SIZE), *imported;
    uint64_t offset;
    size_t size;
    int dmabuf = GET(int, hsa_amd_portable_export_dmabuf(device + SIZE, SIZE, &out, &offset));
    OK(hsa_amd_interop_map_buffer(1, &machine.gpu, dmabuf, 0, &size, (void **)&imported, NULL, NULL));
    OK(hsa_amd_portable_close_dmabuf(dmabuf));
    store(device + SIZE, 5);
    CHECK(offset + SIZE <= size && holds(imported + offset, 5));
    OK(hsa_amd_interop_unmap_buffer(imported));
    FAILS(hsa_amd_portable_export_dmabuf(device, CHUNK, &dmabuf, &offset), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    FAILS(hsa_amd_portable_export_dmabuf(allocate_shared(8), 8, &dmabuf, &offset), HSA_STATUS_ERROR_INVALID_AGENT);
}

// Two processes, each with its own runtime. True in the child.
static bool split(void) {
    // Mainline Linux lacks the ioctls that AMD's runtime would otherwise use.
    setenv("HSA_ENABLE_IPC_MODE_LEGACY", "0", 1);
    const bool is_child = fork_child();
    start();
    return is_child;
}

// Sends `descriptor`, or receives one if that is negative.
static int pass(int descriptor) {
    struct {
        struct cmsghdr header;
        int descriptor;
    } rights = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, descriptor};
    char byte = 0;
    struct iovec data = {&byte, 1};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    CHECK_EQ(descriptor < 0 ? recvmsg(child_socket, &message, 0) : sendmsg(child_socket, &message, 0), 1);
    return rights.descriptor;
}

ISOLATED_CASE(another_process_attaches_an_allocation) {
    hsa_amd_ipc_memory_t token;
    char *device;
    if (split()) {
        RECEIVE(token);
        OK(hsa_amd_ipc_memory_attach(&token, SIZE, 1, &machine.gpu, (void **)&device));
        CHECK(holds(device, 6));
        store(device, 7);
        meet();
        OK(hsa_amd_ipc_memory_detach(device));
        _exit(0);
    }
    allocate(machine.vram, 100);
    device = allocate(machine.vram, SIZE);
    store(device, 6);
    FAILS(hsa_amd_ipc_memory_create(device + 4, SIZE, &token), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    OK(hsa_amd_ipc_memory_create(device, SIZE, &token));
    SEND(token);
    meet();
    CHECK(holds(device, 7));
    check_child_succeeds();
}

ISOLATED_CASE(tokens_of_any_size_can_be_made_twice_and_attached_twice) {
    const size_t sizes[] = {SIZE + 1, 566784, CHUNK - 1, CHUNK + 4097, 2 * CHUNK};
    bool is_importer = split();
    for (unsigned i = 0; i < 5; i++) {
        hsa_amd_ipc_memory_t token, again;
        char *device, *other;
        if (is_importer) {
            RECEIVE(token);
            OK(hsa_amd_ipc_memory_attach(&token, sizes[i], 1, &machine.gpu, (void **)&other));
            OK(hsa_amd_ipc_memory_attach(&token, sizes[i], 1, &machine.gpu, (void **)&device));
            OK(hsa_amd_ipc_memory_detach(other));
            CHECK(holds(device + sizes[i] - SIZE, i));
            OK(hsa_amd_ipc_memory_detach(device));
        } else {
            device = allocate(machine.vram, sizes[i]);
            store(device + sizes[i] - SIZE, i);
            OK(hsa_amd_ipc_memory_create(device, sizes[i], &token));
            OK(hsa_amd_ipc_memory_create(device, sizes[i], &again));
            CHECK_EQ(memcmp(&token, &again, sizeof token), 0);
            SEND(token);
        }
        meet();
    }
    if (is_importer) _exit(0);
    check_child_succeeds();
}

ISOLATED_CASE(a_token_ends_with_its_allocation) {
    setenv("HSA_ENABLE_IPC_MODE_LEGACY", "0", 1);
    start();
    void *device = allocate(machine.vram, SIZE), *attached;
    hsa_amd_ipc_memory_t token = GET(hsa_amd_ipc_memory_t, hsa_amd_ipc_memory_create(device, SIZE, &out));
    OK(hsa_amd_memory_pool_free(device));
    FAILS(hsa_amd_ipc_memory_attach(&token, SIZE, 0, NULL, &attached), HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

ISOLATED_CASE(imported_memory_outlives_the_exporters_use_of_it) {
    hsa_amd_vmem_alloc_handle_t memory;
    if (split()) {
        int dmabuf = pass(-1);
        OK(hsa_amd_vmem_import_shareable_handle(dmabuf, &memory));
        close(dmabuf);
        char *range = map_for_gpu(memory);
        meet();
        meet();
        CHECK(holds(range, 8));
        _exit(0);
    }
    memory = new_memory(CHUNK);
    char *range = map_for_gpu(memory);
    int dmabuf = GET(int, hsa_amd_vmem_export_shareable_handle(&out, memory, 0));
    close(pass(dmabuf));
    meet();
    store(range, 8);
    OK(hsa_amd_vmem_unmap(range, CHUNK));
    OK(hsa_amd_vmem_handle_release(memory));
    store(map_for_gpu(new_memory(CHUNK)), 9);
    meet();
    check_child_succeeds();
}

static void send_signal(hsa_signal_t signal) {
    hsa_amd_ipc_signal_t token = GET(hsa_amd_ipc_signal_t, hsa_amd_ipc_signal_create(signal, &out));
    SEND(token);
}

static hsa_signal_t receive_signal(void) {
    hsa_amd_ipc_signal_t token;
    RECEIVE(token);
    return GET(hsa_signal_t, hsa_amd_ipc_signal_attach(&token, &out));
}

ISOLATED_CASE(a_signal_joins_two_processes_and_their_queues) {
    hsa_signal_t signal;
    if (split()) {
        signal = receive_signal();
        CHECK_EQ(hsa_signal_load_scacquire(signal), 5);
        hsa_barrier_and_packet_t barrier = barrier_of(HSA_PACKET_TYPE_BARRIER_AND, signal);
        submit(new_queue(machine.gpu, 64), &barrier);
        await_value(signal, -9);
        OK(hsa_signal_destroy(signal));
        _exit(0);
    }
    hsa_amd_ipc_signal_t token;
    FAILS(hsa_amd_ipc_signal_create(new_signal(0), &token), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    for (int value = 4; value <= 5; value++) OK(hsa_amd_signal_create(value, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal));
    send_signal(signal);
    await_value(signal, 4);
    hsa_signal_store_screlease(signal, -9);
    OK(hsa_signal_destroy(signal));
    // It must not take the place of the one that the child still uses.
    OK(hsa_amd_signal_create(77, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal));
    check_child_succeeds();
}

ISOLATED_CASE(a_shared_signals_memory_is_used_again_only_when_nobody_holds_it) {
    hsa_signal_t signal;
    if (split()) {
        signal = receive_signal();
        meet();
        meet();
        CHECK_EQ(hsa_signal_load_scacquire(signal), 5);
        _exit(0);
    }
    OK(hsa_amd_signal_create(5, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal));
    send_signal(signal);
    meet();
    enum { SIGNALS = 3000 };
    static uint64_t handles[SIGNALS];
    int repeats = 0;
    for (int i = 0; i < SIGNALS; i++) {
        OK(hsa_signal_destroy(signal));
        OK(hsa_amd_signal_create(77, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal));
        handles[i] = signal.handle;
        int earlier = 0;
        while (handles[earlier] != signal.handle) earlier++;
        repeats += earlier < i;
    }
    CHECK(repeats > SIGNALS / 2);
    meet();
    check_child_succeeds();
}
