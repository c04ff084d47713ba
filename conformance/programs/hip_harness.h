// What HIP programs add to harness.h. It keeps to few C++ headers, because each is parsed once for
// every GPU target.
#pragma once

#include <hip/hip_runtime.h>

#include <string>
#include <vector>

#include "harness.h"

// A line of a program. A helper that takes one by default can blame a failure on its caller.
struct Site {
    const char *file;
    int line;

    Site(const char *file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
};

#define HIP_OK(...) check_result({__FILE__, __LINE__}, #__VA_ARGS__, (__VA_ARGS__), hipSuccess)
#define HIP_OK_AT(site, call) check_result(site, #call, (call), hipSuccess)
// Also clears the thread's last error.
#define HIP_FAILS(call, error) check_result({__FILE__, __LINE__}, #call, (call), (error))
// What a call stores in `out`, as in HIP_GET(int, hipGetDevice(&out)).
#define HIP_GET(Type, ...) HARNESS_GET(HIP_OK, Type, __VA_ARGS__)

static inline void check_result(Site at, const char *call, hipError_t actual, hipError_t expected) {
    if (actual != expected)
        harness_fail(at.file, at.line, "%s gave %s, not %s", call, hipGetErrorName(actual), hipGetErrorName(expected));
    if (expected != hipSuccess) (void)hipGetLastError();
}

// Checks the launch just made, and waits for it.
#define FINISH_LAUNCH() (HIP_OK(hipGetLastError()), HIP_OK(hipDeviceSynchronize()))
// The same for the launch that it is given.
#define RUN_KERNEL(...) (__VA_ARGS__, FINISH_LAUNCH())
#define PRINTED_BY(...) capture_stdout([&] { RUN_KERNEL(__VA_ARGS__); })

// A case in which the members of a new `Fixture` are in scope.
#define CASE_WITH(Fixture, name) FIXTURE_CASE(CASE, Fixture, name)
#define ISOLATED_CASE_WITH(Fixture, name) FIXTURE_CASE(ISOLATED_CASE, Fixture, name)
#define FIXTURE_CASE(KIND, Fixture, name) \
    struct fixture_##name : Fixture { void run(); }; \
    KIND(name) { fixture_##name().run(); } \
    void fixture_##name::run()

// A case that is skipped on a GPU without a texture unit.
#define IMAGE_CASE(name) \
    static void with_images_##name(); \
    CASE(name) { \
        if (!device_attribute(hipDeviceAttributeImageSupport)) SKIP("the GPU has no texture unit"); \
        with_images_##name(); \
    } \
    static void with_images_##name()

// Converts to the handle that it is given, and destroys it in the end.
template <class Handle, auto destroy> struct Owned {
    const Handle handle;
    const Site site;

    Owned(Handle handle, Site site = {}) : handle(handle), site(site) {}
    Owned(const Owned &) = delete;
    ~Owned() { check_result(site, "destroying it", destroy(handle), hipSuccess); }
    operator Handle() const { return handle; }
};

template <class T> using Allocation = Owned<T *, hipFree>;

template <class T> class DeviceArray : public Allocation<T> {
public:
    // Zeroed.
    explicit DeviceArray(size_t count) : DeviceArray(std::vector<T>(count)) {}

    explicit DeviceArray(const std::vector<T> &values)
        : Allocation<T>(HIP_GET(T *, hipMalloc(&out, values.size() * sizeof(T)))), count_(values.size()) {
        HIP_OK(hipMemcpy(data(), values.data(), bytes(), hipMemcpyHostToDevice));
    }

    T *data() const { return this->handle; }
    size_t size() const { return count_; }
    size_t bytes() const { return count_ * sizeof(T); }

    // Waits for the null stream.
    std::vector<T> read() const {
        std::vector<T> values(count_);
        HIP_OK(hipMemcpy(values.data(), data(), bytes(), hipMemcpyDeviceToHost));
        return values;
    }

private:
    size_t count_;
};

// Zeroed memory from hipHostMalloc.
template <class T> struct Pinned : Owned<T *, hipHostFree> {
    explicit Pinned(size_t count, unsigned flags = hipHostMallocDefault, Site site = {})
        : Pinned::Owned(allocate(count * sizeof(T), flags, site), site) {}

    T *operator->() const { return this->handle; }

    static T *allocate(size_t bytes, unsigned flags, Site site) {
        T *start;
        HIP_OK_AT(site, hipHostMalloc(&start, bytes, flags));
        return (T *)memset(start, 0, bytes);
    }
};

// A launch's list of arguments, which must have exactly the types of the kernel's parameters.
#define ARGUMENTS(...) addresses_of(__VA_ARGS__).data()
template <class... T> std::vector<void *> addresses_of(T &&...values) { return {(void *)&values...}; }

#define READ_INT(from) HIP_GET(int, hipMemcpy(&out, from, sizeof out, hipMemcpyDeviceToHost))
#define ON_DEVICE(Type, host) HIP_GET(Type *, hipHostGetDevicePointer((void **)&out, host, 0))

static inline int gpu_count() { return HIP_GET(int, hipGetDeviceCount(&out)); }
static inline hipDeviceProp_t device_properties() { return HIP_GET(hipDeviceProp_t, hipGetDeviceProperties(&out, 0)); }
static inline int device_attribute(hipDeviceAttribute_t it) { return HIP_GET(int, hipDeviceGetAttribute(&out, it, 0)); }

static inline size_t free_memory() {
    size_t total;
    return HIP_GET(size_t, hipMemGetInfo(&out, &total));
}

static inline bool contains(const std::string &text, const std::string &part) { return text.find(part) != text.npos; }

static inline std::string read_and_close(FILE *file) {
    std::string bytes;
    rewind(file);
    for (int c; (c = fgetc(file)) != EOF;) bytes += char(c);
    fclose(file);
    return bytes;
}

// What `action` writes to a file descriptor.
template <class Action> std::string capture(int descriptor, Action action) {
    FILE *file = tmpfile();
    CHECK(file);
    fflush(nullptr);
    int saved = dup(descriptor);
    dup2(fileno(file), descriptor);
    action();
    fflush(nullptr);
    dup2(saved, descriptor);
    close(saved);
    return read_and_close(file);
}

template <class Action> std::string capture_stdout(Action action) { return capture(STDOUT_FILENO, action); }
