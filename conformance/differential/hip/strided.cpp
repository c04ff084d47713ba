// Copies of rows and slices, within linear memory.

#include "copies.h"

namespace {

hipExtent some_extent(bool is_solid) {
    size_t width = usually<size_t>(1 + draw_below(70), {0}), height = usually<size_t>(1 + draw_below(5), {0, 1, 1});
    return {width, height, is_solid ? usually<size_t>(1 + draw_below(3), {0}) : 1};
}

struct Side {
    hipPos origin = {};
    size_t pitch, rows;
    Buffer *buffer;
    char *start;
    bool has_room;

    Side(hipExtent extent, bool has_origin) {
        if (has_origin && one_in(2)) origin = {draw_below(9), draw_below(3), extent.depth > 1 ? draw_below(2) : 0};
        pitch = usually<size_t>(origin.x + extent.width + one_of({0, 0, 3, 64}), {0, 1, extent.width});
        rows = origin.y + extent.height + draw_below(2);
        if (!origin.y) rows = usually<size_t>(rows, {0, 1});
        // Enough, however a runtime reads a pitch that is too small.
        size_t widest = std::max(pitch, origin.x + extent.width), tallest = std::max(rows, origin.y + extent.height);
        size_t span = widest * tallest * (origin.z + extent.depth) + origin.x;
        buffer = &with_room(any_memory, span);
        has_room = buffer->size >= span;
        start = or_null(buffer->somewhere(span));
        buffer->scramble();
    }

    hipPitchedPtr pitched(size_t width) const { return {start, pitch, usually<size_t>(width, {0, pitch + 1}), rows}; }

    hipMemoryType type() const {
        hipMemoryType truth = buffer->kind & device_memory ? hipMemoryTypeDevice : hipMemoryTypeHost;
        return usually(one_in(4) ? hipMemoryTypeUnified : truth, {hipMemoryTypeHost, hipMemoryTypeDevice});
    }

    std::string describe(hipMemoryType type) const {
        return text(start) + " type " + text(type) + " pitch " + text(pitch) + " rows " + text(rows) + " " + text(origin);
    }
};

struct Box {
    hipExtent extent;
    Side to, from;

    Box(bool is_solid, bool has_origin) : extent(some_extent(is_solid)), to(extent, has_origin), from(extent, has_origin) {}

    hipMemcpyKind kind() const { return some_kind(*to.buffer, *from.buffer); }

    template <class Description> Description for_runtime() const {
        Description copy = {};
        copy.dstPtr = to.pitched(extent.width), copy.dstPos = to.origin;
        copy.srcPtr = from.pitched(extent.width), copy.srcPos = from.origin;
        copy.extent = extent;
        if (!to.has_room || !from.has_room) note("cut short");
        note(text(extent) + " to " + text(copy.dstPtr) + " " + text(to.origin) + " from " + text(copy.srcPtr) + " " + text(from.origin));
        return copy;
    }

    template <class Description> Description for_driver() const {
        Description copy = {};
        copy.dstMemoryType = to.type(), copy.dstHost = copy.dstDevice = to.start, copy.dstPitch = to.pitch;
        copy.srcMemoryType = from.type(), copy.srcHost = copy.srcDevice = from.start, copy.srcPitch = from.pitch;
        copy.dstXInBytes = to.origin.x, copy.dstY = to.origin.y, copy.srcXInBytes = from.origin.x, copy.srcY = from.origin.y;
        copy.WidthInBytes = extent.width, copy.Height = extent.height;
        if constexpr (std::is_same_v<Description, HIP_MEMCPY3D>) {
            copy.dstZ = to.origin.z, copy.dstHeight = to.rows, copy.srcZ = from.origin.z, copy.srcHeight = from.rows;
            copy.Depth = extent.depth;
        }
        note(text(extent) + " to " + to.describe(copy.dstMemoryType) + " from " + from.describe(copy.srcMemoryType));
        return copy;
    }

    // AMD's runtime crashes when it launches a captured copy of nothing, or of more than there is.
    bool can_be_captured() const {
        bool has_rows = to.rows >= extent.height && from.rows >= extent.height && to.has_room && from.has_room;
        return extent.width && extent.height && extent.depth && has_rows && are_near(*to.buffer, *from.buffer);
    }

    void judge(const Call &call) const {
        if (to.buffer != from.buffer) call.effect("data", to.buffer->changes());
    }
};

} // namespace

#define PLANAR_COPY(function, weight, ...) \
    OPERATION(function, weight) { \
        Box box(false, false); \
        box.judge(TRY_IF(box.can_be_captured(), function, box.to.start, box.to.pitch, box.from.start, box.from.pitch, box.extent.width, \
                      box.extent.height, box.kind() __VA_OPT__(, ) __VA_ARGS__)); \
    }

PLANAR_COPY(hipMemcpy2D, 5)
PLANAR_COPY(hipMemcpy2D_spt, 2)
PLANAR_COPY(hipMemcpy2DAsync, 5, some_stream())
PLANAR_COPY(hipMemcpy2DAsync_spt, 2, some_stream())

#define SOLID_COPY(function, weight, ...) \
    OPERATION(function, weight) { \
        Box box(true, true); \
        auto copy = box.for_runtime<hipMemcpy3DParms>(); \
        note("kind " + text(copy.kind = box.kind())); \
        box.judge(TRY_IF(box.can_be_captured(), function, or_null(&copy) __VA_OPT__(, ) __VA_ARGS__)); \
    }

SOLID_COPY(hipMemcpy3D, 4)
SOLID_COPY(hipMemcpy3D_spt, 2)
SOLID_COPY(hipMemcpy3DAsync, 4, some_stream())
SOLID_COPY(hipMemcpy3DAsync_spt, 2, some_stream())

#define DRIVER_COPY(function, Description, ...) \
    OPERATION(function, 3) { \
        Box box(std::is_same_v<Description, HIP_MEMCPY3D>, true); \
        auto copy = box.for_driver<Description>(); \
        box.judge(TRY_IF(box.can_be_captured(), function, &copy __VA_OPT__(, ) __VA_ARGS__)); \
    }

DRIVER_COPY(hipMemcpyParam2D, hip_Memcpy2D)
DRIVER_COPY(hipMemcpyParam2DAsync, hip_Memcpy2D, some_stream())
DRIVER_COPY(hipDrvMemcpy2DUnaligned, hip_Memcpy2D)
DRIVER_COPY(hipDrvMemcpy3D, HIP_MEMCPY3D)
DRIVER_COPY(hipDrvMemcpy3DAsync, HIP_MEMCPY3D, some_stream())

#if HIP_VERSION_MAJOR >= 7
#define SOLID_PEER_COPY(function, ...) \
    OPERATION(function, 2) { \
        Box box(true, true); \
        auto copy = box.for_runtime<hipMemcpy3DPeerParms>(); \
        if ((box.to.buffer->kind | box.from.buffer->kind) & host_memory) note("misdirected"); \
        copy.dstDevice = some_device(), copy.srcDevice = some_device(); \
        box.judge(TRY_UNCAPTURED(function, or_null(&copy) __VA_OPT__(, ) __VA_ARGS__)); \
    }

SOLID_PEER_COPY(hipMemcpy3DPeer)
SOLID_PEER_COPY(hipMemcpy3DPeerAsync, some_stream())
#endif
