// What kernels get from the runtime: a heap, a stack, clocks, and a host that answers while they run.

#include "ordering.h"
#include "threads.h"

__global__ void allocate_and_fill(int **blocks, size_t count) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    int *block = blocks[id] = id % 2 ? new int[count] : (int *)malloc(count * sizeof(int));
    for (size_t i = 0; block && i < count; i += 1 + i / 64) block[i] = id + i;
}

__global__ void check_and_free(int **blocks, size_t count, int *intact) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    int *block = blocks[id];
    intact[id] = block != nullptr;
    for (size_t i = 0; block && i < count; i += 1 + i / 64) intact[id] &= block[i] == int(id + i);
    id % 2 ? delete[] block : free(block);
}

static void check_heap(int blocks, int threads, size_t count) {
    DeviceArray<int *> pointers(blocks * threads);
    DeviceArray<int> intact(blocks * threads);
    allocate_and_fill<<<blocks, threads>>>(pointers, count);
    check_and_free<<<blocks, threads>>>(pointers, count, intact);
    FINISH_LAUNCH();
    CHECK(intact.read() == std::vector<int>(blocks * threads, 1));
}

CASE(small_blocks_outlive_their_kernel) {
    for (size_t count : {1, 25, 700}) check_heap(3, 70, count);
}

CASE(large_blocks_outlive_their_kernel) { check_heap(1, 4, 100000); }

ISOLATED_CASE(the_heap_is_ready_inside_the_first_launchs_events) {
    DeviceArray<int *> pointers(1);
    Event start, end;
    const void *kernel = (const void *)allocate_and_fill;
    HIP_OK(hipExtLaunchKernel(kernel, 1, 1, ARGUMENTS(pointers.data(), size_t(4)), 0, nullptr, start, end, 0));
    HIP_OK(hipEventSynchronize(end));
    CHECK(HIP_GET(float, hipEventElapsedTime(&out, start, end)) >= 0 && pointers.read()[0] != nullptr);
}

__device__ __attribute__((noinline)) int descend(int depth) {
    volatile int frame[8];
    for (int i = 0; i < 8; i++) frame[i] = depth + i;
    return depth == 0 ? 0 : descend(depth - 1) * 3 % 1009 + frame[depth % 8];
}

__global__ void recurse(int *results, int depth) { results[threadIdx.x] = descend(depth + threadIdx.x % 3); }

CASE(recursion_gets_the_stack_that_was_asked_for) {
#if HIP_VERSION_MAJOR >= 6
    HIP_OK(hipDeviceSetLimit(hipLimitStackSize, 16000));
    CHECK_EQ(HIP_GET(size_t, hipDeviceGetLimit(&out, hipLimitStackSize)), 16000);
#endif
    const int depth = 60;
    DeviceArray<int> results(64);
    RUN_KERNEL(recurse<<<1, 64>>>(results, depth));
    std::vector<int> expected = {0};
    for (int level = 1; level < depth + 3; level++) expected.push_back(expected.back() * 3 % 1009 + level + level % 8);
    std::vector<int> actual = results.read();
    for (int lane = 0; lane < 64; lane++) CHECK_EQ(actual[lane], expected[depth + lane % 3]);
}

// A kernel's requests to a host thread, and what they cost it.
struct Mailbox {
    unsigned request, reply;
    long long cycles, ticks;
};

constexpr unsigned MESSAGES = 200;

__global__ void converse(Mailbox *mailbox) {
#if HIP_VERSION_MAJOR >= 6
    const long long first_tick = wall_clock64();
#endif
    for (unsigned message = 1; message <= MESSAGES; message++) {
        const long long sent = clock64();
        __hip_atomic_store(&mailbox->request, message, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
        while (__hip_atomic_load(&mailbox->reply, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) != message * message) {}
        mailbox->cycles += clock64() != sent;
    }
#if HIP_VERSION_MAJOR >= 6
    mailbox->ticks = wall_clock64() - first_tick;
#endif
}

// Answers through the GPU's own memory, as a proxy thread does, while the kernel keeps its queue.
static void answer(Mailbox *mailbox) {
    Stream stream(hipStreamNonBlocking);
    Allocation<unsigned> scratch = HIP_GET(unsigned *, hipMalloc(&out, sizeof *out));
    for (unsigned message = 1; message <= MESSAGES; message++) {
        while (__atomic_load_n(&mailbox->request, __ATOMIC_ACQUIRE) != message) usleep(20);
        if (message == MESSAGES) usleep(50000);
        unsigned reply = message * message;
        if (message % 20 == 0) {
            HIP_OK(hipMemsetD32Async(scratch, reply, 1, stream));
            HIP_OK(hipMemcpyWithStream(&reply, scratch, sizeof reply, hipMemcpyDeviceToHost, stream));
        }
        __atomic_store_n(&mailbox->reply, reply, __ATOMIC_RELEASE);
    }
}

__global__ void count_up(unsigned *word, unsigned times) {
    while (times--) __hip_atomic_fetch_add(word, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

CASE(the_host_and_a_kernel_count_in_one_word) {
    Pinned<unsigned> word(1, hipHostMallocCoherent);
    unsigned on_host = 0;
    count_up<<<8, 64>>>(word, 100);
    while (hipStreamQuery(nullptr) == hipErrorNotReady)
        for (int n = 0; n < 100; n++, on_host++) __atomic_fetch_add(&word[0], 1, __ATOMIC_RELAXED);
    (void)hipGetLastError();
    CHECK_EQ(*word, 8 * 64 * 100 + on_host);
}

__global__ void add_up(const int *terms, int *sum) { atomicAdd(sum, terms[threadIdx.x]); }

// Each step is one that the kernel which waits must not hold up.
ISOLATED_CASE(the_host_works_on_while_a_kernel_waits_for_it) {
    Stream held(hipStreamNonBlocking), stream(hipStreamNonBlocking);
    Log log;
    log.append_held(1, held);

    std::vector<int> pageable(1 << 20, 3), locked(64, 2);
    const size_t bytes = pageable.size() * sizeof(int);
    int *first = HIP_GET(int *, hipMalloc(&out, bytes));
    int *second = HIP_GET(int *, hipMalloc(&out, bytes));
    HIP_OK(hipHostRegister(locked.data(), locked.size() * sizeof(int), hipHostRegisterMapped));
    int *terms = ON_DEVICE(int, locked.data());
    for (int round = 0; round < 2; round++) {
        HIP_OK(hipMemcpyWithStream(first, pageable.data(), bytes, hipMemcpyHostToDevice, stream));
        HIP_OK(hipMemcpyAsync(second, first, bytes, hipMemcpyDeviceToDevice, stream));
        add_up<<<1, 64, 0, stream>>>(terms, second);
        int sum = HIP_GET(int, hipMemcpyWithStream(&out, second, sizeof out, hipMemcpyDeviceToHost, stream));
        CHECK_EQ(sum, 3 + 64 * 2);
    }
    CHECK_EQ(log.digits(), 0);
    CHECK_EQ(log.release_and_finish(), 1);
    HIP_OK(hipHostUnregister(locked.data()));
}

CASE(a_running_kernel_converses_with_a_host_thread) {
    Pinned<Mailbox> mailbox(1, hipHostMallocCoherent);
    const long start = harness_milliseconds();
    converse<<<1, 1>>>(mailbox);
    pthread_t proxy = start_thread([&] { answer(mailbox); });
    FINISH_LAUNCH();
    [[maybe_unused]] const long elapsed = harness_milliseconds() - start;
    join(proxy);
    CHECK(mailbox->request == MESSAGES && mailbox->cycles > MESSAGES / 2);
#if HIP_VERSION_MAJOR >= 6
    // The kernel's clock saw the host's last pause, and no more time than the host did.
    const long long measured = mailbox->ticks / device_attribute(hipDeviceAttributeWallClockRate);
    CHECK(measured >= 49 && measured <= elapsed + 1);
#endif
}

CASE(a_stream_waits_for_a_value) {
    const struct {
        unsigned comparison;
        uint32_t operand, mask, failing, passing;
    } waits[] = {{hipStreamWaitValueGte, 10, ~0u, 9, 11},
                 {hipStreamWaitValueEq, 0x34, 0xff, 0x3400, 0x1234},
                 {hipStreamWaitValueAnd, 0x30, ~0u, 0xcf, 0x10},
                 {hipStreamWaitValueNor, 0xf0, 0xff, 0x0f, 0x0e}};
    Allocation<uint32_t> word = HIP_GET(uint32_t *, hipExtMallocWithFlags((void **)&out, 8, hipMallocSignalMemory));
    Stream waiter(hipStreamNonBlocking), writer(hipStreamNonBlocking);
    for (auto wait : waits) {
        Log log;
        *word = wait.failing;
        HIP_OK(hipStreamWaitValue32(waiter, word, wait.operand, wait.comparison, wait.mask));
        log.append(2, waiter);
        usleep(10000);
        log.append(1, writer);
        HIP_OK(hipStreamWriteValue32(writer, word, wait.passing, 0));
        FINISH_LAUNCH();
        CHECK_EQ(log.digits(), 12);
    }
}

CASE(wide_values_work_in_device_memory) {
    const uint64_t value = 0x0123456789abcdef;
    DeviceArray<uint64_t> words(3);
    Stream waiter(hipStreamNonBlocking), writer(hipStreamNonBlocking);
    HIP_OK(hipStreamWaitValue64(waiter, words + 1, value, hipStreamWaitValueEq, ~0ull));
    HIP_OK(hipStreamWriteValue64(writer, words + 1, value & 0xffffffff, 0));
    HIP_OK(hipStreamSynchronize(writer));
    usleep(10000);
    HIP_FAILS(hipStreamQuery(waiter), hipErrorNotReady);
    HIP_OK(hipStreamWriteValue64(writer, words + 1, value, 0));
    HIP_OK(hipStreamSynchronize(waiter));
    CHECK(words.read() == (std::vector<uint64_t>{0, value, 0}));
}
