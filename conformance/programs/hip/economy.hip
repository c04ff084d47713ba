// What steady work asks of the driver and of the GPU's caches, counted in the virtual GPU's log. The
// benchmarks define ONLY_COUNT, and hold the "= NAME COUNT" lines against those of AMD's runtime.
// gpus: 3
// env: WAVEHOST_LOG=ioctl=debug,packet=debug
#include "ordering.h"

namespace {

constexpr int ROUNDS = 100;
constexpr size_t COPIED = 2 << 20;

__global__ void use_scratch(int *word, int pick) {
    volatile int spilled[4096];
    for (int i = 0; i < 4096; i += 256) spilled[i] = i;
    *word = spilled[pick];
}

int occurrences(const std::string &text, const char *part) {
    int count = 0;
    for (size_t at = 0; (at = text.find(part, at)) != text.npos; at++) count++;
    return count;
}

struct Counts {
    // A wait is not counted as an ioctl.
    int packets, ioctls, waits, system_acquires, system_releases;
};

// Skips the case unless the device logs, and names the counts of ROUNDS rounds `counts`.
#define COUNT(name, ...) \
    const Counts counts = count(name, [&] { __VA_ARGS__; }); \
    if (!counts.packets) SKIP("only the virtual GPU logs what it is asked")

struct Steady {
    // Before any other call, so that the flag holds from the start.
    bool spins = (HIP_OK(hipSetDeviceFlags(hipDeviceScheduleSpin)), true);
    Stream stream;
    DeviceArray<int> first{COPIED / sizeof(int)}, second{COPIED / sizeof(int)};
    Pinned<int> host{COPIED / sizeof(int)};

    // A runtime makes its signals as it needs them, and how many it needs depends on how far the GPU lags.
    Steady() {
        std::vector<hipEvent_t> events(4 * ROUNDS);
        for (hipEvent_t &event : events) HIP_OK(hipEventCreate(&event)), HIP_OK(hipEventRecord(event, stream));
        HIP_OK(hipStreamSynchronize(stream));
        for (hipEvent_t event : events) HIP_OK(hipEventDestroy(event));
    }

    void launch() { add_one<<<1, 1, 0, stream>>>(first); }

    template <class Round> Counts count(const char *name, Round round) {
        auto rounds = [&] {
            for (int i = 0; i < ROUNDS; i++) round();
            HIP_OK(hipStreamSynchronize(stream));
        };
        capture(STDERR_FILENO, rounds);
        std::string log = capture(STDERR_FILENO, rounds);
        int waits = occurrences(log, "WAIT_EVENTS");
        Counts counts = {occurrences(log, "acquire="), occurrences(log, "} = ") - waits, waits,
                         occurrences(log, "acquire=system"), occurrences(log, "release=system")};
        printf("= %s-ioctls %d\n= %s-waits %d\n= %s-acquires %d\n= %s-releases %d\n", name, counts.ioctls, name,
               counts.waits, name, counts.system_acquires, name, counts.system_releases);
        return counts;
    }
};

#ifdef ONLY_COUNT
#define AT_MOST(count, limit) (void)(limit)
#else
#define AT_MOST(count, limit) ((count) <= (limit) ? (void)0 : FAIL("%s is %d, above %d", #count, count, limit))
#endif

// Whatever ends the rounds may cost a little, and so may a ring that comes round.
constexpr int FEW = 8;

// From gfx12 on, every dispatch acquires at system scope.
int acquires_of_dispatches() { return device_properties().major >= 12 ? ROUNDS : 0; }

}  // namespace

CASE_WITH(Steady, launches_stay_within_the_gpu) {
    COUNT("launch", launch());
    AT_MOST(counts.ioctls + counts.waits, FEW);
    AT_MOST(counts.system_acquires, acquires_of_dispatches() + FEW);
    AT_MOST(counts.system_releases, FEW);
}

CASE_WITH(Steady, a_copy_within_the_gpu_follows_a_kernel_without_the_host) {
    COUNT("copy", launch(), HIP_OK(hipMemcpyAsync(second, first, COPIED, hipMemcpyDeviceToDevice, stream)));
    AT_MOST(counts.ioctls + counts.waits, FEW);
    AT_MOST(counts.system_releases, FEW);
    CHECK_EQ(READ_INT(second), 2 * ROUNDS);
}

CASE_WITH(Steady, a_download_follows_a_kernel_without_the_host) {
    COUNT("download", launch(), HIP_OK(hipMemcpyAsync(host, first, COPIED, hipMemcpyDeviceToHost, stream)));
    AT_MOST(counts.ioctls + counts.waits, FEW);
    CHECK_EQ(*host, 2 * ROUNDS);
}

CASE_WITH(Steady, large_scratch_is_not_allocated_for_each_launch) {
    COUNT("scratch", use_scratch<<<1, 64, 0, stream>>>(first, 256));
    // The host may have to lend it to each, and then take it back.
    AT_MOST(counts.ioctls, FEW);
    CHECK_EQ(READ_INT(first), 256);
}

CASE_WITH(Steady, a_spinning_synchronisation_never_sleeps) {
    COUNT("sync", HIP_OK(hipMemsetAsync(first, 0, COPIED, stream)), launch(), HIP_OK(hipStreamSynchronize(stream)));
    AT_MOST(counts.ioctls + counts.waits, FEW);
    AT_MOST(counts.system_releases, ROUNDS + FEW);
}

CASE(uncached_memory_is_asked_for_as_such) {
    if (device_properties().major < 12) SKIP("before gfx12, the pool's coherence implies it");
    std::string log = capture(STDERR_FILENO, [] {
        Allocation<int> memory = HIP_GET(int *, hipExtMallocWithFlags((void **)&out, 16 << 20, hipDeviceMallocUncached));
    });
    if (log.empty()) SKIP("only the virtual GPU logs what it is asked");
    CHECK(contains(log, "VRAM | UNCACHED") || contains(log, "VRAM | EXT_COHERENT | UNCACHED"));
}

ISOLATED_CASE(each_xgmi_peer_gets_an_engine) {
    constexpr unsigned XGMI = 4;
    unsigned link, hops;
    if (gpu_count() < 3 || hipExtGetLinkTypeAndHopCount(0, 1, &link, &hops) != hipSuccess || link != XGMI)
        SKIP("needs three GPUs that XGMI joins");
    if (device_properties().major != 9) SKIP("only Instinct GPUs have engines for XGMI");
    DeviceArray<char> source(COPIED);
    for (int peer : {1, 2}) {
        HIP_OK(hipSetDevice(peer));
        DeviceArray<char> destination(COPIED);
        HIP_OK(hipSetDevice(0));
        std::string log = capture(STDERR_FILENO, [&] {
            HIP_OK(hipMemcpyPeer(destination, peer, source, 0, COPIED));
            HIP_OK(hipDeviceSynchronize());
        });
        if (log.empty()) SKIP("only the virtual GPU logs what it is asked");
        // KFD's numbers for a queue on any XGMI engine, and on a named one.
        CHECK_EQ(occurrences(log, "queue_type: 3") + occurrences(log, "queue_type: 4"), 1);
    }
}
