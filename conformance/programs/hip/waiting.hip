// Which calls wait for a busy stream, and what that lets a program do. The rows are AMD's.
// gpus: 2
// code: scale.co kernels/scale.hip

#include <pthread.h>

#include "module_files.h"
#include "ordering.h"

constexpr bool waits = true, returns = false;
constexpr bool is_before_hip_7 = HIP_VERSION_MAJOR < 7;
constexpr size_t size = 2 << 20;

__device__ char variable[64];

__global__ void hold(int *gate) {
    while (!__hip_atomic_load(gate, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(32);
}

__global__ void store(int *word, int value) { __hip_atomic_store(word, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM); }

// Keeps a stream busy until it is opened.
class Gate {
public:
    explicit Gate(hipStream_t stream) {
        static int *word;
        if (!word) HIP_OK(hipHostMalloc(&word, sizeof *word, hipHostMallocCoherent));
        *(word_ = word) = 0;
        hold<<<1, 1, 0, stream>>>(word_);
    }

    ~Gate() {
        open();
        if (opener_) pthread_join(opener_, nullptr);
        FINISH_LAUNCH();
    }

    int *word() const { return word_; }
    void open() { __atomic_store_n(word_, 1, __ATOMIC_RELEASE); }
    bool is_open() const { return __atomic_load_n(word_, __ATOMIC_ACQUIRE); }

    void open_after(int milliseconds) {
        patience_ = milliseconds;
        auto run = [](void *pointer) -> void * {
            Gate &gate = *static_cast<Gate *>(pointer);
            for (int waited = 0; waited < gate.patience_ && !gate.is_open(); waited++) usleep(1000);
            return gate.open(), nullptr;
        };
        CHECK_EQ(pthread_create(&opener_, nullptr, run, this), 0);
    }

private:
    int *word_;
    int patience_ = 0;
    pthread_t opener_ = 0;
};

// A call that is to return has a minute to do so, and one that is to wait a moment not to.
#define ROW(stream, expected, ...) \
    do { \
        Gate gate(stream); \
        gate.open_after(expected ? 20 : 60000); \
        HIP_OK(__VA_ARGS__); \
        if (gate.is_open() != expected) FAIL("%s %s", #__VA_ARGS__, expected ? "returned" : "waited"); \
    } while (0)

// Two buffers of each kind.
struct Buffers {
    DeviceArray<char> device{size}, device2{size};
    std::vector<char> storage = std::vector<char>(2 * size);
    char *pageable = storage.data(), *pageable2 = pageable + size, *pinned, *pinned2, *managed, *fine;

    Buffers() {
        HIP_OK(hipHostMalloc(&pinned, size));
        HIP_OK(hipHostMalloc(&pinned2, size));
        HIP_OK(hipMallocManaged(&managed, size));
        HIP_OK(hipExtMallocWithFlags((void **)&fine, size, hipDeviceMallocFinegrained));
    }

    ~Buffers() {
        for (char *host : {pinned, pinned2}) HIP_OK(hipHostFree(host));
        for (char *other : {managed, fine}) HIP_OK(hipFree(other));
    }
};

CASE(synchronous_fills) {
    Buffers it;
    ROW(nullptr, returns, hipMemset(it.device, 0, 64));
    ROW(nullptr, returns, hipMemset2D(it.device, 256, 0, 64, 4));
    ROW(nullptr, returns, hipMemset(it.pinned, 0, 0));
    ROW(nullptr, waits, hipMemset(it.device + 64, 0, 64));
    ROW(nullptr, waits, hipMemset(it.fine, 0, 64));
    ROW(nullptr, waits, hipMemset2D(it.fine, 256, 0, 64, 4));
    ROW(nullptr, waits, hipMemset(it.pinned, 0, 64));
    ROW(nullptr, waits, hipMemset(it.managed, 0, 64));
}

CASE(asynchronous_fills) {
    Buffers it;
    Stream stream;
    ROW(stream, returns, hipMemsetAsync(it.device + 64, 0, 64, stream));
    ROW(stream, returns, hipMemsetAsync(it.fine, 0, 64, stream));
    ROW(stream, returns, hipMemsetAsync(it.managed, 0, 64, stream));
    ROW(stream, is_before_hip_7, hipMemsetAsync(it.pinned, 0, 64, stream));
}

CASE(synchronous_copies) {
    Buffers it;
    ROW(nullptr, returns, hipMemcpy(it.device, it.device2, size, hipMemcpyDefault));
    ROW(nullptr, returns, hipMemcpy(it.fine, it.device, 64, hipMemcpyDeviceToDevice));
    ROW(nullptr, returns, hipMemcpy2D(it.device, 256, it.device2, 256, 64, 4, hipMemcpyDeviceToDevice));
    ROW(nullptr, returns, hipMemcpyToSymbol(variable, it.device, 64, 0, hipMemcpyDeviceToDevice));
    ROW(nullptr, is_before_hip_7, hipMemcpy2D(it.device, 256, it.device2, 256, 64, 4, hipMemcpyDefault));
    ROW(nullptr, waits, hipMemcpy(it.device, it.pinned, 64, hipMemcpyHostToDevice));
    ROW(nullptr, waits, hipMemcpy(it.device, it.pageable, 64, hipMemcpyHostToDevice));
    ROW(nullptr, waits, hipMemcpy(it.managed, it.device, 64, hipMemcpyDeviceToDevice));
    ROW(nullptr, waits, hipMemcpy(it.pageable, it.pageable2, 64, hipMemcpyHostToHost));
}

CASE(asynchronous_copies) {
    Buffers it;
    Stream stream(hipStreamNonBlocking);
    ROW(stream, returns, hipMemcpyAsync(it.pinned, it.device, size, hipMemcpyDefault, stream));
    ROW(stream, returns, hipMemcpyAsync(it.managed, it.device, 64, hipMemcpyDefault, stream));
    ROW(stream, returns, hipMemcpyAsync(it.device, it.pageable, 64, hipMemcpyDefault, stream));
    ROW(stream, is_before_hip_7, hipMemcpy2DAsync(it.device, 256, it.pageable, 256, 64, 4, hipMemcpyHostToDevice, stream));
    ROW(stream, waits, hipMemcpyAsync(it.device, it.pageable, size, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpyAsync(it.pageable, it.device, 64, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpyAsync(it.pinned, it.pinned2, 64, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpyAsync(it.managed, it.pinned, 64, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpyAsync(it.pinned, it.pageable, 64, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpy2DAsync(it.pinned, 256, it.pinned2, 256, 64, 4, hipMemcpyDefault, stream));
}

CASE(releases) {
    Stream stream(hipStreamNonBlocking);
    void *memory;
    HIP_OK(hipMalloc(&memory, 64));
    ROW(stream, waits, hipFree(memory));
    HIP_OK(hipHostMalloc(&memory, 64));
    ROW(stream, waits, hipHostFree(memory));
    std::vector<char> bytes(64);
    HIP_OK(hipHostRegister(bytes.data(), bytes.size(), 0));
    ROW(stream, waits, hipHostUnregister(bytes.data()));
    ROW(stream, returns, hipFree(nullptr));
    hipModule_t module;
    HIP_OK(hipModuleLoad(&module, "scale.co"));
    CHECK_EQ(scale_seven(module), 121);
    ROW(stream, returns, hipModuleUnload(module));
    hipEvent_t event;
    HIP_OK(hipEventCreate(&event));
    ROW(stream, returns, (HIP_OK(hipEventRecord(event, stream)), hipEventDestroy(event)));
}

CASE(a_free_waits_only_for_the_device_that_allocated) {
    void *pinned;
    HIP_OK(hipSetDevice(1));
    HIP_OK(hipHostMalloc(&pinned, 64));
    HIP_OK(hipSetDevice(0));
    ROW(nullptr, returns, hipHostFree(pinned));
}

CASE(the_source_of_a_copy_within_the_host_can_be_reused_at_once) {
    Buffers it;
    Stream stream;
    *it.pinned = 42;
    {
        Gate gate(stream);
        gate.open_after(20);
        HIP_OK(hipMemcpyAsync(it.pinned2, it.pinned, 1, hipMemcpyHostToHost, stream));
        *it.pinned = 7;
    }
    CHECK_EQ(*it.pinned2, 42);
}

CASE(a_fill_of_fine_grained_memory_comes_before_any_later_store) {
    Buffers it;
    Stream stream(hipStreamNonBlocking);
    int word;
    {
        Gate gate(nullptr);
        gate.open_after(20);
        HIP_OK(hipMemset(it.fine, 0, 4096));
        store<<<1, 1, 0, stream>>>((int *)it.fine, 1);
    }
    HIP_OK(hipMemcpy(&word, it.fine, sizeof word, hipMemcpyDefault));
    CHECK_EQ(word, 1);
}

CASE(a_copy_to_a_peer_holds_up_its_null_stream_and_not_the_host) {
    DeviceArray<int> near(std::vector<int>{42});
    HIP_OK(hipSetDevice(1));
    DeviceArray<int> far(1);
    HIP_OK(hipSetDevice(0));
    Gate gate(nullptr);
    HIP_OK(hipMemcpyPeer(far, 1, near, 0, sizeof(int)));
    HIP_FAILS(hipStreamQuery(nullptr), hipErrorNotReady);
    gate.open_after(20);
    HIP_OK(hipSetDevice(1));
    CHECK_EQ(far.read()[0], 42);
    HIP_OK(hipSetDevice(0));
}

CASE(a_copy_of_another_devices_memory_follows_that_devices_null_stream) {
    HIP_OK(hipSetDevice(1));
    DeviceArray<int> far(1);
    Gate gate(nullptr);
    store<<<1, 1>>>(far, 42);
    gate.open_after(20);
    HIP_OK(hipSetDevice(0));
    CHECK_EQ(far.read()[0], 42);
}

CASE(an_unloaded_modules_launches_still_run) {
    DeviceArray<int> values(std::vector<int>{7});
    hipModule_t module;
    hipFunction_t function;
    HIP_OK(hipModuleLoad(&module, "scale.co"));
    HIP_OK(hipModuleGetFunction(&function, module, "scale"));
    int *pointer = values;
    char factor = 3;
    long count = 1;
    void *arguments[] = {&pointer, &factor, &count};
    {
        Gate gate(nullptr);
        gate.open_after(20);
        HIP_OK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
        HIP_OK(hipModuleUnload(module));
    }
    CHECK_EQ(values.read()[0], 121);
}

CASE(a_launch_in_any_order_can_overtake_the_kernel_before_it) {
    Stream stream;
    Gate gate(stream);
    int *word = gate.word(), value = 1;
    void *arguments[] = {&word, &value};
    HIP_OK(hipExtLaunchKernel((const void *)store, 1, 1, arguments, 0, stream, nullptr, nullptr, hipExtAnyOrderLaunch));
    for (int waited = 0; hipStreamQuery(stream) == hipErrorNotReady; usleep(1000)) CHECK(++waited < 60000);
}
