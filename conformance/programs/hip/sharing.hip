// Many streams and threads on a few hardware queues, per-thread streams, and the debugging variables.

#include <dirent.h>
#include <dlfcn.h>

#include "ordering.h"
#include "threads.h"

extern "C" hipError_t hipMemsetAsync_spt(void *, int, size_t, hipStream_t) __attribute__((weak));

static void wait_for_flag(hipStream_t, hipError_t, void *flag) {
    WAIT_UNTIL(__atomic_load_n((int *)flag, __ATOMIC_ACQUIRE));
}

ISOLATED_CASE(a_blocked_stream_holds_up_no_other_on_its_queue) {
    setenv("GPU_MAX_HW_QUEUES", "1", 1);
    Log log;
    Stream blocked, dependent, free_to_run;
    Event unblocked;
    int flag = 0;
    HIP_OK(hipStreamAddCallback(blocked, wait_for_flag, &flag, 0));
    log.append(2, blocked);
    unblocked.order(blocked, dependent);
    log.append(3, dependent);
    log.append(1, free_to_run);
    HIP_OK(hipStreamSynchronize(free_to_run));
    __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
    FINISH_LAUNCH();
    CHECK_EQ(log.digits(), 123);
}

// Twice as many streams are busy as there are queues, but the first two have one each on AMD's.
ISOLATED_CASE(a_held_kernel_does_not_hold_up_the_next_stream_created) {
    Stream held, next;
    std::vector<Stream> others(6);
    DeviceArray<int> counters(others.size());
    for (size_t busy = 0; busy <= others.size(); busy++) {
        Log log;
        for (size_t i = 0; i < busy; i++) add_one<<<1, 1, 0, others[i]>>>(counters + i);
        log.append_held(2, held);
        log.append(1, next);
        HIP_OK(hipStreamSynchronize(next));
        CHECK_EQ(log.release_and_finish(), 12);
    }
}

ISOLATED_CASE(many_streams_keep_away_from_the_one_kernel_that_is_held) {
    Log log;
    Stream held(hipStreamNonBlocking);
    std::vector<Stream> others(12);
    DeviceArray<int> counters(others.size());
    FINISH_LAUNCH();
    log.append_held(1, held);
    for (int round = 0; round < 5; round++) {
        for (size_t i = 0; i < others.size(); i++) add_one<<<1, 1, 0, others[i]>>>(counters + i);
        for (Stream &other : others) HIP_OK(hipStreamSynchronize(other));
    }
    CHECK_EQ(log.release_and_finish(), 1);
    CHECK(counters.read() == std::vector<int>(others.size(), 5));
}

static int thread_count() {
    DIR *tasks = opendir("/proc/self/task");
    int entries = 0;
    while (CHECK(tasks), readdir(tasks)) entries++;
    closedir(tasks);
    return entries - 2;
}

static void count_call(void *calls) { __atomic_fetch_add((int *)calls, 1, __ATOMIC_RELAXED); }

// They wait for an event behind a callback, for a value, and to run a callback behind a kernel.
ISOLATED_CASE(streams_that_wait_need_no_thread_each) {
    const int each = 150;
    Log log;
    Stream blocked(hipStreamNonBlocking), busy(hipStreamNonBlocking);
    Event unblocked, idle;
    static int flag, calls;
    Pinned<unsigned> word(1, hipHostMallocCoherent);
    DeviceArray<int> counters(2 * each);
    std::vector<Stream> streams(3 * each);
    log.append_held(1, busy);
    HIP_OK(hipEventRecord(idle, busy));
    HIP_OK(hipStreamAddCallback(blocked, wait_for_flag, &flag, 0));
    HIP_OK(hipEventRecord(unblocked, blocked));
    const int before = thread_count();
    for (int i = 0; i < each; i++) {
        HIP_OK(hipStreamWaitEvent(streams[i], unblocked, 0));
        HIP_OK(hipStreamWaitValue32(streams[each + i], word, 1, hipStreamWaitValueEq));
        HIP_OK(hipStreamWaitEvent(streams[2 * each + i], idle, 0));
        HIP_OK(launch_on_host<count_call>(streams[2 * each + i], &calls));
    }
    for (int i = 0; i < 2 * each; i++) add_one<<<1, 1, 0, streams[i]>>>(counters + i);
    usleep(30000);
    CHECK(thread_count() - before < each / 2);
    CHECK_EQ(calls, 0);
    __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
    __atomic_store_n(&word[0], 1, __ATOMIC_RELEASE);
    log.release_and_finish();
    CHECK(counters.read() == std::vector<int>(2 * each, 1));
    CHECK_EQ(calls, each);
}

ISOLATED_CASE(callbacks_that_block_hold_up_no_others) {
    static int arrivals, all_here;
    std::vector<Stream> streams(20);
    auto meet = [](hipStream_t stream, hipError_t status, void *) {
        if (__atomic_add_fetch(&arrivals, 1, __ATOMIC_RELAXED) == 20) __atomic_store_n(&all_here, 1, __ATOMIC_RELEASE);
        wait_for_flag(stream, status, &all_here);
    };
    for (Stream &stream : streams) HIP_OK(hipStreamAddCallback(stream, meet, nullptr, 0));
    FINISH_LAUNCH();
    CHECK_EQ(arrivals, 20);
}

CASE(a_chain_through_many_streams_keeps_its_order) {
    const int count = 40;
    DeviceArray<int> counter(1), snapshots(count);
    std::vector<Stream> streams(count);
    Event previous(hipEventDisableTiming);
    for (int i = 0; i < count; i++) {
        HIP_OK(hipStreamWaitEvent(streams[i], previous, 0));
        add_one<<<1, 1, 0, streams[i]>>>(counter);
        HIP_OK(hipMemcpyAsync(snapshots + i, counter, sizeof(int), hipMemcpyDeviceToDevice, streams[i]));
        HIP_OK(hipEventRecord(previous, streams[i]));
    }
    std::vector<int> seen = snapshots.read();
    for (int i = 0; i < count; i++) CHECK_EQ(seen[i], i + 1);
}

static long resident_kilobytes() {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

// Sixteen threads share the launches, and each sees that all of its own have run.
static void launch_on_sixteen_threads(unsigned launches) {
    const unsigned threads = 16, each = launches / threads;
    on_threads(threads, [&] {
        DeviceArray<int> counter(1);
        for (unsigned i = 0; i < each; i++) add_one<<<1, 1, 0, hipStreamPerThread>>>(counter);
        HIP_OK(hipStreamSynchronize(hipStreamPerThread));
        CHECK_EQ(counter.read()[0], each);
    });
}

// WAVEHOST_TEST_LAUNCHES makes soak tests of the next two.
static unsigned launches_in_all() {
    const char *wanted = getenv("WAVEHOST_TEST_LAUNCHES");
    return wanted ? atoi(wanted) : 32000;
}

ISOLATED_CASE(sixteen_threads_lose_no_launch) { launch_on_sixteen_threads(launches_in_all()); }

// A leak grows the process in every round. Hardware queues are made when timing calls for them, so
// they may grow it in any, but there are only so many.
ISOLATED_CASE(sixteen_threads_leak_nothing) {
    const int most_queues = 13;
    launch_on_sixteen_threads(launches_in_all() / 2);
    for (int round = 0; round < most_queues; round++) {
        const long warm = resident_kilobytes();
        launch_on_sixteen_threads(launches_in_all() / 2);
        const long growth = resident_kilobytes() - warm;
        printf("%u more launches grew the process by %ld KiB\n", launches_in_all() / 2, growth);
        if (growth < 4096) return;
    }
    FAIL("every round grew the process");
}

CASE(per_thread_streams_do_not_wait_for_each_other) {
    Log log;
    log.append_held(2, hipStreamPerThread);
    in_another_thread([&] {
        log.append(1, hipStreamPerThread);
        HIP_OK(hipStreamSynchronize(hipStreamPerThread));
    });
    log.append(3, nullptr);
    CHECK_EQ(log.release_and_finish(), 123);
}

CASE(work_outlives_the_thread_whose_stream_it_is_in) {
    Log log;
    in_another_thread([&] { log.append(1, hipStreamPerThread); });
    log.append(2, nullptr);
    FINISH_LAUNCH();
    CHECK_EQ(log.digits(), 12);
}

CASE(null_is_the_threads_stream_in_an_spt_call) {
    if (!hipMemsetAsync_spt) SKIP("this HIP has no such call");
    DeviceArray<int> value(1);
    Log log;
    Stream other;
    log.append_held(1, other);
    // The null stream would wait for the held kernel.
    HIP_OK(hipMemsetAsync_spt(value, 1, sizeof(int), nullptr));
    HIP_OK(hipStreamSynchronize(hipStreamPerThread));
    CHECK_EQ(log.release_and_finish(), 1);
    CHECK_EQ(value.read()[0], 0x01010101);
}

CASE(a_stream_keeps_to_its_compute_units) {
    const uint32_t first_two = 3;
    uint32_t mask[16] = {};
    Log log;
    Stream stream = HIP_GET(hipStream_t, hipExtStreamCreateWithCUMask(&out, 1, &first_two));
    HIP_OK(hipExtStreamGetCUMask(stream, 16, mask));
    CHECK(mask[0] == first_two && mask[1] == 0);
    log.append_held(1, stream);
    log.append(2, nullptr);
    CHECK_EQ(log.release_and_finish(), 12);
}

CASE(functions_are_found_by_name_and_version) {
#if HIP_VERSION_MAJOR >= 6
    hipDriverProcAddressQueryResult outcome;
    auto find = [&](const char *name, int version) {
        void *function = nullptr;
        outcome = HIP_GET(hipDriverProcAddressQueryResult, hipGetProcAddress(name, &function, version, 0, &out));
        CHECK_EQ(outcome, HIP_GET_PROC_ADDRESS_SUCCESS);
        return function;
    };
    CHECK_EQ(find("hipFree", 600), dlsym(RTLD_DEFAULT, "hipFree"));
    CHECK_EQ(find("hipGetDeviceProperties", 600), dlsym(RTLD_DEFAULT, "hipGetDevicePropertiesR0600"));
    CHECK_EQ(find("hipGetDeviceProperties", 507), dlsym(RTLD_DEFAULT, "hipGetDeviceProperties"));
    void *function;
    HIP_FAILS(hipGetProcAddress("hipNothing", &function, 600, 0, &outcome), hipErrorInvalidValue);
    CHECK_EQ(outcome, HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
#else
    SKIP("HIP 5 has no hipGetProcAddress");
#endif
}

// A held kernel is released from another thread, so only a launch that waits can see its digit.
static void check_that_a_launch_waits() {
    Log log;
    log.append(1, nullptr);
    pthread_t releaser = start_thread([&] { log.release(); });
    log.append_held(2, nullptr);
    CHECK_EQ(log.digits(), 12);
    join(releaser);
}

ISOLATED_CASE(launch_blocking_waits) {
    setenv("HIP_LAUNCH_BLOCKING", "1", 1);
    check_that_a_launch_waits();
}

ISOLATED_CASE(serialized_kernels_wait) {
    setenv("AMD_SERIALIZE_KERNEL", "3", 1);
    check_that_a_launch_waits();
}

ISOLATED_CASE(arguments_can_live_in_device_memory) {
    setenv("HIP_FORCE_DEV_KERNARG", "1", 1);
    setenv("HIP_ENABLE_DEFERRED_LOADING", "0", 1);
    DeviceArray<int> counter(1);
    for (int i = 0; i < 100; i++) add_one<<<1, 1>>>(counter);
    CHECK_EQ(counter.read()[0], 100);
}
