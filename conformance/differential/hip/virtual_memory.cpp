// Addresses and physical memory that the program maps to each other.

#include "support.h"

namespace {

using Handle = hipMemGenericAllocationHandle_t;

hipMemAllocationProp properties(hipMemAllocationHandleType sharing = hipMemHandleTypeNone) {
    return {.type = hipMemAllocationTypePinned, .requestedHandleType = sharing, .location = on(0)};
}

hipMemAllocationProp some_properties() {
    hipMemAllocationProp made =
        properties(usually(hipMemHandleTypeNone, {hipMemHandleTypePosixFileDescriptor, hipMemHandleTypeWin32}));
    made.type = usually(made.type, {hipMemAllocationTypeInvalid});
    made.location = {some_location_type(), usually(0, {-1, device_count})};
#if HIP_VERSION_MAJOR >= 7
    made.type = usually(made.type, {hipMemAllocationTypeUncached});
    made.location.type = usually(made.location.type, {hipMemLocationTypeHost, hipMemLocationTypeHostNuma});
#endif
    note("type", made.type, "at", made.location, "sharing", made.requestedHandleType);
    return made;
}

size_t some_size() { return page_size * one_of({1, 2, 5, 512}); }

struct Physical {
    Handle handle;
    bool is_released = false;

    explicit Physical(size_t size, hipMemAllocationProp wanted = properties()) {
        MUST(hipMemCreate(&handle, size, &wanted, 0));
        name(handle, "physical[" + text(size) + "]");
    }
    explicit Physical(Handle made) : handle(made) { name(handle, "physical"); }
    ~Physical() { forget(handle), (void)(is_released || hipMemRelease(handle)); }
};

// Reserved addresses, and what the step has mapped there.
struct Range {
    char *start;
    size_t size;
    std::vector<std::pair<char *, size_t>> mappings;
    bool is_freed = false;

    // The first `each` bytes of the handles are mapped at its start, one after another.
    explicit Range(size_t size, size_t each = 0, std::initializer_list<Handle> handles = {}) : size(size) {
        MUST(hipMemAddressReserve((void **)&start, size, 0, nullptr, 0));
        name(start, size, "reserved[" + text(size) + "]");
        for (Handle handle : handles) {
            char *at = start + each * mappings.size();
            MUST(hipMemMap(at, each, 0, handle, 0));
            mappings.push_back({at, each});
        }
    }

    ~Range() {
        for (auto [at, bytes] : mappings) (void)hipMemUnmap(at, bytes);
        if (!is_freed) (void)hipMemAddressFree(start, size);
        forget(start);
    }

    std::string access(size_t offset, int device = 0) const {
        unsigned long long flags;
        hipMemLocation location = on(device);
        return hipMemGetAccess(&flags, &location, start + offset) == hipSuccess ? text(flags) : "unmapped";
    }
};

void open(char *start, size_t size) {
    hipMemAccessDesc grant = {on(0), hipMemAccessFlagsProtReadWrite};
    MUST(hipMemSetAccess(start, size, &grant, 1));
}

// What a kernel makes of the first words at `start`, as seen at `alias`. They come and go through
// pinned memory: HIP 6.4 takes the heap that follows a handle's own address for device memory.
std::string use(char *start, char *alias) {
    Buffer &words = scrambled(some_buffer(pinned, 256));
    MUST(hipMemcpy(start, words.start, 256, hipMemcpyHostToDevice));
    mix(start, 32);
    MUST(hipMemcpy(words.start, alias, 256, hipMemcpyDeviceToHost));
    return words.changes();
}

std::string use(Handle handle, size_t size) {
    Range range(size, size, {handle});
    open(range.start, size);
    return use(range.start, range.start);
}

} // namespace

OPERATION(hipMemGetAllocationGranularity, 1) {
    hipMemAllocationProp wanted = some_properties();
    auto which = hipMemAllocationGranularity_flags(usually<int>(draw_below(2), {2}));
    TRY(hipMemGetAllocationGranularity, or_null(Out<size_t>("granule")), or_null(&wanted), which);
}

OPERATION(hipMemAddressReserve, 1) {
    size_t size = usually(some_size(), {0, 100, page_size + 1}), alignment = usually<size_t>(0, {1, page_size, 2 << 20, 3 * page_size});
    void *start = nullptr;
    Call call = TRY(hipMemAddressReserve, or_null(&start), size, alignment, nullptr, usually(0ull, {1}));
    if (!call) return;
    call.effect("alignment", uintptr_t(start) % page_size);
    call.effect("freeing", hipMemAddressFree(start, size));
}

OPERATION(hipMemAddressFree, 1) {
    Range range(some_size());
    char *start = usually(range.start, {nullptr, range.start + range.size / 2});
    Call call = TRY(hipMemAddressFree, start, usually(range.size, {0, range.size / 2, range.size + page_size}));
    range.is_freed = bool(call);
    if (!call) return;
    void *again = FETCH(void *, hipMemAddressReserve(&got, range.size, 0, nullptr, 0));
    call.effect("reserving again", hipMemAddressFree(again, range.size));
}

OPERATION(hipMemCreate, 2) {
    size_t size = usually(some_size(), {0, 100, 256, page_size + 256, size_t(2) << 40});
    hipMemAllocationProp wanted = some_properties(), found = {};
    Handle handle = nullptr;
    Call call = TRY(hipMemCreate, or_null(&handle), size, or_null(&wanted), usually(0ull, {1}));
    if (!call) return;
    Physical memory(handle);
    Call question = CALL(hipMemGetAllocationPropertiesFromHandle, or_null(&found), or_null(handle));
    question.effect("properties", digest(&found, offsetof(hipMemAllocationProp, win32HandleMetaData)));
    call.effect("data", use(handle, size));
}

OPERATION(hipMemRelease, 1) {
    size_t size = some_size();
    Physical memory(size);
    Range range(size, size, {memory.handle});
    open(range.start, size);
    Call call = TRY(hipMemRelease, or_null(memory.handle));
    memory.is_released = bool(call);
    call.effect("data", use(range.start, range.start));
}

// AMD's call reports none of the driver's refusals, so only its own are tried.
OPERATION(hipMemMap, 2) {
    size_t size = some_size(), mapped = usually(size, {page_size, 0}), offset = page_size * draw_below(3);
    Physical memory(size);
    Range range(size + 2 * page_size);
    char *start = range.start + offset;
    Call call = TRY_UNCAPTURED(hipMemMap, or_null(start), mapped, usually<size_t>(0, {page_size}), or_null(memory.handle),
                               usually(0ull, {1}));
    if (!call) return;
    range.mappings.push_back({start, mapped});
    call.effect("access", range.access(offset));
    open(start, mapped);
    call.effect("data", use(start, start));
}

OPERATION(hipMemUnmap, 2) {
    size_t size = some_size();
    Physical first(size), second(size);
    Range range(2 * size, size, {first.handle, second.handle});
    open(range.start + size, size);
    // AMD's HIP 6.4 loses track of the second of two mappings that one call removes.
    size_t removed = usually(size, {0, HIP_VERSION_MAJOR >= 7 ? 2 * size : size});
    Call call = TRY_UNCAPTURED(hipMemUnmap, or_null(range.start), removed);
    if (call) range.mappings.erase(range.mappings.begin(), range.mappings.begin() + removed / size);
    call.effect("access", range.access(0) + " " + range.access(size));
}

OPERATION(hipMemSetAccess, 3) {
    size_t size = page_size * one_of({2, 512});
    Physical first(size), second(size);
    Range range(3 * size, size, {first.handle, second.handle});
    hipMemAccessDesc grant = {{some_location_type(), some_device()},
                              one_of({hipMemAccessFlagsProtNone, hipMemAccessFlagsProtRead, hipMemAccessFlagsProtReadWrite})};
    char *start = usually(range.start, {nullptr, range.start + page_size, range.start + size, range.start + 2 * size});
    size_t opened = usually(size * (1 + draw_below(2)), {0, page_size, 3 * size});
    note("access", grant.flags, "for", grant.location);
    Call call = TRY(hipMemSetAccess, start, opened, or_null(&grant), usually<size_t>(1, {0}));
    for (size_t offset : {size_t(0), size}) call.effect("access", range.access(offset, 0) + " " + range.access(offset, 1));
    if (call && range.access(0) == "3") call.effect("data", use(range.start, range.start));
}

OPERATION(hipMemGetAccess, 1) {
    Physical memory(2 * page_size);
    Range range(3 * page_size, 2 * page_size, {memory.handle});
    if (one_in(2)) open(range.start, 2 * page_size);
    hipMemLocation location = {some_location_type(), some_device()};
    note("for", location);
    char *address = usually(range.start + draw_below(2 * page_size), {nullptr, range.start + 2 * page_size});
    TRY(hipMemGetAccess, or_null(Out("access", 7ull)), or_null(&location), address);
}

OPERATION(hipMemRetainAllocationHandle, 1) {
    Physical memory(2 * page_size);
    Range range(3 * page_size, 2 * page_size, {memory.handle});
    char *address = usually(range.start + draw_below(2 * page_size), {nullptr, range.start + 2 * page_size});
    // The reference is never released: some of AMD's releases do not take one.
    TRY(hipMemRetainAllocationHandle, or_null(Out<Handle>("handle")), address);
}

OPERATION(shared_memory, 2) {
    size_t size = some_size();
    auto kind = hipMemHandleTypePosixFileDescriptor;
    Physical memory(size, properties(usually(kind, {hipMemHandleTypeNone})));
    int file = -1;
    Call sent = CALL(hipMemExportToShareableHandle, (void *)&file, or_null(memory.handle), usually(kind, {hipMemHandleTypeNone}), usually(0ull, {1}));
    if (!sent) return;
    Handle handle = nullptr;
    void *argument = HIP_VERSION_MAJOR >= 7 ? (void *)intptr_t(file) : &file;
    Call received = CALL(hipMemImportFromShareableHandle, or_null(&handle), or_null(argument), usually(kind, {hipMemHandleTypeNone}));
    close(file);
    if (!received) return;
    Physical imported(handle);
    Range range(2 * size, size, {memory.handle, handle});
    for (size_t offset : {size_t(0), size}) open(range.start + offset, size);
    joint_effect({sent, received}, "data", use(range.start, range.start + size));
}

#if HIP_VERSION_MAJOR >= 7
OPERATION(hipMemGetHandleForAddressRange, 1) {
    Buffer &buffer = some_buffer(usually<unsigned>(on_device, {pageable}), 2 * page_size);
    int file = -1;
    auto kind = usually(hipMemRangeHandleTypeDmaBufFd, {hipMemRangeHandleType(0)});
    Call call = TRY(hipMemGetHandleForAddressRange, (void *)&file, or_null(buffer.start), usually(page_size, {0}), kind, usually(0ull, {1}));
    call.effect("closing the file", call ? close(file) : -1);
}
#endif
