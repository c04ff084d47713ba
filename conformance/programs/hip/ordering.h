// Streams and events that destroy themselves, work for them, and a way to see the order in which it ran.
#pragma once

#include "../hip_harness.h"

struct Stream : Owned<hipStream_t, hipStreamDestroy> {
    using Owned::Owned;
    explicit Stream(unsigned flags = hipStreamDefault)
        : Owned(HIP_GET(hipStream_t, hipStreamCreateWithFlags(&out, flags))) {}
};

struct Event : Owned<hipEvent_t, hipEventDestroy> {
    using Owned::Owned;
    explicit Event(unsigned flags = hipEventDefault)
        : Owned(HIP_GET(hipEvent_t, hipEventCreateWithFlags(&out, flags))) {}

    // Has `later` wait for what is in `earlier` now.
    void order(hipStream_t earlier, hipStream_t later, Site site = {}) const {
        HIP_OK_AT(site, hipEventRecord(handle, earlier));
        HIP_OK_AT(site, hipStreamWaitEvent(later, handle, 0));
    }
};

// HIP 5.2 has no hipLaunchHostFunc.
template <hipHostFn_t function> hipError_t launch_on_host(hipStream_t stream, void *data) {
#if HIP_VERSION_MAJOR >= 6
    return hipLaunchHostFunc(stream, function, data);
#else
    return hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *it) { function(it); }, data, 0);
#endif
}

__global__ void store(int *word, int value) { *word = value; }
__global__ void add_one(int *word) { ++*word; }

struct Shared {
    int open;
    int digits;
};

__global__ void append(Shared *shared, int digit, bool gated) {
    while (gated && !__hip_atomic_load(&shared->open, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) {}
    shared->digits = shared->digits * 10 + digit;
    __threadfence_system();
}

// Kernels append digits to one number, which so shows their order. One can be held until `release`.
class Log {
public:
    void append_held(int digit, hipStream_t stream) { ::append<<<1, 1, 0, stream>>>(shared_, digit, true); }
    void append(int digit, hipStream_t stream) { ::append<<<1, 1, 0, stream>>>(shared_, digit, false); }
    int digits() const { return __atomic_load_n(&shared_->digits, __ATOMIC_ACQUIRE); }

    // First gives anything that is wrongly free to overtake the time to do so.
    void release() {
        usleep(30000);
        __atomic_store_n(&shared_->open, 1, __ATOMIC_RELEASE);
    }

    int release_and_finish() {
        release();
        FINISH_LAUNCH();
        return digits();
    }

private:
    Pinned<Shared> shared_{1, hipHostMallocCoherent};
};

struct LogAndStream {
    Log log;
    Stream stream;
};
