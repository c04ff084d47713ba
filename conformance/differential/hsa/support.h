// What the HSA operations share: the machine, and the sequence's buffers and signals.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "../driver.h"

// Whether the headers are ROCm 7's.
#define HSA_7 (HSA_AMD_INTERFACE_VERSION_MINOR >= 11)

template <> inline constexpr bool is_status<hsa_status_t> = true;

std::string text(hsa_status_t status);
std::string text(hsa_agent_t agent);
std::string text(hsa_amd_memory_pool_t pool);
std::string text(hsa_region_t region);
std::string text(hsa_isa_t isa);
std::string text(hsa_signal_t signal);
std::string text(hsa_dim3_t size);

// A handle, but now and then a null one.
template <class Handle> Handle or_none(Handle handle) { return one_in(24) ? Handle{} : handle; }

// A member of an enumeration from `first` to `last`, but now and then the number after them.
template <class Enum> Enum some_member(Enum first, Enum last) {
    return Enum(usually<int>(first + draw_below(last - first + 1), {last + 1}));
}

inline hsa_profile_t some_profile() { return some_member(HSA_PROFILE_BASE, HSA_PROFILE_FULL); }

constexpr size_t block_size = 2 * mebibyte;

// The machine

struct Machine {
    hsa_agent_t cpu, gpus[2];
    hsa_amd_memory_pool_t fine, coarse, arguments, vram[2];
    // These, and each GPU's others.
    std::vector<hsa_amd_memory_pool_t> pools;
};

extern Machine machine;

inline hsa_agent_t some_gpu() { return machine.gpus[one_in(4)]; }
inline hsa_agent_t some_agent() { return one_in(4) ? machine.cpu : some_gpu(); }
inline hsa_region_t region_of(hsa_amd_memory_pool_t pool) { return {pool.handle}; }

// The first GPU's free memory.
inline size_t available() {
    return FETCH(uint64_t, hsa_agent_get_info(machine.gpus[0], hsa_agent_info_t(HSA_AMD_AGENT_INFO_MEMORY_AVAIL), &got));
}

// What an iteration visits. It may end the iteration early.
template <class Handle> struct Visited {
    std::vector<Handle> all;
    size_t most = SIZE_MAX;
    hsa_status_t ending = HSA_STATUS_INFO_BREAK;

    template <class... Context> static hsa_status_t visit(Context..., Handle handle, void *data) {
        Visited &visited = *static_cast<Visited *>(data);
        visited.all.push_back(handle);
        return visited.all.size() < visited.most ? HSA_STATUS_SUCCESS : visited.ending;
    }

    // The callback, for an iteration that passes `Context` before each handle.
    template <class... Context> static constexpr hsa_status_t (*callback)(Context..., Handle, void *) = visit<Context...>;

    static Visited impatient() {
        return {{}, usually<size_t>(SIZE_MAX, {1}), one_of({HSA_STATUS_INFO_BREAK, HSA_STATUS_ERROR})};
    }
};

// An operation that compares all that an iteration visits. The arguments are those before the callback.
#define ITERATION(name, Handle, label, ...) \
    OPERATION(name, 1) { \
        auto visited = Visited<Handle>::impatient(); \
        CALL(__VA_ARGS__, or_null(visited.callback<>), &visited).effect(label, visited.all); \
    }

// Room for the answer to a query, which shows how many bytes were written.
class Answer {
public:
    Answer() { memset(bytes_, unwritten, sizeof bytes_); }

    void *room() { return bytes_; }
    template <class T> const T &as() const { return *reinterpret_cast<const T *>(bytes_); }
    size_t size() const { return std::string_view(bytes_, sizeof bytes_).find_last_not_of(unwritten) + 1; }
    std::string bytes() const { return digest(bytes_, size()); }
    // Up to the terminator, if there is one.
    std::string string() const { return std::string(bytes_, strnlen(bytes_, size())); }

private:
    static constexpr char unwritten = char(0xee);
    alignas(8) char bytes_[512];
};

inline std::string text(const Answer &answer) { return answer.bytes(); }

// The numbers of the extensions in a mask.
std::vector<int> extensions_in(const Answer &mask);

// Memory

enum Memory : unsigned {
    pageable = 1,
    locked = 2,
    fine = 4,
    coarse = 8,
    vram = 16,
    // The second GPU's.
    far = 32,
    from_pools = fine | coarse | vram | far,
    for_gpus = from_pools | locked,
    any_memory = for_gpus | pageable,
};

void write_memory(void *to, size_t size, uint64_t seed);
std::string read_memory(const void *from, size_t size);
// What `gpu` finds at an address of its own.
std::string read_through(hsa_agent_t gpu, const void *from, size_t size);

// Both GPUs may use it, unless it is pageable.
struct Buffer {
    Memory kind;
    // For locked memory these differ.
    char *start, *start_for_gpus;
    size_t size;

    hsa_agent_t owner() const { return kind == vram ? machine.gpus[0] : kind == far ? machine.gpus[1] : machine.cpu; }
    // An offset at which `length` bytes fit.
    size_t some_offset(size_t length, size_t alignment = 1) const;
    void scramble() const { write_memory(start, size, draw()); }
    std::string contents() const { return read_memory(start, size); }
};

// One of the sequence's buffers, or a new one, of one of `kinds` and at least `size` bytes.
const Buffer &some_buffer(unsigned kinds, size_t size);
const Buffer &new_buffer(unsigned kinds, size_t size);

// Pages at addresses that the process has never used, so that no runtime remembers them.
char *fresh_pages(size_t size);

char *allocate(hsa_amd_memory_pool_t pool, size_t size);
// The same, to be freed when the sequence ends.
char *allocate_for_sequence(hsa_amd_memory_pool_t pool, size_t size);

// Compares what hsa_amd_pointer_info says as an effect of `call`.
void compare_pointer(const Call &call, const void *pointer);
hsa_amd_pointer_info_t pointer_info(const void *pointer);

// Signals. They last for the sequence.

hsa_signal_t new_signal(hsa_signal_value_t value, uint64_t attributes = 0);
void await_value(hsa_signal_t signal, hsa_signal_value_t value = 0);

// The memory orders of each kind of operation, with HSA 1.0's names for them.
#define LOADS(each, stem) each(stem##_relaxed) each(stem##_scacquire) each(stem##_acquire)
#define STORES(each, stem) each(stem##_relaxed) each(stem##_screlease) each(stem##_release)
#define UPDATES(each, stem) \
    LOADS(each, stem) each(stem##_screlease) each(stem##_release) each(stem##_scacq_screl) each(stem##_acq_rel)

// Functions that make an atomic call on a signal or a queue. Each file that uses them says what
// `some_operand()` is, what the `current` value is, and how to `judge_atomic`.
#define LOAD(function) [](auto it) { CALL(function, it); },
#define CHANGE(function) [](auto it) { judge_atomic(CALL(function, it, some_operand()), it); },
#define COMPARE_AND_SWAP(function) \
    [](auto it) { judge_atomic(CALL(function, it, one_of({current(it), some_operand()}), some_operand()), it); },

// Code

// The bytes of kernels/code.hip.
inline const std::string &code_object() { return contents_of("code.co"); }
hsa_code_object_reader_t new_reader();
// One that has them loaded for the first GPU, and lasts as long as the process.
hsa_executable_t shared_executable();
hsa_executable_symbol_t symbol_named(const std::string &name, hsa_executable_t executable = shared_executable());

template <class T> T symbol_attribute(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute) {
    return FETCH(T, hsa_executable_symbol_get_info(symbol, attribute, &got));
}

// Queues of the first GPU. The shared one lasts as long as the process.
hsa_queue_t *new_queue();
hsa_queue_t *shared_queue();

// Queues a packet of 64 bytes.
void submit(hsa_queue_t *queue, const void *packet);
uint16_t header_of(hsa_packet_type_t type);
// Queues `items` work-items of a kernel for the first GPU, and gives the signal of their end.
hsa_signal_t dispatch(hsa_queue_t *queue, hsa_executable_t executable, const std::string &kernel, uint32_t items,
                      void *pointer, uint64_t number);
