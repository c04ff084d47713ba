// Stream-ordered allocation, and memory that the program maps itself.
// gpus: 2
// hip: 6
// env: WAVEHOST_VRAM=1G
// The virtual driver shares memory as dma-bufs only.
// env: HSA_ENABLE_IPC_MODE_LEGACY=0

#include "../child.h"
#include "ordering.h"

__global__ void load(int *to, const int *from) { *to = *from; }

static const size_t MIB = 1 << 20, SIZE = 2 * MIB;

static hipMemLocation gpu(int id) { return {hipMemLocationTypeDevice, id}; }
static hipMemAccessDesc read_write(hipMemLocation user) { return {user, hipMemAccessFlagsProtReadWrite}; }

static hipMemGenericAllocationHandle_t new_memory(hipMemLocation location) {
    hipMemAllocationProp properties = {};
    properties.type = hipMemAllocationTypePinned;
    properties.location = location;
    return HIP_GET(hipMemGenericAllocationHandle_t, hipMemCreate(&out, SIZE, &properties, 0));
}

struct Pool {
    hipMemPool_t handle;

    explicit Pool(uint64_t threshold = 0, size_t capacity = 0,
                  hipMemAllocationHandleType sharing = hipMemHandleTypeNone) {
        hipMemPoolProps properties = {};
        properties.allocType = hipMemAllocationTypePinned;
        properties.location = gpu(0);
        properties.maxSize = capacity;
        properties.handleTypes = sharing;
        HIP_OK(hipMemPoolCreate(&handle, &properties));
        HIP_OK(hipMemPoolSetAttribute(handle, hipMemPoolAttrReleaseThreshold, &threshold));
    }
    ~Pool() { HIP_OK(hipMemPoolDestroy(handle)); }

    int *allocate(hipStream_t stream, size_t size = SIZE) const {
        return HIP_GET(int *, hipMallocFromPoolAsync((void **)&out, size, handle, stream));
    }

    // Allocates, uses and frees.
    void borrow(hipStream_t stream, size_t size) const {
        int *memory = allocate(stream, size);
        store<<<1, 1, 0, stream>>>(memory, 1);
        HIP_OK(hipFreeAsync(memory, stream));
    }

    uint64_t operator[](hipMemPoolAttr attribute) const {
        return HIP_GET(uint64_t, hipMemPoolGetAttribute(handle, attribute, &out));
    }
};

CASE(freed_memory_goes_only_to_work_that_follows_the_free) {
    Log log;
    Pool pool;
    Stream stream, stranger, follower;
    Event freed;
    DeviceArray<int> seen(1);
    log.append_held(1, stream);
    int *first = pool.allocate(stream);
    store<<<1, 1, 0, stream>>>(first, 42);
    load<<<1, 1, 0, stream>>>(seen, first);
    HIP_OK(hipFreeAsync(first, stream));
    CHECK_EQ(pool.allocate(stream), first);
    HIP_OK(hipFreeAsync(first, stream));

    int *other = pool.allocate(stranger);
    CHECK(other != first);
    freed.order(stream, follower);
    CHECK_EQ(pool.allocate(follower), first);
    store<<<1, 1, 0, follower>>>(first, 7);
    log.release_and_finish();
    CHECK_EQ(seen.read()[0], 42);
    CHECK_EQ(READ_INT(first), 7);
    HIP_OK(hipFree(first));
    HIP_OK(hipFree(other));
}

CASE(a_pool_keeps_up_to_its_threshold_when_the_host_waits) {
    Pool pool(SIZE);
    Stream stream;
    for (int *memory : {pool.allocate(stream), pool.allocate(stream), pool.allocate(stream)})
        HIP_OK(hipFreeAsync(memory, stream));
    HIP_OK(hipStreamSynchronize(stream));
    CHECK_EQ(pool[hipMemPoolAttrUsedMemCurrent], 0);
    CHECK_EQ(pool[hipMemPoolAttrUsedMemHigh], 3 * SIZE);
    CHECK_EQ(pool[hipMemPoolAttrReservedMemCurrent], SIZE);
    HIP_OK(hipMemPoolTrimTo(pool.handle, 0));
    CHECK_EQ(pool[hipMemPoolAttrReservedMemCurrent], 0);
}

CASE(a_slab_is_split_and_merged_again) {
    Pool pool(UINT64_MAX);
    Stream stream;
    pool.borrow(stream, 64 * MIB);
    HIP_OK(hipStreamSynchronize(stream));
    std::vector<int *> parts;
    for (int index = 0; index < 8; index++) {
        parts.push_back(pool.allocate(stream, 8 * MIB));
        store<<<1, 1, 0, stream>>>(parts[index], index);
    }
    for (int index : {1, 3, 5, 7, 0, 2, 4, 6}) {
        CHECK_EQ(READ_INT(parts[index]), index);
        HIP_OK(hipFreeAsync(parts[index], stream));
    }
    pool.borrow(stream, 64 * MIB);
    CHECK_EQ(pool[hipMemPoolAttrReservedMemHigh], 64 * MIB);
}

// AMD's pools hold the buffer's last three sizes.
CASE(a_growing_buffer_reserves_little_more_than_itself) {
    for (uint64_t threshold : {uint64_t(0), UINT64_MAX}) {
        Pool pool(threshold);
        Stream stream;
        for (size_t size = MIB; size <= 40 * MIB; size += MIB) {
            pool.borrow(stream, size);
            HIP_OK(hipStreamSynchronize(stream));
        }
        CHECK(pool[hipMemPoolAttrReservedMemHigh] <= 4 * 40 * MIB);
    }
}

CASE(a_buffer_that_grows_ahead_of_its_stream_reserves_a_few_times_itself) {
    Log log;
    Pool pool;
    Stream stream(hipStreamNonBlocking);
    log.append_held(1, stream);
    for (size_t size = MIB / 8; size <= 12 * MIB; size += MIB / 8) pool.borrow(stream, size);
    const uint64_t reserved = pool[hipMemPoolAttrReservedMemHigh];
    log.release_and_finish();
    CHECK(reserved <= 4 * 12 * MIB);
}

CASE(frees_release_memory_though_the_host_never_waits) {
    Pool pool;
    int *blocks[] = {pool.allocate(nullptr, 64 * MIB), pool.allocate(nullptr, 32 * MIB)};
    HIP_OK(hipFreeAsync(blocks[0], nullptr));
    while (hipStreamQuery(nullptr) == hipErrorNotReady) usleep(1000);
    (void)hipGetLastError();
    HIP_OK(hipFreeAsync(blocks[1], nullptr));
    CHECK(pool[hipMemPoolAttrReservedMemCurrent] <= 32 * MIB);
}

static void linger(hipStream_t stream) {
    HIP_OK(hipLaunchHostFunc(stream, [](void *) { usleep(100000); }, nullptr));
}

CASE(an_allocation_waits_for_frees_before_it_fails) {
    Pool limited(0, 128 * MIB), pool;
    Stream stream;
    linger(stream);
    for (size_t size : {70, 80, 90}) limited.borrow(stream, size * MIB);
    CHECK(limited[hipMemPoolAttrReservedMemHigh] <= 128 * MIB);
    HIP_OK(hipStreamSynchronize(stream));

    const size_t tenth = free_memory() / 10;
    linger(stream);
    pool.borrow(stream, 6 * tenth);
    pool.borrow(stream, 7 * tenth);
    linger(stream);
    pool.borrow(stream, 7 * tenth);
    HIP_OK(hipFree(HIP_GET(void *, hipMalloc(&out, 6 * tenth))));
}

CASE(a_stream_short_of_memory_takes_anothers_after_its_free) {
    Log log;
    Pool pool(0, SIZE);
    Stream stream(hipStreamNonBlocking), other(hipStreamNonBlocking);
    log.append_held(1, stream);
    pool.borrow(stream, SIZE);
    int *memory = pool.allocate(other);
    log.append(2, other);
    HIP_OK(hipFreeAsync(memory, other));
    CHECK_EQ(log.release_and_finish(), 12);
}

__global__ void stamp(int *block, int count, int value) {
    for (int index = threadIdx.x; index < count; index += blockDim.x) block[index] = value;
}

__global__ void verify(const int *block, int count, int value, int *wrong) {
    for (int index = threadIdx.x; index < count; index += blockDim.x)
        if (block[index] != value) atomicAdd(wrong, 1);
}

CASE(blocks_of_mixed_sizes_in_several_streams_keep_their_contents) {
    struct Block {
        int *start, count, value;
    } blocks[3][8] = {};
    Pool pool(UINT64_MAX);
    Stream streams[3];
    DeviceArray<int> wrong(1);
    pool.borrow(streams[0], 256 << 10);
    for (unsigned step = 1, random = 1; step < 400; step++) {
        random = random * 1664525 + 1013904223;
        const Stream &stream = streams[(random >> 8) % 3];
        Block &block = blocks[(random >> 8) % 3][(random >> 12) % 8];
        if (block.start) {
            verify<<<1, 64, 0, stream>>>(block.start, block.count, block.value, wrong);
            HIP_OK(hipFreeAsync(block.start, stream));
        }
        const int count = 1 + (random >> 16) % 5000;
        block = {pool.allocate(stream, count * sizeof(int)), count, int(step)};
        CHECK_EQ(uintptr_t(block.start) % 256, 0);
        stamp<<<1, 64, 0, stream>>>(block.start, block.count, block.value);
    }
    FINISH_LAUNCH();
    CHECK_EQ(wrong.read()[0], 0);
    for (auto &row : blocks)
        for (Block &block : row) HIP_OK(hipFree(block.start));
    CHECK_EQ(pool[hipMemPoolAttrUsedMemCurrent], 0);
}

// The child is forked before the first call of HIP, and so has a runtime of its own.
ISOLATED_CASE(another_process_sees_each_block_that_is_exported) {
    const bool is_importer = fork_child();
    Pool pool(UINT64_MAX, 0, hipMemHandleTypePosixFileDescriptor);
    hipMemPoolPtrExportData ticket;
    int seen;
    if (is_importer) {
        for (int index = 0; index < 3; index++) {
            RECEIVE(ticket);
            void *block = HIP_GET(void *, hipMemPoolImportPointer(&out, pool.handle, &ticket));
            seen = READ_INT(block);
            SEND(seen);
        }
        _exit(0);
    }
    pool.borrow(nullptr, 3 * SIZE);
    for (int index = 0; index < 3; index++) {
        int *block = pool.allocate(nullptr);
        RUN_KERNEL(store<<<1, 1>>>(block, 40 + index));
        HIP_OK(hipMemPoolExportPointer(&ticket, block));
        SEND(ticket);
        RECEIVE(seen);
        CHECK_EQ(seen, 40 + index);
    }
    check_child_succeeds();
}

CASE(a_full_pool_refuses_and_its_memory_outlives_it) {
    int *memory;
    {
        Pool pool(0, SIZE);
        memory = pool.allocate(nullptr);
        void *more;
        HIP_FAILS(hipMallocFromPoolAsync(&more, SIZE, pool.handle, nullptr), hipErrorOutOfMemory);
    }
    store<<<1, 1>>>(memory, 42);
    CHECK_EQ(READ_INT(memory), 42);
    HIP_OK(hipFreeAsync(memory, nullptr));
    HIP_FAILS(hipFreeAsync(&memory, nullptr), hipErrorInvalidValue);
}

CASE(the_current_pool_is_the_default_until_another_is_chosen) {
    auto standard = HIP_GET(hipMemPool_t, hipDeviceGetDefaultMemPool(&out, 0));
    HIP_FAILS(hipMemPoolDestroy(standard), hipErrorInvalidValue);
    {
        Pool pool;
        HIP_OK(hipDeviceSetMemPool(0, pool.handle));
        void *memory = HIP_GET(void *, hipMallocAsync(&out, SIZE, nullptr));
        CHECK_EQ(pool[hipMemPoolAttrUsedMemCurrent], SIZE);
        HIP_OK(hipFree(memory));
    }
    CHECK_EQ(HIP_GET(hipMemPool_t, hipDeviceGetMemPool(&out, 0)), standard);
}

#define NEEDS_PEERS \
    if (!HIP_GET(int, hipDeviceCanAccessPeer(&out, 1, 0))) SKIP("the GPUs cannot reach each other")
#define NEEDS_VIRTUAL_MEMORY \
    if (!device_attribute(hipDeviceAttributeVirtualMemoryManagementSupported)) SKIP("the driver is too old")

CASE(access_to_a_pool_covers_what_it_has_already_lent) {
    NEEDS_PEERS;
    Pool pool;
    pool.borrow(nullptr, 2 * SIZE);
    Allocation<int> neighbour = pool.allocate(nullptr), memory = pool.allocate(nullptr);
    HIP_OK(hipStreamSynchronize(nullptr));
    hipMemAccessDesc grant = read_write(gpu(1));
    HIP_OK(hipMemPoolSetAccess(pool.handle, &grant, 1));
    HIP_OK(hipSetDevice(1));
    RUN_KERNEL(store<<<1, 1>>>(memory, 42));
    HIP_OK(hipSetDevice(0));
    CHECK_EQ(READ_INT(memory), 42);
}

CASE(access_travels_with_a_pools_file) {
    NEEDS_PEERS;
    const auto kind = hipMemHandleTypePosixFileDescriptor;
    Pool pool(0, 0, kind);
    hipMemAccessDesc grant = read_write(gpu(1));
    HIP_OK(hipMemPoolSetAccess(pool.handle, &grant, 1));
    int file = HIP_GET(int, hipMemPoolExportToShareableHandle(&out, pool.handle, kind, 0));
    auto imported = HIP_GET(hipMemPool_t, hipMemPoolImportFromShareableHandle(&out, (void *)intptr_t(file), kind, 0));
    auto access = HIP_GET(hipMemAccessFlags, hipMemPoolGetAccess(&out, imported, &grant.location));
    CHECK_EQ(access, hipMemAccessFlagsProtReadWrite);
    HIP_OK(hipMemPoolDestroy(imported));
    close(file);
}

// Two pieces of one GPU's memory, side by side in a larger reservation.
struct Mapped {
    char *start;

    explicit Mapped(int id, std::vector<int> users) {
        HIP_OK(hipMemAddressReserve((void **)&start, 4 * SIZE, 0, nullptr, 0));
        for (char *piece : {start, start + SIZE}) {
            auto memory = new_memory(gpu(id));
            HIP_OK(hipMemMap(piece, SIZE, 0, memory, 0));
            HIP_OK(hipMemRelease(memory));
            for (int user : users) {
                hipMemAccessDesc grant = read_write(gpu(user));
                HIP_OK(hipMemSetAccess(piece, SIZE, &grant, 1));
            }
        }
    }

    ~Mapped() {
        for (char *piece : {start, start + SIZE}) HIP_OK(hipMemUnmap(piece, SIZE));
        HIP_OK(hipMemAddressFree(start, 4 * SIZE));
    }
};

CASE(copies_and_fills_cross_the_seams_between_mappings) {
    NEEDS_VIRTUAL_MEMORY;
    Mapped memory(0, {0});
    int *seam = (int *)(memory.start + SIZE), values[4];
    HIP_OK(hipMemsetD32(seam - 2, 5, 4));
    store<<<1, 1>>>(seam, 42);
    HIP_OK(hipMemcpy(values, seam - 2, sizeof values, hipMemcpyDeviceToHost));
    CHECK((std::vector<int>(values, values + 4) == std::vector<int>{5, 5, 42, 5}));
}

CASE(addresses_with_nothing_mapped_are_refused) {
    NEEDS_VIRTUAL_MEMORY;
    Mapped memory(0, {0}), closed(0, {});
    int value;
    HIP_FAILS(hipMemcpy(&value, memory.start + 2 * SIZE - 2, 4, hipMemcpyDefault), hipErrorInvalidValue);
    HIP_FAILS(hipMemset(memory.start + 2 * SIZE, 0, 1), hipErrorInvalidValue);
    HIP_FAILS(hipMemset(closed.start, 0, 1), hipErrorInvalidValue);
    HIP_FAILS(hipMemUnmap(memory.start, SIZE / 2), hipErrorInvalidValue);
    HIP_FAILS(hipMemAddressFree(memory.start, 4 * SIZE), hipErrorInvalidValue);
}

CASE(parts_of_mappings_copy_between_gpus_with_or_without_access) {
    NEEDS_VIRTUAL_MEMORY;
    NEEDS_PEERS;
    for (bool is_shared : {true, false}) {
        Mapped from(0, is_shared ? std::vector<int>{0, 1} : std::vector<int>{0});
        Mapped to(1, is_shared ? std::vector<int>{0, 1} : std::vector<int>{1});
        const hipMemLocation other = gpu(1);
        auto access = HIP_GET(unsigned long long, hipMemGetAccess(&out, &other, from.start));
        CHECK_EQ(access, is_shared ? hipMemAccessFlagsProtReadWrite : hipMemAccessFlagsProtNone);
        store<<<1, 1>>>((int *)(from.start + SIZE + 400), 42);
        HIP_OK(hipMemcpyPeer(to.start + 800, 1, from.start + SIZE + 396, 0, 64));
        CHECK_EQ(READ_INT(to.start + 804), 42);
    }
}

CASE(a_retained_handle_maps_the_same_memory_elsewhere) {
    NEEDS_VIRTUAL_MEMORY;
    Mapped memory(0, {0});
    char *alias = memory.start + 3 * SIZE;
    hipMemAccessDesc grant = read_write(gpu(0));
    auto handle = HIP_GET(hipMemGenericAllocationHandle_t, hipMemRetainAllocationHandle(&out, memory.start + SIZE));
    HIP_OK(hipMemMap(alias, SIZE, 0, handle, 0));
    HIP_OK(hipMemRelease(handle));
    HIP_OK(hipMemSetAccess(alias, SIZE, &grant, 1));
    store<<<1, 1>>>((int *)alias, 42);
    CHECK_EQ(READ_INT(memory.start + SIZE), 42);
    HIP_OK(hipMemUnmap(alias, SIZE));
}

#if HIP_VERSION_MAJOR >= 7
CASE(a_plain_free_behind_work_makes_room_in_its_pool) {
    Log log;
    Pool pool(0, SIZE);
    Stream stream(hipStreamNonBlocking);
    int *memory = pool.allocate(stream);
    log.append_held(1, stream);
    HIP_OK(hipFree(memory));
    CHECK_EQ(pool[hipMemPoolAttrUsedMemCurrent], 0);
    pool.borrow(stream, SIZE);
    log.release_and_finish();
}

CASE(the_host_and_a_gpu_share_mapped_host_memory) {
    const hipMemLocation host = {hipMemLocationTypeHost, 0};
    auto memory = new_memory(host);
    int *start = HIP_GET(int *, hipMemAddressReserve((void **)&out, SIZE, 0, nullptr, 0));
    HIP_OK(hipMemMap(start, SIZE, 0, memory, 0));
    hipMemAccessDesc grants[] = {read_write(host), read_write(gpu(0))};
    HIP_OK(hipMemSetAccess(start, SIZE, grants, 2));
    start[0] = 42;
    RUN_KERNEL(load<<<1, 1>>>(start + 1, start));
    CHECK_EQ(start[1], 42);
    HIP_OK(hipMemUnmap(start, SIZE));
    HIP_OK(hipMemRelease(memory));
    HIP_OK(hipMemAddressFree(start, SIZE));
}

CASE(device_memory_can_be_handed_over_as_a_file) {
    DeviceArray<char> bytes(SIZE);
    int file = -1, on_host;
    HIP_OK(hipMemGetHandleForAddressRange(&file, bytes, SIZE, hipMemRangeHandleTypeDmaBufFd, 0));
    CHECK_EQ(close(file), 0);
    HIP_FAILS(hipMemGetHandleForAddressRange(&file, &on_host, 4, hipMemRangeHandleTypeDmaBufFd, 0), hipErrorInvalidValue);
}
#endif
