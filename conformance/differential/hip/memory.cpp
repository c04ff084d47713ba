// Allocating, registering and freeing.

#include <sys/mman.h>

#include "support.h"

namespace {

size_t some_size() { return usually<size_t>(1 + draw_below(one_of({100, 10000, 300000})), {0, 3 * mebibyte + 1}); }

size_t free_memory() {
    size_t total;
    return FETCH(size_t, hipMemGetInfo(&got, &total));
}

// What the runtime says of an address, in words that are the same from run to run.
std::string describe(const void *address) {
    hipPointerAttribute_t found;
    if (hipError_t status = hipPointerGetAttributes(&found, address)) return text(status);
    return phrase("type", found.type, "of device", found.device, "flags", found.allocationFlags);
}

// Takes in what `call` may have allocated.
void judge_allocation(const Call &call, void *const &start, size_t size, Memory kind) {
    call.effect("is null", !start);
    if (!call || !start) return;
    Buffer &buffer = adopt(start, size, kind);
    call.effect("alignment", uintptr_t(start) % 256);
    call.effect("attributes", describe(start));
    call.effect("data", scrambled(buffer).changes());
}

// Pages that a step registers parts of. They are never unmapped: AMD's runtime keeps some of them
// locked for good, and would fault on whatever had their address next.
struct Pages {
    static constexpr size_t size = 16 * page_size;
    char *start = static_cast<char *>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

    Pages() { name(start, size, "pages"); }
    ~Pages() { forget(start), madvise(start, size, MADV_DONTNEED); }
};

// What a kernel makes of the first word at a registered address.
std::string use_from_kernel(char *host) {
    void *for_kernel;
    if (hipError_t status = hipHostGetDevicePointer(&for_kernel, host, 0)) return text(status);
    *reinterpret_cast<unsigned *>(host) = 7;
    mix(for_kernel, 1);
    settle();
    return text(*reinterpret_cast<unsigned *>(host));
}

} // namespace

#define ALLOCATE(function, weight, kind, ...) \
    OPERATION(function, weight) { \
        void *start = nullptr; \
        size_t size = one_in(30) ? size_t(1) << one_of({50, 62}) : some_size(); \
        judge_allocation(TRY(function, or_null(&start), size __VA_OPT__(, ) __VA_ARGS__), start, size, kind); \
    }

static unsigned some_host_flags() {
    return usually<unsigned>(draw_below(8), {hipHostMallocCoherent, hipHostMallocNonCoherent, hipHostMallocNumaUser, 0x100,
                                             hipHostMallocCoherent | hipHostMallocNonCoherent, 0x10000000, 0x50000000});
}

ALLOCATE(hipMalloc, 4, on_device)
ALLOCATE(hipMallocHost, 1, pinned)
ALLOCATE(hipMemAllocHost, 1, pinned)
ALLOCATE(hipHostMalloc, 4, pinned, some_host_flags())
ALLOCATE(hipHostAlloc, 3, pinned, some_host_flags())
ALLOCATE(hipMallocManaged, 2, managed, usually<unsigned>(hipMemAttachGlobal, {hipMemAttachHost, hipMemAttachSingle, 0}))

OPERATION(hipExtMallocWithFlags, 3) {
    void *start = nullptr;
    unsigned flags = usually<unsigned>(one_of({0, 1, 3}), {hipMallocSignalMemory, 9});
    size_t size = flags == hipMallocSignalMemory ? 16 : some_size();
    judge_allocation(TRY(hipExtMallocWithFlags, or_null(&start), size, flags), start, size, flags ? fine_grained : on_device);
}

#define ALLOCATE_ROWS(function, ...) \
    OPERATION(function, 2) { \
        void *start = nullptr; \
        size_t pitch = 0, height = usually<size_t>(1 + draw_below(9), {0}); \
        size_t width = usually<size_t>(1 + draw_below(600), {0, 256, SIZE_MAX, size_t(1) << 40}); \
        Call call = TRY(function, or_null(&start), or_null(&pitch), width, height __VA_OPT__(, ) __VA_ARGS__); \
        if (start) call.effect("pitch", pitch); \
        judge_allocation(call, start, pitch * height, on_device); \
    }

ALLOCATE_ROWS(hipMallocPitch)
ALLOCATE_ROWS(hipMemAllocPitch, usually(4u, {0, 8, 12, 16}))

OPERATION(hipMalloc3D, 2) {
    hipPitchedPtr made = {};
    hipExtent extent = {usually<size_t>(1 + draw_below(600), {0, SIZE_MAX}), draw_below(9), draw_below(5)};
    Call call = TRY(hipMalloc3D, or_null(&made), extent);
    judge_allocation(call, made.ptr, made.pitch * extent.height * extent.depth, on_device);
    call.effect("result", made);
}

// A buffer's start, or now and then an address within it, null, or memory that is the host's own.
#define FREE(function, weight) \
    OPERATION(function, weight) { \
        Buffer &buffer = some_buffer(usually<unsigned>(any_memory & ~(pageable | registered), {pageable})); \
        char *address = usually(buffer.start, {buffer.start + buffer.size / 2, nullptr}), *start = buffer.start; \
        Call call = TRY(function, address); \
        if (call && address) disown(buffer); \
        call.effect("attributes", describe(start)); \
    }

FREE(hipFree, 5)
FREE(hipHostFree, 2)
FREE(hipFreeHost, 1)

// Only the device that memory was allocated on is waited for.
OPERATION(free_behind_the_other_device, 2) {
    Buffer &buffer = some_buffer(pinned | managed | device_memory);
    Busy busy = Busy::other_device();
    Call call = CALL(hipFree, buffer.start);
    call.fact("blocking", busy.verdict());
    if (call) disown(buffer);
}

OPERATION(memory_held, 2) {
    size_t size = one_of<size_t>({3000, 200000, 5 * mebibyte + 1}), before = free_memory(), available = 0;
    void *buffers[12];
    for (void *&start : buffers) MUST(hipMalloc(&start, size));
    Call call = CALL(hipMemGetInfo, or_null(&available), Out<size_t>("total"));
    if (available) call.held("taken", before - std::min(before, available), 8 * mebibyte);
    for (void *start : buffers) MUST(hipFree(start));
    call.held("kept", before - std::min(before, free_memory()), 8 * mebibyte);
}

OPERATION(registration, 5) {
    Pages pages;
    char *start = or_null(pages.start + 4 * draw_below(page_size));
    size_t size = usually<size_t>(4 + draw_below(3 * page_size), {0});
    unsigned flags = usually<unsigned>(draw_below(4), {hipExtHostRegisterCoarseGrained, 16, 0x80000000});
    Call call = TRY(hipHostRegister, start, size, flags);
    if (call) call.effect("attributes", describe(start + size - 1)), call.effect("kernel", use_from_kernel(start));
    TRY_UNCAPTURED(hipHostUnregister, start).effect("attributes", describe(start));
    CALL(hipHostUnregister, start);
}

// Two ranges that overlap, or share a page. Each can be used until it is unregistered.
OPERATION(overlapping_registrations, 4) {
    Pages pages;
    char *first = pages.start + 2 * page_size + one_of({0, 64});
    size_t first_size = one_of<size_t>({100, page_size, 3 * page_size}), second_size = one_of<size_t>({40, page_size, 6 * page_size});
    char *second = first + one_of<ptrdiff_t>({-ptrdiff_t(page_size), -32, 48, 200, ptrdiff_t(page_size)});
    MUST(hipHostRegister(first, first_size, 0));
    Call call = CALL(hipHostRegister, second, second_size, 0);
    call.effect("first", use_from_kernel(first)), call.effect("second", use_from_kernel(second));
    if (call && one_in(2)) std::swap(first, second);
    Call undo = CALL(hipHostUnregister, first);
    if (call) undo.effect("the other", use_from_kernel(second)), CALL(hipHostUnregister, second);
}

OPERATION(repeated_registration, 1) {
    Pages pages;
    MUST(hipHostRegister(pages.start, 2 * page_size, 0));
    CALL(hipHostRegister, pages.start, one_of({1, 2, 3}) * page_size, 0).effect("kernel", use_from_kernel(pages.start));
    CALL(hipHostUnregister, pages.start).effect("attributes", describe(pages.start));
}

OPERATION(registration_within_pinned_memory, 1) {
    Buffer &buffer = new_buffer(pinned, 3 * page_size);
    char *start = buffer.start + page_size;
    Call call = CALL(hipHostRegister, start, page_size, 0);
    call.effect("kernel", use_from_kernel(start));
    if (call) CALL(hipHostUnregister, start).effect("kernel", use_from_kernel(start));
}

OPERATION(hipIpcGetMemHandle, 2) {
    Buffer &buffer = some_buffer(on_device | pageable);
    hipIpcMemHandle_t handle = {};
    TRY(hipIpcGetMemHandle, or_null(&handle), or_null(buffer.somewhere(1)));
    void *opened;
    CALL(hipIpcOpenMemHandle, or_null(&opened), handle, usually<unsigned>(hipIpcMemLazyEnablePeerAccess, {0}));
    CALL(hipIpcCloseMemHandle, or_null(buffer.start));
}
