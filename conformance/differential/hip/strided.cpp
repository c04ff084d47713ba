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

    std::string describe(hipMemoryType type) const { return phrase(start, "type", type, "pitch", pitch, "rows", rows, origin); }
};

struct Box {
    hipExtent extent;
    Side to, from;

    Box(bool is_solid, bool has_origin) : extent(some_extent(is_solid)), to(extent, has_origin), from(extent, has_origin) {}

    hipMemcpyKind kind() const { return some_kind(*to.buffer, *from.buffer); }

    // AMD's runtime crashes when it launches a captured copy of nothing, or of more than there is.
    bool can_be_captured() const {
        bool has_rows = to.rows >= extent.height && from.rows >= extent.height && to.has_room && from.has_room;
        return extent.width && extent.height && extent.depth && has_rows && are_near(*to.buffer, *from.buffer);
    }

    void judge(const Call &call) const {
        if (to.buffer != from.buffer) call.effect("data", to.buffer->changes());
    }
};

template <class Description> struct RuntimeStyle : Box {
    Description copy = {};

    RuntimeStyle() : Box(true, true) {
        copy.dstPtr = to.pitched(extent.width), copy.dstPos = to.origin;
        copy.srcPtr = from.pitched(extent.width), copy.srcPos = from.origin;
        copy.extent = extent;
        if (!to.has_room || !from.has_room) note("cut short");
        note(extent, "to", copy.dstPtr, to.origin, "from", copy.srcPtr, from.origin);
        if constexpr (requires { copy.kind; }) note("kind", copy.kind = kind());
    }
};

template <class Description> struct DriverStyle : Box {
    static constexpr bool is_solid = std::is_same_v<Description, HIP_MEMCPY3D>;
    Description copy = {};

    DriverStyle() : Box(is_solid, true) {
        copy.dstMemoryType = to.type(), copy.dstHost = copy.dstDevice = to.start, copy.dstPitch = to.pitch;
        copy.srcMemoryType = from.type(), copy.srcHost = copy.srcDevice = from.start, copy.srcPitch = from.pitch;
        copy.dstXInBytes = to.origin.x, copy.dstY = to.origin.y, copy.srcXInBytes = from.origin.x, copy.srcY = from.origin.y;
        copy.WidthInBytes = extent.width, copy.Height = extent.height;
        if constexpr (is_solid) {
            copy.dstZ = to.origin.z, copy.dstHeight = to.rows, copy.srcZ = from.origin.z, copy.srcHeight = from.rows;
            copy.Depth = extent.depth;
        }
        note(extent, "to", to.describe(copy.dstMemoryType), "from", from.describe(copy.srcMemoryType));
    }
};

} // namespace

EVERY_FORM(JUDGED, hipMemcpy2D, 5, Box(false, false),
           it.to.start, it.to.pitch, it.from.start, it.from.pitch, it.extent.width, it.extent.height, it.kind())
EVERY_FORM(JUDGED, hipMemcpy3D, 4, RuntimeStyle<hipMemcpy3DParms>(), or_null(&it.copy))
ALSO_ASYNC(JUDGED, hipMemcpyParam2D, 3, DriverStyle<hip_Memcpy2D>(), &it.copy)
ALSO_ASYNC(JUDGED, hipDrvMemcpy3D, 3, DriverStyle<HIP_MEMCPY3D>(), &it.copy)
JUDGED(hipDrvMemcpy2DUnaligned, 3, DriverStyle<hip_Memcpy2D>(), &it.copy)

#if HIP_VERSION_MAJOR >= 7
struct BetweenPeers : RuntimeStyle<hipMemcpy3DPeerParms> {
    BetweenPeers() {
        if ((to.buffer->kind | from.buffer->kind) & host_memory) note("misdirected");
        copy.dstDevice = some_device(), copy.srcDevice = some_device();
    }

    bool can_be_captured() const { return false; }
};

ALSO_ASYNC(JUDGED, hipMemcpy3DPeer, 2, BetweenPeers(), or_null(&it.copy))
#endif
