// The buffers, streams and events that a sequence's HIP operations share, and the scenes in which
// they make their calls.
#ifndef WAVEHOST_DIFFERENTIAL_HIP_H
#define WAVEHOST_DIFFERENTIAL_HIP_H

#include <hip/hip_runtime_api.h>

#include <string>

// Declared ahead of the templates that use them.
inline std::string text(hipError_t status) { return hipGetErrorName(status); }
std::string text(dim3 size);
std::string text(hipExtent extent);
std::string text(hipPos position);
std::string text(hipPitchedPtr pointer);

#include "../driver.h"

template <> inline constexpr bool is_status<hipError_t> = true;

constexpr int device_count = 2;

// A device's number, or now and then one that there is not.
inline int some_device() { return usually<int>(draw_below(device_count), {-1, device_count}); }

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

// One of the sequence's buffers of at least `size` bytes, or a new one. It lasts until it is freed.
Buffer &some_buffer(unsigned kinds, size_t size = 1);
Buffer &new_buffer(Memory kind, size_t size);
// Takes in memory that an operation has allocated, to be freed with the others.
Buffer &adopt(void *start, size_t size, Memory kind);
// For a buffer that an operation has freed.
void disown(Buffer &buffer);

// Streams and events, all of device 0

// One that the sequence has created.
hipStream_t some_created_stream();
// The same, or null, or the thread's own.
hipStream_t some_stream();
hipEvent_t some_event();
void adopt(hipStream_t stream, const std::string &kind);
void adopt(hipEvent_t event, const std::string &kind);
void disown(hipStream_t stream);
void disown(hipEvent_t event);

// Kernels

// words[i] = words[i] * 3 + addend, for the `count` words. Its arguments are these, in this order.
extern const void *const mix_kernel;
struct MixArguments {
    unsigned *words;
    unsigned count;
    unsigned addend;
};

// Keeps a stream busy for as long as it lives, or until a call has waited for it long enough.
class Busy {
public:
    explicit Busy(hipStream_t stream);
    // Lets the stream go on, and waits for every device.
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

    template <class Function, class... Arguments>
    static Call make(bool may_capture, const char *name, Function function, Arguments... arguments) {
        hipStream_t own = nullptr;
        (take_stream(own, arguments), ...);
        Scene scene(own, may_capture);
        Call call = Call::make(name, function, arguments...);
        scene.finish(call);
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

#endif
