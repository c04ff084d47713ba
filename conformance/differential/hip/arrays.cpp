// Arrays, and copies to and from them.

#include "arrays.h"

std::string text(const hipChannelFormatDesc &it) {
    return text(it.x) + "," + text(it.y) + "," + text(it.z) + "," + text(it.w) + " of kind " + text(it.f);
}

Format some_format() {
    Format format = one_of<Format>({
        {HIP_AD_FORMAT_UNSIGNED_INT8, hipChannelFormatKindUnsigned, 8},
        {HIP_AD_FORMAT_UNSIGNED_INT16, hipChannelFormatKindUnsigned, 16},
        {HIP_AD_FORMAT_UNSIGNED_INT32, hipChannelFormatKindUnsigned, 32},
        {HIP_AD_FORMAT_SIGNED_INT8, hipChannelFormatKindSigned, 8},
        {HIP_AD_FORMAT_SIGNED_INT16, hipChannelFormatKindSigned, 16},
        {HIP_AD_FORMAT_SIGNED_INT32, hipChannelFormatKindSigned, 32},
        {HIP_AD_FORMAT_HALF, hipChannelFormatKindFloat, 16},
        {HIP_AD_FORMAT_FLOAT, hipChannelFormatKindFloat, 32},
    });
    format.count = one_of({1, 2, 4});
    return format;
}

hipChannelFormatDesc channels_of(Format format) {
    const auto kind = hipChannelFormatKindUnsigned;
    hipChannelFormatDesc channels = format.channels();
    if (one_in(16))
        channels = one_of<hipChannelFormatDesc>({{8, 8, 8, 0, kind}, {0, 0, 0, 0, kind}, {64, 0, 0, 0, kind},
                                                 {8, 0, 0, 0, hipChannelFormatKindFloat}, {8, 0, 0, 0, hipChannelFormatKindNone}});
    note("channels", channels);
    return channels;
}

namespace {

Shape some_shape(unsigned shapes) {
    for (;;)
        if (Shape shape = Shape(1 << draw_below(5)); shapes & shape) return shape;
}

hipExtent some_extent(Shape shape) {
    return {1 + draw_below(one_of({4, 20, 90})), shape & (line | lines) ? 0 : 1 + draw_below(5),
            shape & (line | plane) ? 0 : 1 + draw_below(3)};
}

unsigned layering(Shape shape) { return shape & (lines | planes) ? hipArrayLayered : 0; }

size_t volume_of(hipExtent box) { return box.width * box.height * box.depth; }

// A copy between all of `array` and packed bytes.
hipMemcpy3DParms whole(const Array &array, void *bytes, hipMemcpyKind kind) {
    hipMemcpy3DParms copy = {};
    copy.extent = array.box();
    copy.kind = kind;
    bool is_write = kind == hipMemcpyHostToDevice;
    (is_write ? copy.dstArray : copy.srcArray) = array.handle;
    (is_write ? copy.srcPtr : copy.dstPtr) = {bytes, array.row_size(), array.extent.width, copy.extent.height};
    return copy;
}

} // namespace

Array::Array(unsigned shapes, Format format, unsigned flags)
    : shape(some_shape(shapes)), format(format), extent(some_extent(shape)) {
    hipChannelFormatDesc channels = format.channels();
    MUST(hipMalloc3DArray(&handle, &channels, extent, flags | layering(shape)));
    name(handle, (layering(shape) ? "layered[" : "array[") + text(extent) + " of " + text(format.size()) + "]");
    std::vector<char> bytes(volume_of(box()) * format.size());
    write_pattern(bytes.data(), bytes.size(), draw());
    hipMemcpy3DParms copy = whole(*this, bytes.data(), hipMemcpyHostToDevice);
    MUST(hipMemcpy3D(&copy));
}

Array::~Array() {
    if (handle) forget(handle), (void)hipFreeArray(handle);
}

std::string Array::contents() const {
    std::vector<char> bytes(volume_of(box()) * format.size());
    hipMemcpy3DParms copy = whole(*this, bytes.data(), hipMemcpyDeviceToHost);
    MUST(hipMemcpy3D(&copy));
    return digest(bytes.data(), bytes.size());
}

static std::string text(const HIP_ARRAY3D_DESCRIPTOR &it) {
    return phrase(hipExtent{it.Width, it.Height, it.Depth}, "of", it.NumChannels, "in format", it.Format, "flags", it.Flags);
}

namespace {

// What an array is to be like. Now and then there can be none such.
HIP_ARRAY3D_DESCRIPTOR some_description(unsigned shapes, Format format) {
    Shape shape = some_shape(shapes);
    hipExtent extent = some_extent(shape);
    unsigned flags = usually<unsigned>(one_of({0, 0, hipArraySurfaceLoadStore}), {hipArrayTextureGather, hipArrayCubemap, 64});
    if (flags == hipArrayCubemap && shape == volume) extent = {4, 4, 6};
    else if (one_in(8)) {
        size_t &side = *one_of({&extent.width, &extent.height, &extent.depth});
        extent = {1, extent.height > 0, extent.depth > 0};
        side = one_of<size_t>({0, 8192, 8193, 16384, 16385});
    }
    return {extent.width, extent.height, extent.depth, format.component, unsigned(format.count), flags | layering(shape)};
}

void judge_creation(const Call &call, hipArray_t array) {
    call.effect("description", FETCH(HIP_ARRAY3D_DESCRIPTOR, hipArray3DGetDescriptor(&got, array)));
    MUST(hipFreeArray(array));
}

// A part of an array, in texels. Now and then it is empty, or goes too far.
struct Part {
    hipPos origin;
    hipExtent size;
    bool is_proper;

    explicit Part(hipExtent box) {
        size = {1 + draw_below(box.width), 1 + draw_below(box.height), 1 + draw_below(box.depth)};
        origin = {draw_below(box.width - size.width + 1), draw_below(box.height - size.height + 1), draw_below(box.depth - size.depth + 1)};
        size.width = usually(size.width, {0, box.width - origin.x + 1});
        size.height = usually(size.height, {size.height, 0, box.height - origin.y + 1});
        is_proper = volume_of(size) && origin.x + size.width <= box.width && origin.y + size.height <= box.height;
    }
};

constexpr unsigned on_host = pageable | pinned, anywhere = on_host | on_device;

// The side of a copy that is no array.
struct Rows {
    size_t pitch;
    Buffer &buffer;
    char *start;

    Rows(size_t width, size_t rows, size_t texel, unsigned kinds = anywhere)
        : pitch(width + texel * one_of({0, 0, 1, 16})), buffer(some_buffer(kinds, pitch * rows + 1)),
          start(buffer.somewhere(pitch * rows + 1, texel)) {
        buffer.scramble();
    }

    hipMemcpyKind kind(bool to_array) const {
        if (buffer.kind == on_device) return hipMemcpyDeviceToDevice;
        return to_array ? hipMemcpyHostToDevice : hipMemcpyDeviceToHost;
    }
};

// A copy between a part of an array and other memory. `x` and `width` are in bytes.
struct Copy {
    Array array;
    Part part;
    size_t x, width;
    Rows rows;

    explicit Copy(unsigned shapes, unsigned kinds = anywhere)
        : array(shapes), part(array.box()), x(part.origin.x * array.format.size()), width(part.size.width * array.format.size()),
          rows(width, std::max<size_t>(part.size.height, 1) * part.size.depth, array.format.size(), kinds) {}

    // HIP 6.4 divides by zero for an empty row of device memory.
    size_t row_width() const { return width || rows.buffer.kind != on_device ? width : array.row_size() + array.format.size(); }
    size_t some_pitch() const { return usually(rows.pitch, {0, width / 2}); }
    hipMemcpyKind some_kind(bool to_array) const { return usually(rows.kind(to_array), {hipMemcpyDefault, hipMemcpyKind(7)}); }
    void judge(const Call &call) const { call.effect("data", array.contents() + ", " + rows.buffer.changes()); }

    void describe(bool to_array) const {
        note(part.size, to_array ? "to" : "from", array.handle, text(part.origin) + ",", rows.start, "pitch", rows.pitch);
    }
};

hipMemcpy3DParms solid(const Copy &copy) {
    bool to_array = one_in(2);
    hipMemcpy3DParms made = {};
    (to_array ? made.dstArray : made.srcArray) = copy.array.handle;
    (to_array ? made.dstPos : made.srcPos) = copy.part.origin;
    (to_array ? made.srcPtr : made.dstPtr) = {copy.rows.start, copy.rows.pitch, copy.part.size.width, copy.part.size.height};
    made.extent = copy.part.size;
    made.kind = copy.rows.kind(to_array);
    copy.describe(to_array);
    return made;
}

// The fields that the driver's descriptions of a copy share.
template <class Description> Description driver_style(const Copy &copy) {
    bool to_array = one_in(2), is_on_device = copy.rows.buffer.kind == on_device;
    Description made = {};
    made.srcMemoryType = made.dstMemoryType = is_on_device ? hipMemoryTypeDevice : hipMemoryTypeHost;
    made.srcHost = made.dstHost = made.srcDevice = made.dstDevice = copy.rows.start;
    made.srcArray = made.dstArray = copy.array.handle;
    (to_array ? made.dstMemoryType : made.srcMemoryType) = hipMemoryTypeArray;
    (to_array ? made.dstXInBytes : made.srcXInBytes) = copy.x;
    (to_array ? made.dstY : made.srcY) = copy.part.origin.y;
    (to_array ? made.srcPitch : made.dstPitch) = copy.rows.pitch;
    made.WidthInBytes = copy.width;
    made.Height = copy.part.size.height;
    copy.describe(to_array);
    return made;
}

} // namespace

OPERATION(hipCreateChannelDesc, 1) {
    hipChannelFormatDesc it = channels_of(some_format());
    CALL(hipCreateChannelDesc, it.x, it.y, it.z, it.w, it.f);
}

OPERATION(hipMallocArray, 1) {
    Format format = some_format();
    HIP_ARRAY3D_DESCRIPTOR wanted = some_description(line | plane, format);
    hipChannelFormatDesc channels = channels_of(format);
    TRY(hipMallocArray, or_null(Out(judge_creation)), or_null(&channels), wanted.Width, wanted.Height, wanted.Flags);
}

OPERATION(hipMalloc3DArray, 1) {
    Format format = some_format();
    HIP_ARRAY3D_DESCRIPTOR wanted = some_description(any_shape, format);
    hipChannelFormatDesc channels = channels_of(format);
    hipExtent extent = {wanted.Width, wanted.Height, wanted.Depth};
    TRY(hipMalloc3DArray, or_null(Out(judge_creation)), or_null(&channels), extent, wanted.Flags);
}

OPERATION(hipArrayCreate, 1) {
    HIP_ARRAY3D_DESCRIPTOR full = some_description(line | plane, some_format());
    HIP_ARRAY_DESCRIPTOR wanted = {full.Width, full.Height, usually(full.Format, {hipArray_Format(0)}), usually(full.NumChannels, {0, 3})};
    note(full);
    TRY(hipArrayCreate, or_null(Out(judge_creation)), or_null(&wanted));
}

OPERATION(hipArray3DCreate, 1) {
    HIP_ARRAY3D_DESCRIPTOR wanted = some_description(any_shape, some_format());
    note(wanted);
    TRY(hipArray3DCreate, or_null(Out(judge_creation)), or_null(&wanted));
}

// AMD's runtime makes none on Linux. This notices a release that does.
OPERATION(mipmapped_array, 1) {
    Format format = some_format();
    hipChannelFormatDesc channels = channels_of(format);
    HIP_ARRAY3D_DESCRIPTOR wanted = {16, 16, 0, format.component, unsigned(format.count), 0};
    hipMipmappedArray_t array = nullptr;
    hipArray_t level;
    CALL(hipMallocMipmappedArray, or_null(&array), or_null(&channels), hipExtent{16, 16, 0}, 2u, 0u);
    CALL(hipMipmappedArrayCreate, or_null(&array), or_null(&wanted), 2u);
    CALL(hipGetMipmappedArrayLevel, or_null(&level), array, 0u);
    CALL(hipMipmappedArrayGetLevel, or_null(&level), array, 0u);
    one_in(2) ? CALL(hipFreeMipmappedArray, array) : CALL(hipMipmappedArrayDestroy, array);
}

#define ARRAY_RELEASE(function) \
    OPERATION(function, 1) { \
        Array array(any_shape); \
        hipArray_t handle = array.handle; \
        Call call = TRY(function, or_null(handle)); \
        if (!call) return; \
        forget(handle), array.handle = nullptr; \
        call.effect("doing it again", function(handle)); \
    }

ARRAY_RELEASE(hipFreeArray)
ARRAY_RELEASE(hipArrayDestroy)

OPERATION(questions_about_an_array, 2) {
    Array array(any_shape, some_format(), one_of({0, hipArraySurfaceLoadStore}));
    hipChannelFormatDesc channels = {};
    hipExtent extent = {};
    unsigned flags = 99;
    TRY(hipArrayGetInfo, or_null(&channels), or_null(&extent), or_null(&flags), or_null(array.handle))
        .effect("answers", channels, extent, flags);
    TRY(hipGetChannelDesc, or_null(Out<hipChannelFormatDesc>("channels")), or_null(array.handle));
    HIP_ARRAY_DESCRIPTOR flat = {};
    TRY(hipArrayGetDescriptor, or_null(&flat), or_null(array.handle)).effect("description", digest(&flat, sizeof flat));
    TRY(hipArray3DGetDescriptor, or_null(Out<HIP_ARRAY3D_DESCRIPTOR>("description")), or_null(array.handle));
    CALL(hipPointerGetAttribute, Out("memory type", flags), HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, (void *)array.handle);
}

// AMD's runtime crashes if it captures one of the asynchronous copies below.
#define TRY_COPY(function, ...) Scene::make(!strstr(#function, "Async"), EXPORT(function), __VA_ARGS__)

#define COPY(function, weight, kinds, ...) \
    OPERATION(function, weight) { \
        Copy it(line | plane, kinds); \
        it.judge(TRY_COPY(function, __VA_ARGS__)); \
    }
#define ARRAY or_null(it.array.handle), it.x
#define ROWS or_null(it.rows.start)

EVERY_FORM(COPY, hipMemcpy2DToArray, 1, anywhere,
           ARRAY, it.part.origin.y, ROWS, it.some_pitch(), it.width, it.part.size.height, it.some_kind(true))
EVERY_FORM(COPY, hipMemcpy2DFromArray, 1, anywhere,
           ROWS, it.some_pitch(), ARRAY, it.part.origin.y, it.width, it.part.size.height, it.some_kind(false))
ALSO_ASYNC(COPY, hipMemcpyHtoA, 1, on_host, ARRAY, ROWS, it.row_width())
ALSO_ASYNC(COPY, hipMemcpyAtoH, 1, on_host, ROWS, ARRAY, it.row_width())
COPY(hipMemcpyDtoA, 1, on_device, ARRAY, ROWS, it.row_width())
COPY(hipMemcpyAtoD, 1, on_device, ROWS, ARRAY, it.row_width())

// Of the whole array, or now and then of its first row.
#define RUN_OF_ARRAY(function, to_array, ...) \
    OPERATION(function, 1) { \
        Array array(line | plane); \
        size_t size = array.row_size() * usually<size_t>(array.box().height, {1}); \
        Rows rows(size, 1, array.format.size()); \
        if (size < array.row_size() * array.box().height) note("part of the array"); \
        TRY(function, __VA_ARGS__, size, rows.kind(to_array)).effect("data", array.contents() + ", " + rows.buffer.changes()); \
    }

RUN_OF_ARRAY(hipMemcpyToArray, true, or_null(array.handle), 0, 0, or_null(rows.start))
RUN_OF_ARRAY(hipMemcpyFromArray, false, or_null(rows.start), or_null(array.handle), 0, 0)
RUN_OF_ARRAY(hipMemcpyFromArray_spt, false, or_null(rows.start), or_null(array.handle), 0, 0)

OPERATION(between_arrays, 2) {
    Format format = some_format();
    Array to(line | plane, format), from(line | plane, usually(format, {some_format()}));
    Part part({std::min(to.extent.width, from.extent.width), std::min(to.box().height, from.box().height), 1});
    // Sixteen bytes are whole texels of any format.
    size_t unit = from.format.size() == format.size() ? format.size() : 16;
    size_t x = part.origin.x * unit, width = part.size.width * unit;
    if (from.format.size() != format.size()) note("texels differ");
    else if (from.format.component != format.component) note("formats differ");
    Call call = one_in(2) ? TRY(hipMemcpyAtoA, to.handle, x, or_null(from.handle), 0, width)
                          : TRY(hipMemcpy2DArrayToArray, or_null(to.handle), 0, part.origin.y, or_null(from.handle), x, 0, width,
                                part.size.height, usually(hipMemcpyDeviceToDevice, {hipMemcpyDefault, hipMemcpyKind(7)}));
    call.effect("data", to.contents());
}

OPERATION(solid_copy, 4) {
    Copy copy(any_shape);
    hipMemcpy3DParms described = solid(copy);
    // AMD's runtime checks nothing that it captures.
    copy.judge(one_in(2) ? TRY(hipMemcpy3D, &described)
                         : Scene::make(copy.part.is_proper, EXPORT(hipMemcpy3DAsync), &described, some_stream()));
}

OPERATION(driver_style_rectangle, 1) {
    Copy copy(line | plane);
    auto described = driver_style<hip_Memcpy2D>(copy);
    copy.judge(one_in(2) ? TRY(hipMemcpyParam2D, &described) : TRY_COPY(hipMemcpyParam2DAsync, &described, some_stream()));
}

OPERATION(driver_style_solid, 1) {
    Copy copy(volume | planes);
    auto described = driver_style<HIP_MEMCPY3D>(copy);
    described.srcHeight = described.dstHeight = copy.part.size.height;
    (described.dstMemoryType == hipMemoryTypeArray ? described.dstZ : described.srcZ) = copy.part.origin.z;
    described.Depth = copy.part.size.depth;
    copy.judge(one_in(2) ? TRY(hipDrvMemcpy3D, &described) : TRY_COPY(hipDrvMemcpy3DAsync, &described, some_stream()));
}
