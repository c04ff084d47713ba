// Pitched memory, and 2D and 3D copies and fills in their runtime and driver forms.

#include "../hip_harness.h"

using Bytes = std::vector<unsigned char>;

static Bytes noise(size_t size, unsigned seed) {
    Bytes bytes(size);
    for (auto &byte : bytes) byte = (seed = seed * 1664525 + 1013904223) >> 24;
    return bytes;
}

// A box's place in a buffer.
struct Place {
    size_t pitch, rows, x, y, z;

    size_t at(size_t column, size_t row, size_t slice) const {
        return ((z + slice) * rows + y + row) * pitch + x + column;
    }
};

template <class Visit> static void each_byte(hipExtent extent, Visit visit) {
    for (size_t z = 0; z < extent.depth; z++)
        for (size_t y = 0; y < extent.height; y++)
            for (size_t x = 0; x < extent.width; x++) visit(x, y, z);
}

enum Where { DEVICE, PINNED, PAGEABLE };

// Noise in one kind of memory.
class Buffer {
public:
    Buffer(Where where, size_t size, unsigned seed) : expected(noise(size, seed)), where_(where), pageable_(size) {
        pointer = pageable_.data();
        if (where == DEVICE) HIP_OK(hipMalloc(&pointer, size));
        if (where == PINNED) HIP_OK(hipHostMalloc(&pointer, size));
        HIP_OK(hipMemcpy(pointer, expected.data(), size, hipMemcpyDefault));
    }

    ~Buffer() {
        Bytes actual(expected.size());
        HIP_OK(hipMemcpy(actual.data(), pointer, actual.size(), hipMemcpyDefault));
        CHECK(actual == expected);
        if (where_ != PAGEABLE) HIP_OK(where_ == DEVICE ? hipFree(pointer) : hipHostFree(pointer));
    }

    hipMemoryType type() const { return where_ == DEVICE ? hipMemoryTypeDevice : hipMemoryTypeHost; }

    unsigned char *pointer;
    // What the buffer must hold when it is destroyed.
    Bytes expected;

private:
    Where where_;
    Bytes pageable_;
};

// Has `copy` move one box between every two kinds of memory.
template <class Copy> static void check_copies(Place to_place, Place from_place, hipExtent extent, Copy copy) {
    for (Where to_where : {DEVICE, PINNED, PAGEABLE})
        for (Where from_where : {DEVICE, PINNED, PAGEABLE}) {
            Buffer to(to_where, to_place.at(0, 0, extent.depth + 1), 1);
            Buffer from(from_where, from_place.at(0, 0, extent.depth + 1), 2);
            copy(to, from);
            HIP_OK(hipDeviceSynchronize());
            each_byte(extent, [&](size_t x, size_t y, size_t z) {
                to.expected[to_place.at(x, y, z)] = from.expected[from_place.at(x, y, z)];
            });
        }
}

CASE(rows_are_padded_for_textures) {
    size_t pitch;
    void *start = HIP_GET(void *, hipMallocPitch(&out, &pitch, 1000, 7));
    CHECK(pitch >= 1000 && pitch % 256 == 0);
    HIP_OK(hipMemset(start, 0, pitch * 7));
    HIP_OK(hipFree(start));

    auto volume = HIP_GET(hipPitchedPtr, hipMalloc3D(&out, make_hipExtent(100, 5, 3)));
    CHECK(volume.pitch >= 100 && volume.xsize == 100 && volume.ysize == 5);
    HIP_OK(hipMemset(volume.ptr, 0, volume.pitch * 15));
    HIP_OK(hipFree(volume.ptr));
}

CASE(copies_in_two_dimensions) {
    // Odd throughout; aligned throughout; and aligned alike, but with ragged edges.
    const struct {
        Place to, from;
        size_t width;
    } shapes[] = {{{37, 9, 3, 1, 0}, {29, 9, 0, 2, 0}, 21},
                  {{512, 9, 16, 1, 0}, {256, 9, 32, 0, 0}, 128},
                  {{512, 9, 5, 1, 0}, {768, 9, 21, 0, 0}, 401}};
    for (auto shape : shapes)
        check_copies(shape.to, shape.from, {shape.width, 6, 1}, [&](Buffer &to, Buffer &from) {
            HIP_OK(hipMemcpy2DAsync(to.pointer + shape.to.at(0, 0, 0), shape.to.pitch,
                                    from.pointer + shape.from.at(0, 0, 0), shape.from.pitch, shape.width, 6,
                                    hipMemcpyDefault, nullptr));
        });
}

static const Place TO = {48, 9, 3, 2, 1}, FROM = {40, 7, 8, 1, 2};
static const hipExtent BOX = {30, 5, 3};

CASE(copies_in_three_dimensions) {
    check_copies(TO, FROM, BOX, [](Buffer &to, Buffer &from) {
        hipMemcpy3DParms copy = {};
        copy.dstPtr = make_hipPitchedPtr(to.pointer, TO.pitch, TO.pitch, TO.rows);
        copy.srcPtr = make_hipPitchedPtr(from.pointer, FROM.pitch, FROM.pitch, FROM.rows);
        copy.dstPos = make_hipPos(TO.x, TO.y, TO.z);
        copy.srcPos = make_hipPos(FROM.x, FROM.y, FROM.z);
        copy.extent = BOX;
        copy.kind = hipMemcpyDefault;
        HIP_OK(hipMemcpy3D(&copy));
    });
}

// HIP 5 numbers the memory types differently, and has narrower fields.
template <class Description> static Description describe(Buffer &to, Buffer &from) {
    Description copy = {};
    copy.dstMemoryType = to.type(), copy.srcMemoryType = from.type();
    if (to.type() == hipMemoryTypeHost) copy.dstHost = to.pointer; else copy.dstDevice = to.pointer;
    if (from.type() == hipMemoryTypeHost) copy.srcHost = from.pointer; else copy.srcDevice = from.pointer;
    copy.dstXInBytes = TO.x, copy.dstY = TO.y, copy.dstPitch = TO.pitch;
    copy.srcXInBytes = FROM.x, copy.srcY = FROM.y, copy.srcPitch = FROM.pitch;
    copy.WidthInBytes = BOX.width, copy.Height = BOX.height;
    return copy;
}

CASE(driver_style_copies) {
    check_copies(TO, FROM, BOX, [](Buffer &to, Buffer &from) {
        auto copy = describe<HIP_MEMCPY3D>(to, from);
        copy.dstZ = TO.z, copy.dstHeight = TO.rows, copy.srcZ = FROM.z, copy.srcHeight = FROM.rows;
        copy.Depth = BOX.depth;
        HIP_OK(hipDrvMemcpy3D(&copy));
    });
    Place to_plane = TO, from_plane = FROM;
    to_plane.z = from_plane.z = 0;
    check_copies(to_plane, from_plane, {BOX.width, BOX.height, 1}, [](Buffer &to, Buffer &from) {
        auto copy = describe<hip_Memcpy2D>(to, from);
        HIP_OK(hipMemcpyParam2D(&copy));
    });
}

CASE(a_pitched_copy_larger_than_any_staging_buffer) {
    const size_t pitch = 4096, width = 4000, height = 1200;
    Buffer device(DEVICE, pitch * height, 1), host(PAGEABLE, width * height, 2);
    HIP_OK(hipMemcpy2D(device.pointer, pitch, host.pointer, width, width, height, hipMemcpyHostToDevice));
    for (size_t y = 0; y < height; y++) memcpy(&device.expected[y * pitch], &host.expected[y * width], width);
}

CASE(fills_leave_the_padding) {
    const Place place = {512, 6, 3, 0, 0};
    for (hipExtent extent : {hipExtent{7, 4, 1}, hipExtent{400, 5, 1}, hipExtent{333, 4, 3}}) {
        Buffer buffer(DEVICE, place.at(0, 0, 4), 1);
        unsigned char *start = buffer.pointer + place.x;
        if (extent.depth == 1)
            HIP_OK(hipMemset2D(start, place.pitch, 0x1a5, extent.width, extent.height));
        else
            HIP_OK(hipMemset3D(make_hipPitchedPtr(start, place.pitch, extent.width, place.rows), 0x1a5, extent));
        each_byte(extent, [&](size_t x, size_t y, size_t z) { buffer.expected[place.at(x, y, z)] = 0xa5; });
    }
}

CASE(bad_boxes_are_refused_and_change_nothing) {
    Buffer small(DEVICE, 1024, 1), large(DEVICE, 8192, 2);
    HIP_FAILS(hipMemcpy2D(large.pointer, 16, small.pointer, 64, 32, 2, hipMemcpyDefault), hipErrorInvalidPitchValue);
    HIP_FAILS(hipMemcpy2D(small.pointer, 256, large.pointer, 256, 200, 6, hipMemcpyDefault), hipErrorInvalidValue);
    HIP_FAILS(hipMemset2D(small.pointer, 256, 0, 256, 5), hipErrorInvalidValue);
    HIP_OK(hipMemcpy2D(small.pointer, 256, large.pointer, 256, 0, 6, hipMemcpyDefault));
}
