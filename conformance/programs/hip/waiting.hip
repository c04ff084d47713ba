// Which calls wait for a busy stream, and what that lets a program do. The rows are AMD's.
// gpus: 2
// code: scale.co kernels/scale.hip

#include "module.h"
#include "ordering.h"
#include "threads.h"

constexpr bool waits = true, returns = false;
constexpr bool is_before_hip_7 = HIP_VERSION_MAJOR < 7;
constexpr size_t size = 2 << 20;

__device__ char variable[64];

__global__ void hold(int *gate) {
    while (!__hip_atomic_load(gate, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(32);
}

__global__ void publish(int *word, int value) {
    __hip_atomic_store(word, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

// Keeps a stream busy until it is opened.
class Gate {
public:
    explicit Gate(hipStream_t stream) {
        static int *word;
        if (!word) HIP_OK(hipHostMalloc(&word, sizeof *word, hipHostMallocCoherent));
        *(word_ = word) = 0;
        hold<<<1, 1, 0, stream>>>(word_);
    }

    Gate(hipStream_t stream, int milliseconds) : Gate(stream) { open_after(milliseconds); }

    ~Gate() {
        open();
        if (opener_) join(opener_);
        FINISH_LAUNCH();
    }

    int *word() const { return word_; }
    void open() { __atomic_store_n(word_, 1, __ATOMIC_RELEASE); }
    bool is_open() const { return __atomic_load_n(word_, __ATOMIC_ACQUIRE); }

    void open_after(int milliseconds) {
        opener_ = start_thread([this, milliseconds] {
            for (int waited = 0; waited < milliseconds && !is_open(); waited++) usleep(1000);
            open();
        });
    }

private:
    int *word_;
    pthread_t opener_ = 0;
};

// A call that is to return has a minute to do so, and one that is to wait a moment not to.
#define ROW(stream, expected, ...) \
    do { \
        Gate gate(stream, expected ? 20 : 60000); \
        HIP_OK(__VA_ARGS__); \
        if (gate.is_open() != expected) FAIL("%s %s", #__VA_ARGS__, expected ? "returned" : "waited"); \
    } while (0)

// Two buffers of each kind.
struct Buffers {
    DeviceArray<char> device{size}, device2{size};
    Pinned<char> pinned{size}, pinned2{size};
    Allocation<char> managed, fine;
    std::vector<char> storage = std::vector<char>(2 * size);
    char *pageable = storage.data(), *pageable2 = pageable + size;

    Buffers()
        : managed(HIP_GET(char *, hipMallocManaged(&out, size))),
          fine(HIP_GET(char *, hipExtMallocWithFlags((void **)&out, size, hipDeviceMallocFinegrained))) {}
};

CASE_WITH(Buffers, synchronous_fills) {
    ROW(nullptr, returns, hipMemset(device, 0, 64));
    ROW(nullptr, returns, hipMemset2D(device, 256, 0, 64, 4));
    ROW(nullptr, returns, hipMemset(pinned, 0, 0));
    ROW(nullptr, waits, hipMemset(device + 64, 0, 64));
    ROW(nullptr, waits, hipMemset(fine, 0, 64));
    ROW(nullptr, waits, hipMemset2D(fine, 256, 0, 64, 4));
    ROW(nullptr, waits, hipMemset(pinned, 0, 64));
    ROW(nullptr, waits, hipMemset(managed, 0, 64));
}

CASE_WITH(Buffers, asynchronous_fills) {
    Stream stream;
    ROW(stream, returns, hipMemsetAsync(device + 64, 0, 64, stream));
    ROW(stream, returns, hipMemsetAsync(fine, 0, 64, stream));
    ROW(stream, returns, hipMemsetAsync(managed, 0, 64, stream));
    ROW(stream, is_before_hip_7, hipMemsetAsync(pinned, 0, 64, stream));
}

CASE_WITH(Buffers, synchronous_copies) {
    ROW(nullptr, returns, hipMemcpy(device, device2, size, hipMemcpyDefault));
    ROW(nullptr, returns, hipMemcpy(fine, device, 64, hipMemcpyDeviceToDevice));
    ROW(nullptr, returns, hipMemcpy2D(device, 256, device2, 256, 64, 4, hipMemcpyDeviceToDevice));
    ROW(nullptr, returns, hipMemcpyToSymbol(variable, device, 64, 0, hipMemcpyDeviceToDevice));
    ROW(nullptr, is_before_hip_7, hipMemcpy2D(device, 256, device2, 256, 64, 4, hipMemcpyDefault));
    ROW(nullptr, waits, hipMemcpy(device, pinned, 64, hipMemcpyHostToDevice));
    ROW(nullptr, waits, hipMemcpy(device, pageable, 64, hipMemcpyHostToDevice));
    ROW(nullptr, waits, hipMemcpy(managed, device, 64, hipMemcpyDeviceToDevice));
    ROW(nullptr, waits, hipMemcpy(pageable, pageable2, 64, hipMemcpyHostToHost));
}

CASE_WITH(Buffers, asynchronous_copies) {
    Stream stream(hipStreamNonBlocking);
    ROW(stream, returns, hipMemcpyAsync(pinned, device, size, hipMemcpyDefault, stream));
    ROW(stream, returns, hipMemcpyAsync(managed, device, 64, hipMemcpyDefault, stream));
    ROW(stream, returns, hipMemcpyAsync(device, pageable, 64, hipMemcpyDefault, stream));
    ROW(stream, is_before_hip_7, hipMemcpy2DAsync(device, 256, pageable, 256, 64, 4, hipMemcpyHostToDevice, stream));
    ROW(stream, waits, hipMemcpyAsync(device, pageable, size, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpyAsync(pageable, device, 64, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpyAsync(pinned, pinned2, 64, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpyAsync(managed, pinned, 64, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpyAsync(pinned, pageable, 64, hipMemcpyDefault, stream));
    ROW(stream, waits, hipMemcpy2DAsync(pinned, 256, pinned2, 256, 64, 4, hipMemcpyDefault, stream));
}

CASE(releases) {
    Stream stream(hipStreamNonBlocking);
    void *memory = HIP_GET(void *, hipMalloc(&out, 64));
    ROW(stream, waits, hipFree(memory));
    HIP_OK(hipHostMalloc(&memory, 64));
    ROW(stream, waits, hipHostFree(memory));
    std::vector<char> bytes(64);
    HIP_OK(hipHostRegister(bytes.data(), bytes.size(), 0));
    ROW(stream, waits, hipHostUnregister(bytes.data()));
    ROW(stream, returns, hipFree(nullptr));
    hipModule_t module = LOAD_FILE("scale.co");
    CHECK_EQ(scale_seven(module), 121);
    ROW(stream, returns, hipModuleUnload(module));
    auto event = HIP_GET(hipEvent_t, hipEventCreate(&out));
    ROW(stream, returns, (HIP_OK(hipEventRecord(event, stream)), hipEventDestroy(event)));
}

CASE(a_free_waits_only_for_the_device_that_allocated) {
    HIP_OK(hipSetDevice(1));
    void *pinned = HIP_GET(void *, hipHostMalloc(&out, 64));
    HIP_OK(hipSetDevice(0));
    ROW(nullptr, returns, hipHostFree(pinned));
}

CASE_WITH(Buffers, the_source_of_a_copy_within_the_host_can_be_reused_at_once) {
    Stream stream;
    *pinned = 42;
    {
        Gate gate(stream, 20);
        HIP_OK(hipMemcpyAsync(pinned2, pinned, 1, hipMemcpyHostToHost, stream));
        *pinned = 7;
    }
    CHECK_EQ(*pinned2, 42);
}

CASE_WITH(Buffers, a_fill_of_fine_grained_memory_comes_before_any_later_store) {
    Stream stream(hipStreamNonBlocking);
    {
        Gate gate(nullptr, 20);
        HIP_OK(hipMemset(fine, 0, 4096));
        publish<<<1, 1, 0, stream>>>((int *)fine.handle, 1);
    }
    CHECK_EQ(HIP_GET(int, hipMemcpy(&out, fine, sizeof out, hipMemcpyDefault)), 1);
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
    publish<<<1, 1>>>(far, 42);
    gate.open_after(20);
    HIP_OK(hipSetDevice(0));
    CHECK_EQ(far.read()[0], 42);
}

CASE(an_unloaded_modules_launches_still_run) {
    DeviceArray<int> values(std::vector<int>{7});
    hipModule_t module = LOAD_FILE("scale.co");
    hipFunction_t function = FUNCTION_OF(module, "scale");
    {
        Gate gate(nullptr, 20);
        HIP_OK(launch(function, 1, 64, values.data(), char(3), 1L));
        HIP_OK(hipModuleUnload(module));
    }
    CHECK_EQ(values.read()[0], 121);
}

CASE(a_launch_in_any_order_can_overtake_the_kernel_before_it) {
#ifndef __OPTIMIZE__
    SKIP("the virtual GPU does not overlap two kernels of one queue that both use scratch");
#endif
    Stream stream;
    Gate gate(stream);
    HIP_OK(hipExtLaunchKernel((const void *)publish, 1, 1, ARGUMENTS(gate.word(), 1), 0, stream, nullptr, nullptr,
                              hipExtAnyOrderLaunch));
    WAIT_UNTIL(hipStreamQuery(stream) != hipErrorNotReady);
}
