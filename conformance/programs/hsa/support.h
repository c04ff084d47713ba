// What the programs that use only HSA share: agents, pools, code and a plain dispatch.
#pragma once

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "../harness.h"

#define FAILS(call, status) CHECK_EQ((int)(call), (int)(status))
#ifndef OK
#define OK(call) FAILS(call, HSA_STATUS_SUCCESS)
#endif
// What a call stores in `out`, as in GET(hsa_signal_t, hsa_signal_create(1, 0, NULL, &out)).
#define GET(Type, call) HARNESS_GET(OK, Type, call)
#define AGENT_INFO(Type, agent, name) GET(Type, hsa_agent_get_info(agent, (hsa_agent_info_t)name, &out))
#define POOL_INFO(Type, pool, name) GET(Type, hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_##name, &out))
#define SYMBOL_INFO(Type, symbol, name) \
    GET(Type, hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_##name, &out))
// Makes a call whose completion signal is `done`, waits for that, and gives it.
#define COMPLETE(call) \
    ({ \
        hsa_signal_t done = new_signal(1); \
        OK(call); \
        await(done); \
        done; \
    })

enum { MOST_GPUS = 8, WORKGROUP = 64 };
static const uint64_t SECOND = 1000000000;

static struct {
    hsa_agent_t cpu, gpu, gpus[MOST_GPUS];
    int gpu_count;
    hsa_amd_memory_pool_t shared, arguments, vram;
} machine;

static inline hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
    (void)unused;
    hsa_device_type_t type = AGENT_INFO(hsa_device_type_t, agent, HSA_AGENT_INFO_DEVICE);
    if (type == HSA_DEVICE_TYPE_CPU && !machine.cpu.handle) machine.cpu = agent;
    if (type == HSA_DEVICE_TYPE_GPU && machine.gpu_count < MOST_GPUS)
        machine.gpus[machine.gpu_count++] = agent;
    return HSA_STATUS_SUCCESS;
}

struct pool_search {
    uint32_t flags;
    hsa_amd_memory_pool_t found;
};

static inline hsa_status_t match_pool(hsa_amd_memory_pool_t pool, void *data) {
    struct pool_search *search = (struct pool_search *)data;
    search->found = pool;
    return POOL_INFO(uint32_t, pool, GLOBAL_FLAGS) == search->flags ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static inline hsa_amd_memory_pool_t pool_of(hsa_agent_t agent, uint32_t flags) {
    struct pool_search search = {flags, {0}};
    FAILS(hsa_amd_agent_iterate_memory_pools(agent, match_pool, &search), HSA_STATUS_INFO_BREAK);
    return search.found;
}

static inline hsa_amd_memory_pool_t vram_of(hsa_agent_t gpu) {
    return pool_of(gpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
}

static inline bool can_reach(hsa_agent_t agent, hsa_amd_memory_pool_t pool) {
    hsa_amd_memory_pool_access_t access;
    OK(hsa_amd_agent_memory_pool_get_info(agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access));
    return access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
}

// Calls hsa_init and fills in `machine`, unless that has been done.
static inline void start(void) {
    if (machine.cpu.handle) return;
    OK(hsa_init());
    OK(hsa_iterate_agents(note_agent, NULL));
    CHECK(machine.gpu_count > 0);
    machine.gpu = machine.gpus[0];
    uint32_t fine = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    machine.shared = pool_of(machine.cpu, fine);
    machine.arguments = pool_of(machine.cpu, fine | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT);
    machine.vram = vram_of(machine.gpu);
}

static inline void stop(void) {
    OK(hsa_shut_down());
    memset(&machine, 0, sizeof machine);
}

static inline void *allocate(hsa_amd_memory_pool_t pool, size_t size) {
    return GET(void *, hsa_amd_memory_pool_allocate(pool, size, 0, &out));
}

// Zeroed host memory that every GPU may use.
static inline void *allocate_on_host(hsa_amd_memory_pool_t pool, size_t size) {
    void *pointer = allocate(pool, size);
    OK(hsa_amd_agents_allow_access(machine.gpu_count, machine.gpus, NULL, pointer));
    return memset(pointer, 0, size);
}

static inline void *allocate_shared(size_t size) { return allocate_on_host(machine.shared, size); }

static inline uint64_t available(void) { return AGENT_INFO(uint64_t, machine.gpu, HSA_AMD_AGENT_INFO_MEMORY_AVAIL); }

static inline hsa_signal_t new_signal(hsa_signal_value_t value) {
    return GET(hsa_signal_t, hsa_signal_create(value, 0, NULL, &out));
}

// A wait may end early, so this repeats it; but it gives up after a minute.
static inline void await_value(hsa_signal_t signal, hsa_signal_value_t value) {
    long deadline = harness_milliseconds() + 60000;
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, value, 60 * SECOND,
                                     HSA_WAIT_STATE_BLOCKED) != value)
        CHECK(harness_milliseconds() < deadline);
    CHECK(harness_milliseconds() < deadline);
}

static inline void await(hsa_signal_t signal) { await_value(signal, 0); }

static inline uint64_t now(void) { return GET(uint64_t, hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &out)); }

static inline hsa_queue_t *new_queue(hsa_agent_t gpu, uint32_t size) {
    hsa_queue_t *queue;
    OK(hsa_queue_create(gpu, size, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
    return queue;
}

static inline hsa_executable_t new_executable(void) {
    return GET(hsa_executable_t,
               hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &out));
}

// The reader is left alive, as the executable needs it to be.
static inline hsa_executable_t load(hsa_agent_t gpu, const char *path) {
    int file = open(path, O_RDONLY);
    hsa_code_object_reader_t reader;
    OK(hsa_code_object_reader_create_from_file(file, &reader));
    hsa_executable_t executable = new_executable();
    OK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    OK(hsa_executable_freeze(executable, NULL));
    close(file);
    return executable;
}

static inline hsa_executable_symbol_t symbol_of(hsa_executable_t executable, hsa_agent_t gpu,
                                                const char *name) {
    return GET(hsa_executable_symbol_t, hsa_executable_get_symbol_by_name(executable, name, &gpu, &out));
}

// Loads kernels/basic.hip anew.
static inline hsa_executable_symbol_t basic_kernel(hsa_agent_t gpu, const char *name) {
    return symbol_of(load(gpu, "basic.co"), gpu, name);
}

static inline uint16_t header_of(hsa_packet_type_t type) {
    return type | 1 << HSA_PACKET_HEADER_BARRIER |
           HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
           HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

// A dispatch of `items` work-items of a kernel that takes up to two pointers and a number.
static inline hsa_kernel_dispatch_packet_t dispatch_of(hsa_executable_symbol_t kernel, uint32_t items,
                                                       void *to, const void *from, uint64_t number) {
    uint64_t *arguments = (uint64_t *)allocate_on_host(machine.arguments, 512);
    arguments[0] = (uintptr_t)to;
    arguments[1] = (uintptr_t)from;
    arguments[2] = number;
    hsa_kernel_dispatch_packet_t packet;
    memset(&packet, 0, sizeof packet);
    packet.header = header_of(HSA_PACKET_TYPE_KERNEL_DISPATCH);
    packet.setup = 1;
    packet.workgroup_size_x = items < WORKGROUP ? items : (uint32_t)WORKGROUP;
    packet.grid_size_x = items;
    packet.workgroup_size_y = packet.workgroup_size_z = packet.grid_size_y = packet.grid_size_z = 1;
    packet.kernarg_address = arguments;
    packet.kernel_object = SYMBOL_INFO(uint64_t, kernel, KERNEL_OBJECT);
    packet.private_segment_size = SYMBOL_INFO(uint32_t, kernel, KERNEL_PRIVATE_SEGMENT_SIZE);
    return packet;
}

// Queues any 64-byte packet. Several threads may do so at once.
static inline void submit(hsa_queue_t *queue, const void *packet) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(20);
    uint32_t *slot = (uint32_t *)queue->base_address + index % queue->size * 16, first;
    memcpy(slot + 1, (const char *)packet + 4, 60);
    memcpy(&first, packet, 4);
    __atomic_store_n(slot, first, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static inline void run(hsa_queue_t *queue, hsa_kernel_dispatch_packet_t packet) {
    packet.completion_signal = new_signal(1);
    submit(queue, &packet);
    await(packet.completion_signal);
    OK(hsa_signal_destroy(packet.completion_signal));
}

// What `items` work-items of a kernel make of a zeroed word.
static inline unsigned word_after(hsa_queue_t *queue, hsa_executable_symbol_t kernel, uint32_t items) {
    unsigned *word = (unsigned *)allocate_shared(sizeof *word);
    run(queue, dispatch_of(kernel, items, word, NULL, 0));
    return *word;
}

static inline hsa_barrier_and_packet_t barrier_of(hsa_packet_type_t type, hsa_signal_t done) {
    hsa_barrier_and_packet_t packet;
    memset(&packet, 0, sizeof packet);
    packet.header = header_of(type);
    packet.completion_signal = done;
    return packet;
}

// Bytes that differ between any two nearby offsets, and for each seed.
static inline void scribble(void *bytes, size_t size, unsigned seed) {
    for (size_t i = 0; i < size; i++) ((unsigned char *)bytes)[i] = (i + seed) * 2654435761u >> 13;
}
