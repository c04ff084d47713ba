// Stream-ordered allocation, and the memory that pools hold.

#include "support.h"

namespace {

constexpr hipMemPoolAttr switches[] = {hipMemPoolReuseFollowEventDependencies, hipMemPoolReuseAllowOpportunistic,
                                       hipMemPoolReuseAllowInternalDependencies};

struct Pool {
    hipMemPool_t handle;
    // Once it has had a threshold, AMD's may lend more than is asked for, and counts all that as used.
    bool has_kept = false;

    uint64_t operator[](hipMemPoolAttr attribute) const { return FETCH(uint64_t, hipMemPoolGetAttribute(handle, attribute, &got)); }

    void keep(uint64_t threshold) {
        MUST(hipMemPoolSetAttribute(handle, hipMemPoolAttrReleaseThreshold, &threshold));
        has_kept |= threshold > 0;
    }

    // A pool may hold what its threshold allows, and round each block up.
    void judge(const Call &call) const {
        if (!has_kept) call.effect("used", (*this)[hipMemPoolAttrUsedMemCurrent]);
        size_t allowed = std::min<uint64_t>((*this)[hipMemPoolAttrReleaseThreshold], 8 * mebibyte);
        call.held("reserved", (*this)[hipMemPoolAttrReservedMemCurrent], allowed + mebibyte / 8);
    }
};

struct Block {
    Buffer buffer;
    Pool *pool;
};

struct Pools {
    Pool standard = {FETCH(hipMemPool_t, hipDeviceGetDefaultMemPool(&got, 0))};
    std::list<Pool> created;
    std::list<Block> blocks;

    Pools() { name(standard.handle, "default pool"); }

    ~Pools() {
        for (Block &block : blocks) (void)hipFree(block.buffer.start);
        for (Pool &pool : created) (void)hipMemPoolDestroy(pool.handle);
        standard.keep(0);
        (void)hipDeviceSynchronize();
    }
};

Pools &pools() { return per_sequence<Pools>(); }

constexpr hipMemPoolProps ordinary = {hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}};
constexpr hipMemPoolProps shareable = {ordinary.allocType, hipMemHandleTypePosixFileDescriptor, ordinary.location};

Pool &adopt(hipMemPool_t handle) {
    name(handle, "pool");
    return pools().created.emplace_back(Pool{handle});
}

Pool &new_pool(hipMemPoolProps wanted = ordinary) { return adopt(FETCH(hipMemPool_t, hipMemPoolCreate(&got, &wanted))); }

// One of device 0 that has no limit.
Pool &some_pool() {
    struct Shared {
        Pool *pool = &new_pool();
    };
    return one_in(2) ? pools().standard : *(pools(), per_sequence<Shared>().pool);
}

size_t some_size() { return 1 + draw_below(one_of<size_t>({300, 300, 9000, 9000, 70000, 3 * mebibyte})); }

// Only a block's first bytes are compared.
Block &adopt(void *start, size_t size, Pool &pool) {
    name(start, size, "pooled[" + text(size) + "]");
    return pools().blocks.emplace_back(Block{{(char *)start, std::min<size_t>(size, 4000), on_device}, &pool});
}

void *allocate(hipMemPool_t pool, size_t size, hipStream_t stream = nullptr) {
    return FETCH(void *, hipMallocFromPoolAsync(&got, size, pool, stream));
}

Block &new_block(Pool &pool, size_t size) { return adopt(allocate(pool.handle, size), size, pool); }

void disown(Block &block) {
    forget(block.buffer.start);
    pools().blocks.remove_if([&](const Block &other) { return &other == &block; });
}

void borrow(const Pool &pool, size_t size, hipStream_t stream) {
    void *start = allocate(pool.handle, size, stream);
    MUST(hipMemsetAsync(start, 1, 1, stream));
    MUST(hipFreeAsync(start, stream));
}

void judge_allocation(const Call &call, void *const &start, size_t size, Pool &pool) {
    call.effect("is null", !start);
    if (!call || !start) return;
    Buffer &buffer = scrambled(adopt(start, size, pool).buffer);
    MUST(hipMemset(start, 7, std::min<size_t>(size, 100)));
    call.effect("data", buffer.changes());
    call.effect("alignment", uintptr_t(start) % 256);
    pool.judge(call);
}

hipMemLocation some_location() {
    hipMemLocation location = {some_location_type(), some_device()};
    note("location", location);
    return location;
}

hipMemAccessFlags access_to(hipMemPool_t pool, hipMemLocation from) {
    return FETCH(hipMemAccessFlags, hipMemPoolGetAccess(&got, pool, &from));
}

} // namespace

OPERATION(hipMallocAsync, 3) {
    void *start = nullptr;
    size_t size = usually(some_size(), {0, size_t(2) << 30, SIZE_MAX / 2});
    Pool &pool = pools().standard;
    judge_allocation(TRY_UNCAPTURED(hipMallocAsync, or_null(&start), size, some_stream()), start, size, pool);
}

OPERATION(hipMallocFromPoolAsync, 3) {
    void *start = nullptr;
    size_t size = usually(some_size(), {0, size_t(2) << 30});
    Pool &pool = some_pool();
    Call call = TRY_UNCAPTURED(hipMallocFromPoolAsync, or_null(&start), size, or_null(pool.handle), some_stream());
    judge_allocation(call, start, size, pool);
}

OPERATION(hipFreeAsync, 4) {
    Pool &chosen = some_pool();
    size_t size = some_size();
    Block &block = one_in(2) && !pools().blocks.empty() ? pools().blocks.front() : new_block(chosen, size);
    settle();
    char *start = or_null(usually(block.buffer.start, {block.buffer.start + block.buffer.size / 2}));
    Call call = TRY_UNCAPTURED(hipFreeAsync, start, some_stream());
    block.pool->judge(call);
    if (call && start) disown(block);
}

OPERATION(free_of_other_memory, 1) {
    Buffer &buffer = new_buffer(one_of({on_device, fine_grained, managed, pageable}), 1000);
    if (TRY_UNCAPTURED(hipFreeAsync, buffer.start, some_stream())) disown(buffer);
}

OPERATION(plain_free_of_a_block, 1) {
    Pool &pool = some_pool();
    Block &block = new_block(pool, some_size());
    Call call = TRY_UNCAPTURED(hipFree, block.buffer.start);
    if (call) disown(block);
    pool.judge(call);
}

// The calls name one stream while another captures.
OPERATION(beside_a_capture, 1) {
    Pool &pool = some_pool();
    Block &block = new_block(pool, 1000);
    hipStream_t stream = some_created_stream(), capturing;
    settle();
    bool is_blocking = one_in(2), is_relaxed = one_in(2);
    MUST(hipStreamCreateWithFlags(&capturing, is_blocking ? hipStreamDefault : hipStreamNonBlocking));
    MUST(hipStreamBeginCapture(capturing, is_relaxed ? hipStreamCaptureModeRelaxed : hipStreamCaptureModeGlobal));
    note(std::string("beside a capture, ") + (is_blocking ? "blocking" : "non-blocking") + (is_relaxed ? " relaxed" : ""));
    void *start = nullptr;
    uint64_t choice = draw_below(3);
    Call call = choice == 0   ? CALL(hipMallocAsync, &start, 1000, stream)
                : choice == 1 ? CALL(hipMallocFromPoolAsync, &start, 1000, pool.handle, stream)
                              : CALL(hipFreeAsync, block.buffer.start, stream);
    hipGraph_t graph = nullptr;
    call.fact("end of the capture", hipStreamEndCapture(capturing, &graph));
    if (graph) MUST(hipGraphDestroy(graph));
    MUST(hipStreamDestroy(capturing));
    if (start) MUST(hipFree(start));
    if (!call || choice != 2) MUST(hipFree(block.buffer.start));
    disown(block);
    settle();
}

// What was written before a free must not reach the block's next user, in any stream.
OPERATION(reuse_in_order, 2) {
    Pool &pool = new_pool();
    pool.keep(one_of<uint64_t>({0, UINT64_MAX}));
    hipStream_t first = some_stream(), second = some_stream();
    hipEvent_t event = some_event();
    size_t size = 4000 + draw_below(60000), next_size = one_of({size, size / 2, size + 5000});
    void *start;
    Call call = [&] {
        Busy busy(first);
        start = allocate(pool.handle, size, first);
        MUST(hipMemsetAsync(start, 1, size, first));
        MUST(hipFreeAsync(start, first));
        if (one_in(2)) MUST(hipEventRecord(event, first)), MUST(hipStreamWaitEvent(second, event, 0));
        Call made = CALL(hipMallocFromPoolAsync, &start, next_size, pool.handle, second);
        if (made) MUST(hipMemsetAsync(start, 2, next_size, second));
        return made;
    }();
    if (!call) return;
    std::vector<char> bytes = Buffer{(char *)start, next_size, on_device}.read();
    call.effect("data", digest(bytes.data(), next_size));
    MUST(hipFree(start));
    settle();
}

OPERATION(growing_buffer, 1) {
    Pool &pool = new_pool();
    pool.keep(one_of<uint64_t>({0, mebibyte, UINT64_MAX}));
    hipStream_t stream = some_created_stream();
    size_t step = one_of({100 << 10, 300 << 10});
    if (one_in(2)) {
        note("synchronised");
        for (size_t size = step; size <= 10 * step; size += step) borrow(pool, size, stream), settle();
    } else {
        // By more than an eighth each time, or AMD's would take a block again and wait to free it.
        Busy busy(stream);
        for (size_t size = step; size <= 7 * step; size += step) borrow(pool, size, stream);
    }
    uint64_t most = 0;
    CALL(hipMemPoolGetAttribute, pool.handle, hipMemPoolAttrReservedMemHigh, (void *)&most).held("most reserved", most, 0);
}

OPERATION(limited_pool, 1) {
    hipMemPoolProps wanted = ordinary;
    wanted.maxSize = one_of<size_t>({1000, 64 << 10, mebibyte});
    Pool &pool = new_pool(wanted);
    size_t taken = one_of<size_t>({1, wanted.maxSize / 2});
    new_block(pool, taken);
    void *start = nullptr;
    size_t size = wanted.maxSize - taken + one_of({-100, 0, 1});
    note("limit " + text(wanted.maxSize) + ", " + text(taken) + " taken");
    judge_allocation(CALL(hipMallocFromPoolAsync, &start, size, pool.handle, nullptr), start, size, pool);
}

OPERATION(hipMemPoolCreate, 1) {
    hipMemPoolProps wanted = ordinary;
    wanted.location = some_location();
    wanted.allocType = usually(wanted.allocType, {hipMemAllocationTypeInvalid});
    wanted.handleTypes = usually(hipMemHandleTypeNone, {hipMemHandleTypePosixFileDescriptor, hipMemHandleTypeWin32});
    hipMemPool_t handle = nullptr;
    if (Call call = TRY(hipMemPoolCreate, or_null(&handle), or_null(&wanted)))
        call.effect("its device's access", access_to(adopt(handle).handle, wanted.location));
}

OPERATION(hipMemPoolDestroy, 1) {
    pools();
    hipMemPool_t handle = FETCH(hipMemPool_t, hipMemPoolCreate(&got, &ordinary));
    name(handle, "pool");
    void *survivor = one_in(2) ? allocate(handle, 1000) : nullptr;
    MUST(hipDeviceSetMemPool(0, handle));
    settle();
    Call call = TRY(hipMemPoolDestroy, usually(handle, {nullptr, pools().standard.handle}));
    call.effect("current pool", FETCH(hipMemPool_t, hipDeviceGetMemPool(&got, 0)));
    if (!call) MUST(hipMemPoolDestroy(handle));
    forget(handle);
    if (survivor) MUST(hipMemset(survivor, 0, 1000)), MUST(hipFree(survivor));
}

OPERATION(hipMemPoolTrimTo, 2) {
    Pool &pool = new_pool();
    pool.keep(UINT64_MAX);
    size_t size = 4096 * (1 + draw_below(600));
    borrow(pool, size, nullptr);
    settle();
    size_t to_keep = one_of<size_t>({0, 0, size / 2, SIZE_MAX});
    Call call = TRY(hipMemPoolTrimTo, or_null(pool.handle), to_keep);
    call.held("reserved", pool[hipMemPoolAttrReservedMemCurrent], 0);
    if (to_keep != size / 2) call.effect("holds any", pool[hipMemPoolAttrReservedMemCurrent] > 0);
}

OPERATION(hipMemPoolSetAttribute, 2) {
    Pool &pool = new_pool();
    borrow(pool, 5000, nullptr);
    settle();
    auto attribute = hipMemPoolAttr(usually<int>(1 + draw_below(8), {0, 9}));
    uint64_t value = draw_below(2);
    note("to", value);
    if (Call call = TRY(hipMemPoolSetAttribute, or_null(pool.handle), attribute, (void *)or_null(&value)))
        call.effect("value", pool[attribute]);
}

OPERATION(release_threshold, 1) { some_pool().keep(one_of<uint64_t>({0, 100000, UINT64_MAX})), settle(); }

OPERATION(hipMemPoolGetAttribute, 1) {
    Pool &pool = new_pool();
    new_block(pool, some_size());
    borrow(pool, some_size(), nullptr);
    settle();
    hipMemPoolAttr figure = one_of({hipMemPoolAttrReleaseThreshold, hipMemPoolAttrUsedMemCurrent, hipMemPoolAttrUsedMemHigh});
    hipMemPoolAttr attribute = usually(one_in(2) ? figure : switches[draw_below(3)], {hipMemPoolAttr(0)});
    TRY(hipMemPoolGetAttribute, or_null(pool.handle), attribute, or_null(Out("value", UINT64_MAX)));
}

OPERATION(hipMemPoolSetAccess, 2) {
    Pool &pool = new_pool();
    Buffer &buffer = new_block(pool, 4000).buffer;
    settle();
    hipMemAccessDesc grants[3];
    grants[0].location = some_location();
    grants[0].flags = usually(one_of({hipMemAccessFlagsProtRead, hipMemAccessFlagsProtReadWrite}),
                              {hipMemAccessFlagsProtNone, hipMemAccessFlags(2), hipMemAccessFlags(4)});
    grants[2] = grants[1] = grants[0];
    note("access", grants[0].flags);
    Call call = TRY(hipMemPoolSetAccess, or_null(pool.handle), or_null(&grants[0]), usually<size_t>(1, {0, 2, 3}));
    for (int device = 0; device < device_count; device++) call.effect("access", access_to(pool.handle, on(device)));
    if (access_to(pool.handle, on(1)) != hipMemAccessFlagsProtReadWrite) return;
    buffer.scramble();
    OnDevice other(1);
    mix(buffer.start, 64);
    settle();
    call.effect("data", buffer.changes());
}

OPERATION(hipMemPoolGetAccess, 1) {
    hipMemPool_t handle = some_pool().handle;
    hipMemLocation location = some_location();
    TRY(hipMemPoolGetAccess, or_null(Out("access", hipMemAccessFlagsProtRead)), or_null(handle), or_null(&location));
}

OPERATION(hipDeviceGetDefaultMemPool, 1) {
    pools();
    TRY(hipDeviceGetDefaultMemPool, or_null(Out<hipMemPool_t>("pool")), some_device());
}

OPERATION(hipDeviceSetMemPool, 1) {
    Pool &pool = some_pool();
    if (Call call = TRY(hipDeviceSetMemPool, usually(0, {1, -1, device_count}), or_null(pool.handle)))
        judge_allocation(call, FETCH(void *, hipMallocAsync(&got, 3000, nullptr)), 3000, pool);
    TRY(hipDeviceGetMemPool, or_null(Out<hipMemPool_t>("pool")), some_device());
    MUST(hipDeviceSetMemPool(0, pools().standard.handle));
}

OPERATION(shared_pool, 1) {
    Pool &pool = new_pool(usually(shareable, {ordinary}));
    auto some_kind = [] { return usually(hipMemHandleTypePosixFileDescriptor, {hipMemHandleTypeNone}); };
    int file = -1;
    Call sent = CALL(hipMemPoolExportToShareableHandle, (void *)or_null(&file), or_null(pool.handle), some_kind(), usually(0u, {1}));
    sent.effect("is a file", file >= 0);
    if (!sent) return;
    hipMemPool_t handle = nullptr;
    Call received = CALL(hipMemPoolImportFromShareableHandle, or_null(&handle), (void *)intptr_t(file), some_kind(), usually(0u, {1}));
    close(file);
    if (received) adopt(handle).judge(received);
}

OPERATION(shared_pointer, 1) {
    Pool &pool = new_pool(shareable), &other = new_pool(shareable);
    Buffer &buffer = scrambled(new_block(pool, 4096).buffer);
    char elsewhere;
    hipMemPoolPtrExportData ticket;
    Call sent = CALL(hipMemPoolExportPointer, or_null(&ticket), (void *)usually(buffer.start, {nullptr, &elsewhere}));
    if (!sent) return;
    void *start = nullptr;
    Call received = CALL(hipMemPoolImportPointer, or_null(&start), or_null(other.handle), or_null(&ticket));
    if (!received) return;
    MUST(hipMemset(start, 9, 100));
    settle();
    joint_effect({sent, received}, "data", buffer.changes());
    MUST(hipFree(start));
}
