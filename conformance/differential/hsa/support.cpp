// gpus: 2
// env: WAVEHOST_VRAM=1G
// The virtual driver shares memory as dma-bufs only.
// env: HSA_ENABLE_IPC_MODE_LEGACY=0
// code: code.co kernels/code.hip
// flags: -O1

#include "support.h"

#include <sys/mman.h>

Machine machine;

namespace {

uint32_t flags_of(hsa_amd_memory_pool_t pool) {
    return FETCH(uint32_t, hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &got));
}

std::vector<hsa_amd_memory_pool_t> pools_of(hsa_agent_t agent) {
    return FETCH(Visited<hsa_amd_memory_pool_t>, hsa_amd_agent_iterate_memory_pools(agent, got.callback<>, &got)).all;
}

hsa_amd_memory_pool_t pool_of(hsa_agent_t agent, uint32_t flags) {
    for (hsa_amd_memory_pool_t pool : pools_of(agent))
        if (flags_of(pool) == flags) return pool;
    abort();
}

char *allocate_for_gpus(hsa_amd_memory_pool_t pool, size_t size) {
    char *start = allocate_for_sequence(pool, size);
    MUST(hsa_amd_agents_allow_access(2, machine.gpus, nullptr, start));
    return start;
}

} // namespace

void start_runtime() {
    MUST(hsa_init());
    auto agents = FETCH(Visited<hsa_agent_t>, hsa_iterate_agents(got.callback<>, &got));
    machine.cpu = agents.all.front();
    constexpr uint32_t is_fine = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    constexpr uint32_t is_coarse = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    machine.pools = {
        machine.fine = pool_of(machine.cpu, is_fine),
        machine.coarse = pool_of(machine.cpu, is_coarse),
        machine.arguments = pool_of(machine.cpu, is_fine | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT),
    };
    for (int gpu : {0, 1}) {
        machine.gpus[gpu] = agents.all.end()[gpu - 2];
        machine.vram[gpu] = pool_of(machine.gpus[gpu], is_coarse);
        std::ranges::copy(pools_of(machine.gpus[gpu]), back_inserter(machine.pools));
        // So that both GPUs are in use before any step.
        MUST(hsa_amd_memory_pool_free(allocate(machine.vram[gpu], 1)));
    }
}

// Each runtime words the rest for itself.
std::string text(hsa_status_t status) {
    const char *description;
    if (hsa_status_string(status, &description) != HSA_STATUS_SUCCESS) return text(int(status));
    return std::string(description, strcspn(description, ":"));
}

std::string text(hsa_agent_t agent) {
    if (agent.handle == machine.cpu.handle) return "cpu";
    if (agent.handle == machine.gpus[0].handle) return "gpu";
    if (agent.handle == machine.gpus[1].handle) return "far gpu";
    return agent.handle ? "unnamed" : "null";
}

std::string text(hsa_amd_memory_pool_t pool) {
    for (hsa_agent_t owner : {machine.cpu, machine.gpus[0], machine.gpus[1]})
        for (hsa_amd_memory_pool_t known : pools_of(owner))
            if (known.handle == pool.handle) return text(owner) + "'s pool with flags " + text(flags_of(pool));
    return pool.handle ? "unnamed" : "null";
}

std::string text(hsa_region_t region) { return text(hsa_amd_memory_pool_t{region.handle}); }

std::string text(hsa_isa_t isa) {
    Answer name;
    return isa.handle && hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name.room()) == HSA_STATUS_SUCCESS ? name.string() : "null";
}

std::string text(hsa_signal_t signal) { return name_of(reinterpret_cast<void *>(signal.handle)); }
std::string text(hsa_dim3_t size) { return text(size.x) + "x" + text(size.y) + "x" + text(size.z); }

std::vector<int> extensions_in(const Answer &mask) {
    std::vector<int> numbers;
    for (int number = 0; number < 1024; number++)
        if (mask.as<uint8_t[128]>()[number / 8] >> number % 8 & 1) numbers.push_back(number);
    return numbers;
}

// Memory

size_t Buffer::some_offset(size_t length, size_t alignment) const {
    size_t last = size - length;
    return one_of<size_t>({0, last, draw_below(last + 1)}) / alignment * alignment;
}

char *allocate(hsa_amd_memory_pool_t pool, size_t size) {
    return static_cast<char *>(FETCH(void *, hsa_amd_memory_pool_allocate(pool, size, 0, &got)));
}

char *allocate_for_sequence(hsa_amd_memory_pool_t pool, size_t size) {
    char *start = allocate(pool, size);
    finally([=] { hsa_amd_memory_pool_free(start); });
    return start;
}

const Buffer &new_buffer(unsigned kinds, size_t size) {
    const char *const names[] = {"pageable", "locked", "fine", "coarse", "vram", "far"};
    unsigned number;
    do number = draw_below(std::size(names));
    while (!(kinds >> number & 1));
    Buffer buffer = {Memory(1 << number), nullptr, nullptr, size + one_of<size_t>({1, 64, 5000})};
    if (buffer.kind & from_pools) {
        hsa_amd_memory_pool_t host = buffer.kind == fine ? machine.fine : machine.coarse;
        buffer.start = allocate_for_gpus(buffer.kind & (vram | far) ? machine.vram[buffer.kind == far] : host, buffer.size);
    } else {
        buffer.start = fresh_pages(buffer.size + page_size) + one_of({0, 16, 4000});
    }
    buffer.start_for_gpus = buffer.start;
    std::string kind = names[number] + ("[" + text(buffer.size) + "]");
    name(buffer.start, buffer.size, kind);
    if (buffer.kind == locked) {
        MUST(hsa_amd_memory_lock(buffer.start, buffer.size, nullptr, 0, reinterpret_cast<void **>(&buffer.start_for_gpus)));
        finally([=] { hsa_amd_memory_unlock(buffer.start); });
        name(buffer.start_for_gpus, buffer.size, "alias of " + kind);
    }
    buffer.scramble();
    return per_sequence<std::list<Buffer>>().emplace_back(buffer);
}

const Buffer &some_buffer(unsigned kinds, size_t size) {
    for (const Buffer &buffer : per_sequence<std::list<Buffer>>())
        if (buffer.kind & kinds && buffer.size >= size && one_in(2)) return buffer;
    return new_buffer(kinds, size);
}

char *fresh_pages(size_t size) {
    constexpr size_t arena_size = size_t(1) << 38;
    constexpr int unbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    static char *next = static_cast<char *>(mmap(nullptr, arena_size, PROT_NONE, unbacked, -1, 0));
    char *start = next;
    next += (size / page_size + 2) * page_size;
    if (mprotect(start, size, PROT_READ | PROT_WRITE)) abort();
    finally([=] { mmap(start, size, PROT_NONE, unbacked | MAP_FIXED, -1, 0); });
    return start;
}

void write_memory(void *to, size_t size, uint64_t seed) {
    std::vector<char> bytes(size);
    write_pattern(bytes.data(), size, seed);
    MUST(hsa_memory_copy(to, bytes.data(), size));
}

std::string read_memory(const void *from, size_t size) {
    std::vector<char> bytes(size);
    MUST(hsa_memory_copy(bytes.data(), from, size));
    return digest(bytes.data(), size);
}

std::string read_through(hsa_agent_t gpu, const void *from, size_t size) {
    char *bytes = allocate_for_gpus(machine.fine, size);
    hsa_signal_t done = new_signal(1);
    MUST(hsa_amd_memory_async_copy(bytes, machine.cpu, from, gpu, size, 0, nullptr, done));
    await_value(done);
    return digest(bytes, size);
}

hsa_amd_pointer_info_t pointer_info(const void *pointer) {
    hsa_amd_pointer_info_t info = {sizeof info};
    MUST(hsa_amd_pointer_info(pointer, &info, nullptr, nullptr, nullptr));
    return info;
}

void compare_pointer(const Call &call, const void *pointer) {
    if (!call) return;
    hsa_amd_pointer_info_t info = pointer_info(pointer);
    // As one effect, since AMD's may know nothing of a lock.
    if (info.type == HSA_EXT_POINTER_TYPE_LOCKED) {
        std::string lock = phrase(info.type, info.agentBaseAddress, info.hostBaseAddress, info.sizeInBytes,
                                  info.agentOwner, info.global_flags, uintptr_t(info.userData));
#if HSA_7
        lock += " " + phrase(info.registered);
#endif
        return call.effect("pointer's type", lock);
    }
    call.effect("pointer's type", info.type);
    if (info.type == HSA_EXT_POINTER_TYPE_UNKNOWN) return;
    call.effect("pointer's base for agents", info.agentBaseAddress);
    call.effect("pointer's base for the host", info.hostBaseAddress);
    call.effect("pointer's size", info.sizeInBytes);
    call.effect("pointer's owner", info.agentOwner);
    call.effect("pointer's flags", info.global_flags);
    call.effect("pointer's user data", uintptr_t(info.userData));
#if HSA_7
    call.effect("pointer is registered", info.registered);
#endif
}

// Signals

hsa_signal_t new_signal(hsa_signal_value_t value, uint64_t attributes) {
    hsa_signal_t signal = FETCH(hsa_signal_t, hsa_amd_signal_create(value, 0, nullptr, attributes, &got));
    name(reinterpret_cast<void *>(signal.handle), attributes ? "signal with attributes " + text(attributes) : "signal");
    finally([=] { hsa_signal_destroy(signal); });
    return signal;
}

void await_value(hsa_signal_t signal, hsa_signal_value_t value) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, value, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) != value) {}
}

// Code

hsa_code_object_reader_t new_reader() {
    return FETCH(hsa_code_object_reader_t, hsa_code_object_reader_create_from_memory(code_object().data(), code_object().size(), &got));
}

hsa_executable_t shared_executable() {
    static hsa_executable_t executable;
    if (executable.handle) return executable;
    MUST(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
    MUST(hsa_executable_load_agent_code_object(executable, machine.gpus[0], new_reader(), nullptr, nullptr));
    MUST(hsa_executable_freeze(executable, nullptr));
    return executable;
}

hsa_executable_symbol_t symbol_named(const std::string &name, hsa_executable_t executable) {
    return FETCH(hsa_executable_symbol_t, hsa_executable_get_symbol_by_name(executable, name.c_str(), machine.gpus, &got));
}

hsa_queue_t *new_queue() {
    return FETCH(hsa_queue_t *, hsa_queue_create(machine.gpus[0], 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &got));
}

hsa_queue_t *shared_queue() {
    static hsa_queue_t *const queue = new_queue();
    return queue;
}

void submit(hsa_queue_t *queue, const void *packet) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    auto *slot = static_cast<uint32_t(*)[16]>(queue->base_address)[index % queue->size];
    uint32_t words[16];
    memcpy(words, packet, sizeof words);
    std::copy(words + 1, words + 16, slot + 1);
    __atomic_store_n(slot, words[0], __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

uint16_t header_of(hsa_packet_type_t type) {
    return type | 1 << HSA_PACKET_HEADER_BARRIER | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
           HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

hsa_signal_t dispatch(hsa_queue_t *queue, hsa_executable_t executable, const std::string &kernel, uint32_t items,
                      void *pointer, uint64_t number) {
    auto *arguments = reinterpret_cast<uint64_t *>(allocate_for_gpus(machine.arguments, 512));
    arguments[0] = uintptr_t(pointer), arguments[1] = number;
    hsa_kernel_dispatch_packet_t packet = {};
    packet.header = header_of(HSA_PACKET_TYPE_KERNEL_DISPATCH);
    packet.setup = packet.workgroup_size_y = packet.workgroup_size_z = packet.grid_size_y = packet.grid_size_z = 1;
    packet.workgroup_size_x = 64, packet.grid_size_x = items;
    packet.kernarg_address = arguments;
    packet.completion_signal = new_signal(1);
    hsa_executable_symbol_t symbol = symbol_named(kernel + ".kd", executable);
    packet.kernel_object = symbol_attribute<uint64_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
    packet.private_segment_size = symbol_attribute<uint32_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE);
    submit(queue, &packet);
    return packet.completion_signal;
}
