// A tool that does to a queue what rocprofiler-sdk does. It is compiled against AMD's headers, and
// prints a record for each dispatch. PADDING is how many more packets it writes before each.
#include <hsa/hsa_api_trace.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#define REQUIRE(condition) ((condition) ? (void)0 : (void)(printf("the tool needs %s\n", #condition), fflush(stdout), abort()))
#define OK(call) REQUIRE((call) == HSA_STATUS_SUCCESS)

union Packet {
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier;
    amd_aql_intercept_marker_t marker;
    uint32_t words[16];
};

// What the injected packets run, and what they write.
struct Counters {
    uint32_t commands[2][8];
    volatile uint32_t before, after;
};

struct Record {
    unsigned serial;
    std::string kernel;
    uint64_t index;
    uint32_t grid;
    hsa_agent_t gpu;
    hsa_signal_t done, read, next_turn, reported;
    Counters *counters;
    bool was_marked;
};

static CoreApiTable core;
static AmdExtTable amd;
static hsa_amd_memory_pool_t host_pool;
static std::mutex &lock = *new std::mutex;
static auto &names = *new std::map<uint64_t, std::string>;
// Signals that later packets wait for.
static auto &gates = *new std::vector<hsa_signal_t>;
static unsigned dispatches, outer_calls;
static hsa_signal_t turn;
static uint64_t last_end;

static hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    OK(core.hsa_signal_create_fn(value, 0, nullptr, &signal));
    return signal;
}

static Packet barrier(hsa_signal_t after, hsa_signal_t done) {
    Packet packet = {};
    packet.barrier = {};
    packet.barrier.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER |
                            HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    packet.barrier.dep_signal[0] = after;
    packet.barrier.completion_signal = done;
    return packet;
}

// A vendor packet, as aqlprofile makes them, whose PM4 commands store `value`.
static Packet store(uint32_t *commands, volatile uint32_t *place, uint32_t value, hsa_signal_t done) {
    const uint64_t to = uint64_t(place), from = uint64_t(commands);
    const uint32_t write_data[] = {0xc0033700, 5 << 8 | 1 << 20, uint32_t(to), uint32_t(to >> 32), value};
    memcpy(commands, write_data, sizeof write_data);
    const uint32_t jump[] = {1 << 16 | 1 << HSA_PACKET_HEADER_BARRIER, 0xc0023f00, uint32_t(from), uint32_t(from >> 32), 5 | 1 << 23, 10};
    Packet packet = barrier({}, done);
    memcpy(packet.words, jump, sizeof jump);
    return packet;
}

static bool report(hsa_signal_value_t, void *data) {
    Record *record = static_cast<Record *>(data);
    hsa_amd_profiling_dispatch_time_t time;
    uint64_t now;
    OK(amd.hsa_amd_profiling_get_dispatch_time_fn(record->gpu, record->done, &time));
    OK(core.hsa_system_get_info_fn(HSA_SYSTEM_INFO_TIMESTAMP, &now));
    const uint64_t slack = 5000000;
    const bool in_turn = last_end <= time.start && time.start < time.end && time.end <= now + slack;
    last_end = time.end;
    printf("record %u: %s, packet %lu, %u items, counters %u and %u, %s, %s\n", record->serial, record->kernel.c_str(),
           record->index, record->grid, record->counters->before, record->counters->after,
           record->was_marked ? "marked" : "unmarked", in_turn ? "in turn" : "out of turn");
    OK(core.hsa_signal_destroy_fn(record->done));
    OK(core.hsa_signal_destroy_fn(record->read));
    std::lock_guard guard(lock);
    core.hsa_signal_store_screlease_fn(record->next_turn, 0);
    core.hsa_signal_store_screlease_fn(record->reported, 0);
    delete record;
    return false;
}

static void rewrite(const void *packets, uint64_t count, uint64_t index, void *gpu, hsa_amd_queue_intercept_packet_writer write) {
    Packet original = *static_cast<const Packet *>(packets);
    REQUIRE(count == 1 && outer_calls > 0);
    if ((original.words[0] & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH) return write(packets, count);

    std::unique_lock guard(lock);
    Record *record = new Record{++dispatches, names[original.dispatch.kernel_object], index, original.dispatch.grid_size_x,
                                {uint64_t(gpu)}, new_signal(0), new_signal(0), new_signal(1), new_signal(1), nullptr, false};
    OK(amd.hsa_amd_memory_pool_allocate_fn(host_pool, sizeof(Counters), HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG, (void **)&record->counters));
    OK(amd.hsa_amd_agents_allow_access_fn(1, &record->gpu, nullptr, record->counters));
    Counters *counters = record->counters;

    std::vector<Packet> out(atoi(getenv("PADDING")), barrier({}, {}));
    // The kernel waits until the one before it, on whichever queue, has been reported.
    out.push_back(barrier(turn, {}));
    turn = record->next_turn;
    gates.insert(gates.end(), {record->next_turn, record->reported});
    out.push_back(store(counters->commands[0], &counters->before, 100 + record->serial, {}));
    Packet marker;
    marker.marker = {0, AMD_AQL_FORMAT_INTERCEPT_MARKER, {}, [](const amd_aql_intercept_marker_t *packet, hsa_queue_t *, uint64_t) {
                         reinterpret_cast<Record *>(packet->user_data[0])->was_marked = true;
                     }, {uint64_t(record)}};
    out.push_back(marker);
    out.push_back(original);
    out.back().dispatch.completion_signal = record->done;
    out.push_back(store(counters->commands[1], &counters->after, 200 + record->serial, record->read));
    out.push_back(barrier(record->reported, original.dispatch.completion_signal));
    OK(amd.hsa_amd_signal_async_handler_fn(record->read, HSA_SIGNAL_CONDITION_EQ, -1, report, record));
    guard.unlock();
    write(out.data(), out.size());
}

static void count_calls(const void *packets, uint64_t count, uint64_t, void *, hsa_amd_queue_intercept_packet_writer write) {
    outer_calls++;
    write(packets, count);
}

static hsa_status_t create_queue(hsa_agent_t gpu, uint32_t size, hsa_queue_type32_t type, void (*on_error)(hsa_status_t, hsa_queue_t *, void *),
                                 void *data, uint32_t private_size, uint32_t group_size, hsa_queue_t **queue) {
    OK(amd.hsa_amd_queue_intercept_create_fn(gpu, size, type, on_error, data, private_size, group_size, queue));
    OK(amd.hsa_amd_profiling_set_profiler_enabled_fn(*queue, true));
    OK(amd.hsa_amd_queue_intercept_register_fn(*queue, rewrite, (void *)gpu.handle));
    return amd.hsa_amd_queue_intercept_register_fn(*queue, count_calls, nullptr);
}

static hsa_status_t note_symbol(hsa_executable_t, hsa_executable_symbol_t symbol, void *) {
    char name[1024] = "";
    uint64_t kernel = 0;
    hsa_symbol_kind_t kind;
    OK(core.hsa_executable_symbol_get_info_fn(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, &kind));
    if (kind != HSA_SYMBOL_KIND_KERNEL) return HSA_STATUS_SUCCESS;
    OK(core.hsa_executable_symbol_get_info_fn(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, name));
    OK(core.hsa_executable_symbol_get_info_fn(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
    std::lock_guard guard(lock);
    names[kernel] = name;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t freeze(hsa_executable_t executable, const char *options) {
    OK(core.hsa_executable_freeze_fn(executable, options));
    return core.hsa_executable_iterate_symbols_fn(executable, note_symbol, nullptr);
}

static hsa_status_t note_scratch(hsa_amd_tool_event_t event) {
    REQUIRE(event.none->kind == HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_END && event.scratch_alloc_end->queue);
    printf("scratch: %zu bytes, flags %d\n", event.scratch_alloc_end->size, event.scratch_alloc_end->flags);
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t find_pool(hsa_amd_memory_pool_t pool, void *) {
    uint32_t flags;
    OK(amd.hsa_amd_memory_pool_get_info_fn(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
    if (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT) host_pool = pool;
    return HSA_STATUS_SUCCESS;
}

template <class Table> static void check_version(const Table *table, uint32_t major) {
    REQUIRE(table->version.major_id == major && table->version.minor_id >= sizeof(Table));
}

extern "C" {
extern const uint32_t HSA_AMD_TOOL_PRIORITY = 50;

bool OnLoad(HsaApiTable *table, uint64_t version, uint64_t failures, const char *const *failed) {
    printf("loaded: version %lu, after %s\n", version, failures ? failed[0] : "no failure");
    check_version(table, HSA_API_TABLE_MAJOR_VERSION);
    check_version(table->core_, HSA_CORE_API_TABLE_MAJOR_VERSION);
    check_version(table->amd_ext_, HSA_AMD_EXT_API_TABLE_MAJOR_VERSION);
    check_version(table->image_ext_, HSA_IMAGE_API_TABLE_MAJOR_VERSION);
    check_version(table->tools_, HSA_TOOLS_API_TABLE_MAJOR_VERSION);
    REQUIRE(table->core_->hsa_queue_create_fn != create_queue);
    core = *table->core_;
    amd = *table->amd_ext_;
    turn = {};
    auto visit = [](hsa_agent_t agent, void *) { return amd.hsa_amd_agent_iterate_memory_pools_fn(agent, find_pool, nullptr); };
    OK(core.hsa_iterate_agents_fn(visit, nullptr));
    table->core_->hsa_queue_create_fn = create_queue;
    table->core_->hsa_executable_freeze_fn = freeze;
    table->tools_->hsa_amd_tool_scratch_event_alloc_end_fn = note_scratch;
    return true;
}

void OnUnload() {
    std::lock_guard guard(lock);
    for (; !gates.empty(); gates.pop_back()) OK(core.hsa_signal_destroy_fn(gates.back()));
    printf("unloaded after %u dispatches\n", dispatches);
}
}
