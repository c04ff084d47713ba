// Queues, packets and executables.
// code: basic.co kernels/basic.hip -DVERSION=1
// code: second.co kernels/basic.hip -DVERSION=2
#include <hsa/hsa_ven_amd_loader.h>
#include <pthread.h>

#include "support.h"

static hsa_executable_t code;
static hsa_queue_t *queue;

static hsa_executable_symbol_t kernel(const char *name) { return symbol_of(code, machine.gpu, name); }

static void prepare(void) {
    start();
    if (queue) return;
    code = load(machine.gpu, "basic.co");
    queue = new_queue(machine.gpu, 64);
}

BEFORE_EACH_CASE(prepare)

CASE(a_kernel_may_read_to_the_end_of_its_buffers_last_block) {
    enum { BLOCK = 2 << 20 };
    hsa_queue_t *queue = new_queue(machine.gpu, 64);
    hsa_executable_symbol_t kernel = basic_kernel(machine.gpu, "scale_and_add.kd");
    const size_t sizes[] = {BLOCK - 8192, BLOCK + 4096, 2 * BLOCK + 1};
    for (int i = 0; i < 3; i++) {
        char *from = allocate(machine.vram, sizes[i]), *end = from + (sizes[i] + BLOCK - 1) / BLOCK * BLOCK;
        unsigned *to = allocate_shared(WORKGROUP * sizeof *to);
        to[WORKGROUP - 1] = 7;
        run(queue, dispatch_of(kernel, WORKGROUP, to, end - WORKGROUP * sizeof *to, 0));
        CHECK_EQ(to[WORKGROUP - 1], 7);
        OK(hsa_amd_memory_pool_free(from));
    }
    OK(hsa_queue_destroy(queue));
}

CASE(kernel_on_device_memory) {
    enum { COUNT = 100 * WORKGROUP };
    static unsigned x[COUNT], y[COUNT];
    for (unsigned i = 0; i < COUNT; i++) x[i] = i, y[i] = 7 * i;
    unsigned *device_x = allocate(machine.vram, sizeof x), *device_y = allocate(machine.vram, sizeof y);
    OK(hsa_memory_copy(device_x, x, sizeof x));
    OK(hsa_memory_copy(device_y, y, sizeof y));
    run(queue, dispatch_of(kernel("scale_and_add.kd"), COUNT, device_y, device_x, 3));
    OK(hsa_memory_copy(y, device_y, sizeof y));
    for (unsigned i = 0; i < COUNT; i++) CHECK_EQ(y[i], 10 * i);
}

CASE(kernel_on_locked_memory) {
    unsigned *block = calloc(4096, sizeof *block), *host = block + 3, *device;
    for (unsigned i = 0; i < 2048; i++) host[i] = i;
    OK(hsa_amd_memory_lock(host, 2048 * sizeof *host, NULL, 0, (void **)&device));
    run(queue, dispatch_of(kernel("scale_and_add.kd"), 2048, device, device, 2));
    OK(hsa_amd_memory_unlock(host));
    for (unsigned i = 0; i < 2048; i++) CHECK_EQ(host[i], 3 * i);
    free(block);
}

CASE(three_dimensions) {
    unsigned *out = allocate_shared(12 * 6 * 4 * sizeof *out);
    hsa_kernel_dispatch_packet_t packet = dispatch_of(kernel("coordinates.kd"), 12, out, NULL, 0);
    packet.setup = 3;
    packet.workgroup_size_x = 4, packet.workgroup_size_y = packet.workgroup_size_z = 2;
    packet.grid_size_y = 6, packet.grid_size_z = 4;
    run(queue, packet);
    for (unsigned i = 0; i < 12 * 6 * 4; i++) CHECK_EQ(out[i], i % 12 | i / 12 % 6 << 8 | i / 72 << 16);
}

// The largest is more than a queue keeps, so it is handed back after each use.
CASE(scratch_grows_and_shrinks_within_one_batch) {
    enum { STEPS = 7, ITEMS = 3 * WORKGROUP };
    const unsigned words[STEPS] = {25, 100, 25, 8000, 100, 8000, 25};
    unsigned *out = allocate_shared(STEPS * ITEMS * sizeof *out);
    hsa_signal_t done = new_signal(STEPS);
    for (int step = 0; step < STEPS; step++) {
        char name[32];
        snprintf(name, sizeof name, "private_%u.kd", words[step]);
        hsa_kernel_dispatch_packet_t packet = dispatch_of(kernel(name), ITEMS, out + step * ITEMS, NULL, 0);
        CHECK(packet.private_segment_size >= 4 * words[step]);
        packet.completion_signal = done;
        submit(queue, &packet);
    }
    await(done);
    for (unsigned i = 0; i < STEPS * ITEMS; i++) {
        unsigned n = words[i / ITEMS];
        CHECK_EQ(out[i], n * (i % ITEMS) + n * (n - 1) / 2);
    }
}

enum { PRODUCERS = 4, PACKETS_EACH = 500 };

static void *produce(void *packet) {
    for (int i = 0; i < PACKETS_EACH; i++) submit(queue, packet);
    return NULL;
}

CASE(producers_share_a_ring_that_wraps) {
    unsigned *counter = allocate_shared(sizeof *counter);
    hsa_kernel_dispatch_packet_t packet = dispatch_of(kernel("count.kd"), 1, counter, NULL, 0);
    packet.completion_signal = new_signal(PRODUCERS * PACKETS_EACH);
    pthread_t threads[PRODUCERS];
    for (int i = 0; i < PRODUCERS; i++) CHECK_EQ(pthread_create(&threads[i], NULL, produce, &packet), 0);
    for (int i = 0; i < PRODUCERS; i++) pthread_join(threads[i], NULL);
    await(packet.completion_signal);
    CHECK_EQ(*counter, PRODUCERS * PACKETS_EACH);
}

CASE(barriers_wait_for_all_or_any) {
    hsa_signal_t done = new_signal(2), first = new_signal(1), second = new_signal(1), never = new_signal(1);
    hsa_barrier_and_packet_t all = barrier_of(HSA_PACKET_TYPE_BARRIER_AND, done);
    all.dep_signal[0] = first, all.dep_signal[4] = second;
    hsa_barrier_and_packet_t any = barrier_of(HSA_PACKET_TYPE_BARRIER_OR, done);
    any.dep_signal[0] = never, any.dep_signal[2] = first;
    submit(queue, &all);
    submit(queue, &any);
    hsa_signal_store_screlease(first, 0);
    usleep(20000);
    CHECK_EQ(hsa_signal_load_scacquire(done), 2);
    hsa_signal_store_screlease(second, 0);
    await(done);
}

// Runs a packet, whose stamp must not start more than a millisecond before that.
static hsa_amd_profiling_dispatch_time_t run_timed(hsa_queue_t *timed, hsa_kernel_dispatch_packet_t packet) {
    packet.completion_signal = new_signal(1);
    uint64_t before = now();
    submit(timed, &packet);
    await(packet.completion_signal);
    hsa_amd_profiling_dispatch_time_t time;
    OK(hsa_amd_profiling_get_dispatch_time(machine.gpu, packet.completion_signal, &time));
    CHECK(before - SECOND / 1000 <= time.start);
    return time;
}

CASE(profiling_stamps_lie_between_submission_and_completion) {
    hsa_queue_t *timed = new_queue(machine.gpu, 64);
    OK(hsa_amd_profiling_set_profiler_enabled(timed, 1));
    hsa_kernel_dispatch_packet_t packet =
        dispatch_of(kernel("private_100.kd"), WORKGROUP, allocate_shared(4 * WORKGROUP), NULL, 0);
    hsa_amd_profiling_dispatch_time_t time = run_timed(timed, packet);
    CHECK(time.start < time.end && time.end <= now() + SECOND / 1000);
    OK(hsa_queue_destroy(timed));
}

CASE(profiling_can_start_after_the_first_dispatch) {
    hsa_kernel_dispatch_packet_t packet = dispatch_of(kernel("count.kd"), 1, allocate_shared(4), NULL, 0);
    run(queue, packet);
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    hsa_amd_profiling_dispatch_time_t time = run_timed(queue, packet);
    CHECK(time.start <= time.end);
}

CASE(priority_and_compute_unit_mask) {
    hsa_queue_t *confined = new_queue(machine.gpu, 64);
    uint32_t mask = 0xf0, seen[2];
    OK(hsa_amd_queue_set_priority(confined, HSA_AMD_QUEUE_PRIORITY_HIGH));
    OK(hsa_amd_queue_cu_set_mask(confined, 32, &mask));
    OK(hsa_amd_queue_cu_get_mask(confined, 64, seen));
    CHECK(seen[0] == mask && seen[1] == 0);
    CHECK_EQ(word_after(confined, kernel("count.kd"), 5 * WORKGROUP), 5 * WORKGROUP);
    OK(hsa_queue_destroy(confined));
}

CASE(the_cooperative_queue_is_shared) {
    if (!AGENT_INFO(bool, machine.gpu, HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES)) SKIP("the GPU has no global wave sync");
    hsa_queue_t *first, *second;
    OK(hsa_queue_create(machine.gpu, 64, HSA_QUEUE_TYPE_COOPERATIVE, NULL, NULL, 0, 0, &first));
    OK(hsa_queue_create(machine.gpu, 64, HSA_QUEUE_TYPE_COOPERATIVE, NULL, NULL, 0, 0, &second));
    CHECK(first == second && first->type == HSA_QUEUE_TYPE_COOPERATIVE);
    OK(hsa_queue_destroy(first));
    CHECK_EQ(word_after(second, kernel("count.kd"), WORKGROUP), WORKGROUP);
    OK(hsa_queue_destroy(second));
}

CASE(a_soft_queue_belongs_to_the_host) {
    hsa_queue_t *soft;
    hsa_signal_t doorbell = new_signal(-1);
    hsa_region_t region = {machine.shared.handle};
    OK(hsa_soft_queue_create(region, 4, HSA_QUEUE_TYPE_MULTI, HSA_QUEUE_FEATURE_AGENT_DISPATCH, doorbell, &soft));
    CHECK(soft->size == 4 && soft->features == HSA_QUEUE_FEATURE_AGENT_DISPATCH);
    hsa_barrier_and_packet_t packet = barrier_of(HSA_PACKET_TYPE_BARRIER_AND, doorbell);
    submit(soft, &packet);
    CHECK_EQ(hsa_signal_load_relaxed(doorbell), 0);
    CHECK_EQ(memcmp(soft->base_address, &packet, sizeof packet), 0);
    CHECK_EQ(hsa_queue_cas_write_index_relaxed(soft, 1, 3), 1);
    CHECK_EQ(hsa_queue_cas_write_index_relaxed(soft, 1, 9), 3);
    hsa_queue_store_read_index_screlease(soft, 2);
    CHECK_EQ(hsa_queue_load_read_index_scacquire(soft), 2);
    OK(hsa_queue_destroy(soft));
}

CASE(a_variable_has_its_initial_value_and_keeps_changes) {
    unsigned *address = SYMBOL_INFO(unsigned *, kernel("total"), VARIABLE_ADDRESS);
    CHECK_EQ(SYMBOL_INFO(uint32_t, kernel("total"), VARIABLE_SIZE), sizeof *address);
    run(queue, dispatch_of(kernel("add_to_total.kd"), 1, NULL, NULL, 2));
    CHECK_EQ(GET(unsigned, hsa_memory_copy(&out, address, sizeof out)), 42);
}

// Each load is likely to land where the last one was, and the instruction cache must not notice.
CASE(new_code_replaces_old) {
    unsigned *version = allocate_shared(sizeof *version);
    for (unsigned round = 0; round < 6; round++) {
        hsa_executable_t fresh = load(machine.gpu, round % 2 ? "second.co" : "basic.co");
        run(queue, dispatch_of(symbol_of(fresh, machine.gpu, "store_version.kd"), 1, version, NULL, 0));
        CHECK_EQ(*version, 1 + round % 2);
        OK(hsa_executable_destroy(fresh));
    }
}

CASE(a_breakpoint_without_a_debugger_is_skipped) {
    CHECK_EQ(word_after(queue, kernel("breakpoint_then_count.kd"), 1), 1);
}

static hsa_status_t count_kernel(hsa_executable_t executable, hsa_executable_symbol_t symbol, void *count) {
    hsa_symbol_kind_t kind = SYMBOL_INFO(hsa_symbol_kind_t, symbol, TYPE);
    *(int *)count += kind == HSA_SYMBOL_KIND_KERNEL && executable.handle == code.handle;
    return HSA_STATUS_SUCCESS;
}

CASE(symbols_can_be_listed) {
    int kernels = 0;
    OK(hsa_executable_iterate_symbols(code, count_kernel, &kernels));
    CHECK_EQ(kernels, 10);
    char name[32] = "";
    OK(hsa_executable_symbol_get_info(kernel("count.kd"), HSA_EXECUTABLE_SYMBOL_INFO_NAME, name));
    CHECK(SYMBOL_INFO(uint32_t, kernel("count.kd"), NAME_LENGTH) == 8 && strcmp(name, "count.kd") == 0);
    CHECK(SYMBOL_INFO(uint32_t, kernel("count.kd"), KERNEL_KERNARG_SEGMENT_SIZE) >= sizeof(void *));
}

CASE(the_loader_extension_finds_a_kernel) {
    hsa_ven_amd_loader_1_03_pfn_t loader = {0};
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof(hsa_ven_amd_loader_1_00_pfn_t), &loader));
    CHECK(!loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects);

    hsa_kernel_dispatch_packet_t packet = dispatch_of(kernel("private_25.kd"), 1, NULL, NULL, 0);
    const uint32_t *descriptor;
    OK(loader.hsa_ven_amd_loader_query_host_address((void *)packet.kernel_object, (const void **)&descriptor));
    CHECK_EQ(descriptor[1], packet.private_segment_size);
    hsa_executable_t owner;
    OK(loader.hsa_ven_amd_loader_query_executable((void *)packet.kernel_object, &owner));
    CHECK_EQ(owner.handle, code.handle);
}
