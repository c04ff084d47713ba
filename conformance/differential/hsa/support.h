// What the HSA operations share: the machine, and the sequence's buffers and signals.
#ifndef WAVEHOST_DIFFERENTIAL_HSA_H
#define WAVEHOST_DIFFERENTIAL_HSA_H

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

template <class T> std::string text(const std::vector<T> &all) {
    std::string result;
    for (const T &one : all) result += (result.empty() ? "" : ", ") + text(one);
    return "[" + result + "]";
}

template <class T> T one_of(const std::vector<T> &choices) { return choices[draw_below(choices.size())]; }

// A handle, but now and then a null one.
template <class Handle> Handle or_none(Handle handle) { return one_in(24) ? Handle{} : handle; }

// A member of an enumeration from `first` to `last`, but now and then the number after them.
template <class Enum> Enum some_member(Enum first, Enum last) {
    return Enum(usually<int>(first + draw_below(last - first + 1), {last + 1}));
}

constexpr size_t page_size = 4096, block_size = 2 << 20;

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
size_t available();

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

// Room for the answer to a query, which shows how many bytes were written.
class Answer {
public:
    Answer() { memset(bytes_, unwritten, sizeof bytes_); }

    void *room() { return bytes_; }
    template <class T> const T &as() const { return *reinterpret_cast<const T *>(bytes_); }
    size_t size() const;
    std::string bytes() const { return digest(bytes_, size()); }
    // Up to the terminator, if there is one.
    std::string string() const { return std::string(bytes_, strnlen(bytes_, size())); }

private:
    static constexpr char unwritten = char(0xee);
    alignas(8) char bytes_[512];
};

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

// Both GPUs may use it, unless it is pageable.
struct Buffer {
    Memory kind;
    // For locked memory these differ.
    char *start, *start_for_gpus;
    size_t size;

    hsa_agent_t owner() const;
    // An offset at which `length` bytes fit.
    size_t some_offset(size_t length, size_t alignment = 1) const;
    void scramble() const;
    std::string contents() const;
};

// One of the sequence's buffers, or a new one, of one of `kinds` and at least `size` bytes.
const Buffer &some_buffer(unsigned kinds, size_t size);
const Buffer &new_buffer(unsigned kinds, size_t size);

// Pages at addresses that the process has never used, so that no runtime remembers them.
char *fresh_pages(size_t size);

void write_memory(void *to, size_t size, uint64_t seed);
std::string read_memory(const void *from, size_t size);
// What `gpu` finds at an address of its own.
std::string read_through(hsa_agent_t gpu, const void *from, size_t size);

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

// Runs `action` when the sequence ends.
template <class Action> void finally(Action action) {
    at_end_of_sequence([](void *made) { (*static_cast<Action *>(made))(), delete static_cast<Action *>(made); },
                       new Action(action));
}

// Code

// The bytes of kernels/code.hip.
const std::string &code_object();
// One that has them loaded for the first GPU, and lasts as long as the process.
hsa_executable_t shared_executable();
hsa_queue_t *shared_queue();

// Queues a packet of 64 bytes.
void submit(hsa_queue_t *queue, const void *packet);
uint16_t header_of(hsa_packet_type_t type);
// Queues `items` work-items of a kernel for the first GPU, and gives the signal of their end.
hsa_signal_t dispatch(hsa_queue_t *queue, hsa_executable_t executable, const std::string &kernel, uint32_t items,
                      void *pointer, uint64_t number);

#endif
