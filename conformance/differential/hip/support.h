// The buffers, streams and events that a sequence's HIP operations share, and the scenes in which
// they make their calls.
#pragma once

#include <hip/hip_runtime_api.h>

#include "../driver.h"

inline std::string text(hipError_t status) { return hipGetErrorName(status); }
inline std::string text(hipExtent size) { return text(size.width) + "x" + text(size.height) + "x" + text(size.depth); }
inline std::string text(dim3 size) { return text(hipExtent{size.x, size.y, size.z}); }
inline std::string text(hipPos place) { return "at " + text(place.x) + "," + text(place.y) + "," + text(place.z); }
inline std::string text(hipPitchedPtr it) { return phrase(it.ptr, "pitch", it.pitch, "of", it.xsize) + "x" + text(it.ysize); }
inline std::string text(hipMemLocation location) { return text(location.type) + "/" + text(location.id); }

template <> inline constexpr bool is_status<hipError_t> = true;

constexpr int device_count = 2;

// A device's number, or now and then one that there is not.
inline int some_device() { return usually<int>(draw_below(device_count), {-1, device_count}); }
inline int current_device() { return FETCH(int, hipGetDevice(&got)); }

inline hipMemLocation on(int device) { return {hipMemLocationTypeDevice, device}; }
inline hipMemLocationType some_location_type() { return usually(hipMemLocationTypeDevice, {hipMemLocationTypeInvalid}); }

// Makes a device current for a while. Between steps, that is device 0.
struct OnDevice {
    explicit OnDevice(int device) { MUST(hipSetDevice(device)); }
    ~OnDevice() { (void)hipSetDevice(0); }
};

// Waits for every device.
void settle();

// Memory

// A set of kinds of memory.
enum Memory : unsigned {
    pageable = 1,
    pinned = 2,
    registered = 4,
    managed = 8,
    on_device = 16,
    fine_grained = 32,
    on_other_device = 64,
    host_memory = pageable | pinned | registered | managed,
    device_memory = on_device | fine_grained | on_other_device,
    any_memory = host_memory | device_memory,
    // What a kernel on device 0 can be given as it is.
    kernel_memory = pinned | managed | on_device | fine_grained,
};

struct Buffer {
    char *start;
    size_t size;
    Memory kind;
    uint64_t seed = 0;

    // Gives it new contents, so that a step shows what it wrote and depends on no earlier one.
    void scramble();
    std::vector<char> read() const;
    // Which bytes have changed since `scramble`, and to what.
    std::string changes() const;
    // Its start, or a place within that leaves room for `size` bytes if any does.
    char *somewhere(size_t size, size_t alignment = 1) const;
};

inline Buffer &scrambled(Buffer &buffer) { return buffer.scramble(), buffer; }

inline hipMemcpyKind true_kind(Memory to, Memory from) {
    return hipMemcpyKind(bool(to & device_memory) + 2 * bool(from & device_memory));
}

// One of the sequence's buffers of at least `size` bytes, or a new one. It lasts until it is freed.
Buffer &some_buffer(unsigned kinds, size_t size = 1);
Buffer &new_buffer(Memory kind, size_t size);
// Takes in memory that an operation has allocated, to be freed with the others.
Buffer &adopt(void *start, size_t size, Memory kind);
// For a buffer that an operation has freed.
void disown(Buffer &buffer);

// Streams and events, all of device 0

// A new one, with a name, that the caller destroys.
hipStream_t new_stream(bool is_blocking);
// One that the sequence has created.
hipStream_t some_created_stream();
// The same, or null, or the thread's own.
hipStream_t some_stream();
hipEvent_t some_event();
void adopt(hipEvent_t event, const std::string &kind);
void disown(hipStream_t stream);
void disown(hipEvent_t event);

// Kernels

inline hipFunction_t function_of(hipModule_t module, const char *name) {
    return FETCH(hipFunction_t, hipModuleGetFunction(&got, module, name));
}

// The 256 bytes of a __device__ variable.
extern const void *const device_variable;

// words[i] = words[i] * 3 + addend, for the `count` words. Its arguments are these, in this order.
extern const void *const mix_kernel;
struct MixArguments {
    unsigned *words;
    unsigned count;
    unsigned addend;
};

// The parameters of a launch of `mix_kernel` by one block, or of a node that makes one.
struct Mix {
    MixArguments values;
    void *arguments[3] = {&values.words, &values.count, &values.addend};
    hipKernelNodeParams parameters = {.blockDim = 32, .func = const_cast<void *>(mix_kernel), .kernelParams = arguments};

    explicit Mix(void *words = nullptr, unsigned count = 0, unsigned addend = draw())
        : values{static_cast<unsigned *>(words), count, addend} {}
    Mix(const Mix &) = delete;

    hipGraphNode_t add_to(hipGraph_t graph, const std::vector<hipGraphNode_t> &after = {}) {
        return FETCH(hipGraphNode_t, hipGraphAddKernelNode(&got, graph, after.data(), after.size(), &parameters));
    }

    hipError_t launch(hipStream_t stream, unsigned block = 32) { return hipLaunchKernel(mix_kernel, 1, block, arguments, 0, stream); }
};

// Mixes `count` words in the null stream, with a work-item for each.
inline void mix(void *words, unsigned count) { MUST(Mix(words, count, 5).launch(nullptr, count)); }

// Keeps a stream busy for as long as it lives, or until a call has waited for it long enough.
class Busy {
public:
    explicit Busy(hipStream_t stream);
    // Lets the stream go on, and waits for every device.
    // The same for the null stream of device 1, after which device 0 is current again.
    static Busy other_device();
    ~Busy();

    // "waits" if a call has had to wait for the stream, and else "returns".
    const char *verdict() const { return keeper_.verdict(); }

private:
    Gatekeeper keeper_;
};

// Scenes

// What is going on while a call is made: nothing, a busy stream or a capture.
class Scene {
public:
    // `own` is the stream that the call names, or null.
    Scene(hipStream_t own, bool may_capture);
    // Records whether the call waited, or what became of the capture. Then all work, captured or
    // not, has been done.
    void finish(const Call &call);

    static Call make(bool may_capture, const char *name, auto function, auto... arguments) {
        hipStream_t own = nullptr;
        (take_stream(own, arguments), ...);
        Scene scene(own, may_capture);
        Call call = Call::make(name, function, passed(arguments)...);
        scene.finish(call);
        (call.compare(arguments), ...);
        return call;
    }

private:
    static void take_stream(hipStream_t &own, hipStream_t argument) { own = argument; }
    template <class T> static void take_stream(hipStream_t &, const T &) {}

    void finish_capture(const Call &call);

    Busy *busy_ = nullptr;
    hipStream_t capturing_ = nullptr;
};

// Like CALL, in a scene of the step's drawing.
#define TRY(...) TRY_IF(true, __VA_ARGS__)
// The same, but never during a capture.
#define TRY_UNCAPTURED(...) TRY_IF(false, __VA_ARGS__)
#define TRY_IF(may_capture, function, ...) Scene::make(may_capture, EXPORT(function) __VA_OPT__(, ) __VA_ARGS__)

// Operations that have the names of their calls

#define TRIED(function, weight, ...) OPERATION(function, weight) { TRY(function, __VA_ARGS__); }

// The arguments come from `it`, the subject, which then judges the call.
#define JUDGED(function, weight, subject, ...) \
    OPERATION(function, weight) { \
        auto it = subject; \
        it.judge(TRY_IF(allows_capture(it), function, __VA_ARGS__)); \
    }

bool allows_capture(const auto &subject) {
    if constexpr (requires { subject.can_be_captured(); }) return subject.can_be_captured();
    else return true;
}

// Applies such a macro to a call, and to its asynchronous form, which also takes a stream.
#define ALSO_ASYNC(each, function, ...) each(function, __VA_ARGS__) each(function##Async, __VA_ARGS__, some_stream())
// The same, with the per-thread form of each. Those share their code, and so need less weight.
#define EVERY_FORM(each, function, weight, ...) \
    ALSO_ASYNC(each, function, weight __VA_OPT__(, ) __VA_ARGS__) \
    each(function##_spt, std::min(weight, 2) __VA_OPT__(, ) __VA_ARGS__) \
    each(function##Async_spt, std::min(weight, 2) __VA_OPT__(, ) __VA_ARGS__, some_stream())
