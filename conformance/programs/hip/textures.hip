// Arrays, textures and surfaces. Each expected value is worked out on the host.
// flags: -Wno-deprecated-declarations

#include "../hip_harness.h"

// Compilers refuse the texture calls for a GPU that has no texture unit.
#if defined(__HIP_NO_IMAGE_SUPPORT) && __HIP_NO_IMAGE_SUPPORT
#define WITH_IMAGES(...)
#else
#define WITH_IMAGES(...) __VA_ARGS__
#endif

using Texture = Owned<hipTextureObject_t, hipDestroyTextureObject>;
using Surface = Owned<hipSurfaceObject_t, hipDestroySurfaceObject>;

enum Lookup { Fetch, Line, Plane, Volume, Lines, Planes };

template <class T, Lookup lookup> __global__ void sample(hipTextureObject_t texture, const float3 *points, T *out) {
    WITH_IMAGES(
        float3 p = points[threadIdx.x];
        T &value = out[threadIdx.x];
        if (lookup == Fetch) value = tex1Dfetch<T>(texture, int(p.x));
        if (lookup == Line) value = tex1D<T>(texture, p.x);
        if (lookup == Plane) value = tex2D<T>(texture, p.x, p.y);
        if (lookup == Volume) value = tex3D<T>(texture, p.x, p.y, p.z);
        if (lookup == Lines) value = tex1DLayered<T>(texture, p.x, int(p.z));
        if (lookup == Planes) value = tex2DLayered<T>(texture, p.x, p.y, int(p.z));
    )
}

template <class T, Lookup lookup>
static std::vector<T> look_up(const hipResourceDesc &resource, const hipTextureDesc &sampling,
                              const std::vector<float3> &points) {
    Texture texture = HIP_GET(hipTextureObject_t, hipCreateTextureObject(&out, &resource, &sampling, nullptr));
    DeviceArray<float3> in(points);
    DeviceArray<T> out(points.size());
    RUN_KERNEL(sample<T, lookup><<<1, points.size()>>>(texture, in, out.data()));
    return out.read();
}

static hipTextureDesc sampling(hipTextureAddressMode mode = hipAddressModeClamp,
                               hipTextureFilterMode filter = hipFilterModePoint, bool normalized = false) {
    hipTextureDesc description = {};
    for (auto &axis : description.addressMode) axis = mode;
    description.filterMode = filter;
    description.normalizedCoords = normalized;
    return description;
}

template <class T> struct Array {
    Array(const std::vector<T> &texels, hipExtent size, unsigned flags = 0,
          hipChannelFormatDesc channels = hipCreateChannelDesc<T>()) : size(size) {
        HIP_OK(hipMalloc3DArray(&handle, &channels, size, flags));
        hipMemcpy3DParms copy = whole(hipMemcpyHostToDevice);
        copy.srcPtr = rows(texels.data());
        copy.dstArray = handle;
        HIP_OK(hipMemcpy3D(&copy));
        resource.resType = hipResourceTypeArray;
        resource.res.array.array = handle;
    }

    ~Array() { HIP_OK(hipFreeArray(handle)); }

    std::vector<T> read() const {
        hipMemcpy3DParms copy = whole(hipMemcpyDeviceToHost);
        std::vector<T> texels(copy.extent.width * copy.extent.height * copy.extent.depth);
        copy.srcArray = handle;
        copy.dstPtr = rows(texels.data());
        HIP_OK(hipMemcpy3D(&copy));
        return texels;
    }

    hipMemcpy3DParms whole(hipMemcpyKind kind) const {
        hipMemcpy3DParms copy = {};
        copy.extent = make_hipExtent(size.width, size.height ? size.height : 1, size.depth ? size.depth : 1);
        copy.kind = kind;
        return copy;
    }

    hipPitchedPtr rows(const T *start) const {
        return make_hipPitchedPtr((void *)start, size.width * sizeof(T), size.width, size.height ? size.height : 1);
    }

    hipExtent size;
    hipArray_t handle;
    hipResourceDesc resource = {};
};

// Each texel is x + 100 y + 10000 z, which linear filtering reproduces between texels too.
static std::vector<float> ramp(int width, int height = 1, int depth = 1) {
    std::vector<float> texels;
    for (int z = 0; z < depth; z++)
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++) texels.push_back(x + 100 * y + 10000 * z);
    return texels;
}

using Floats = std::vector<float>;

template <class T> static hipResourceDesc linear(const DeviceArray<T> &memory) {
    hipResourceDesc resource = {};
    resource.resType = hipResourceTypeLinear;
    resource.res.linear = {memory.data(), hipCreateChannelDesc<T>(), memory.bytes()};
    return resource;
}

IMAGE_CASE(linear_memory) {
    DeviceArray<float> memory(ramp(70000));
    auto found = look_up<float, Fetch>(linear(memory), sampling(), {{0, 0, 0}, {17, 0, 0}, {69999, 0, 0}});
    CHECK(found == Floats({0, 17, 69999}));
}

IMAGE_CASE(fetch_beyond_the_end_is_zero) {
    DeviceArray<float> memory(ramp(64));
    hipResourceDesc half = linear(memory);
    half.res.linear.sizeInBytes /= 2;
    CHECK((look_up<float, Fetch>(half, sampling(), {{31, 0, 0}, {32, 0, 0}})) == Floats({31, 0}));
}

IMAGE_CASE(pitched_memory) {
    const size_t width = 37, height = 5, pitch = 512;
    DeviceArray<char> memory(pitch * height);
    HIP_OK(hipMemcpy2D(memory, pitch, ramp(width, height).data(), width * 4, width * 4, height, hipMemcpyHostToDevice));
    hipResourceDesc resource = {};
    resource.resType = hipResourceTypePitch2D;
    resource.res.pitch2D = {memory.data(), hipCreateChannelDesc<float>(), width, height, pitch};
    auto found = look_up<float, Plane>(resource, sampling(), {{0, 0, 0}, {36, 4, 0}, {3, 2, 0}, {50, 9, 0}});
    CHECK(found == Floats({0, 436, 203, 436}));
}

IMAGE_CASE(address_modes) {
    Array<float> array({10, 20, 30, 40}, {4, 0, 0});
    std::vector<float3> points;
    for (int texel : {-2, -1, 1, 4, 5}) points.push_back({(texel + 0.5f) / 4, 0, 0});
    auto with = [&](hipTextureAddressMode mode) {
        return look_up<float, Line>(array.resource, sampling(mode, hipFilterModePoint, true), points);
    };
    CHECK(with(hipAddressModeWrap) == Floats({30, 40, 20, 10, 20}));
    CHECK(with(hipAddressModeMirror) == Floats({20, 10, 20, 40, 30}));
    CHECK(with(hipAddressModeClamp) == Floats({10, 10, 20, 40, 40}));
    CHECK(with(hipAddressModeBorder) == Floats({0, 0, 20, 0, 0}));
    // Coordinates in texels cannot wrap.
    CHECK((look_up<float, Line>(array.resource, sampling(hipAddressModeWrap), {{5, 0, 0}})) == Floats({40}));
}

IMAGE_CASE(each_axis_has_its_own_address_mode) {
    Array<float> array(ramp(4, 4), {4, 4, 0});
    hipTextureDesc how = sampling(hipAddressModeWrap, hipFilterModePoint, true);
    how.addressMode[1] = hipAddressModeClamp;
    CHECK((look_up<float, Plane>(array.resource, how, {{1.375f, 1.375f, 0}})) == Floats({301}));
}

IMAGE_CASE(linear_filtering) {
    Array<float> array(ramp(70, 3), {70, 3, 0});
    auto found = look_up<float, Plane>(array.resource, sampling(hipAddressModeClamp, hipFilterModeLinear),
                                       {{0.5f, 0.5f, 0}, {1, 0.5f, 0}, {65.75f, 2, 0}, {99, 99, 0}});
    CHECK(found == Floats({0, 0.5f, 215.25f, 269}));
}

IMAGE_CASE(volumes_and_layers) {
    std::vector<float3> points = {{0, 0, 0}, {20, 1, 2}, {5, 2, 3}};
    Array<float> volume(ramp(21, 3, 4), {21, 3, 4});
    CHECK(volume.read() == ramp(21, 3, 4));
    CHECK((look_up<float, Volume>(volume.resource, sampling(), points)) == Floats({0, 20120, 30205}));
    Array<float> planes(ramp(21, 3, 4), {21, 3, 4}, hipArrayLayered);
    CHECK((look_up<float, Planes>(planes.resource, sampling(), points)) == Floats({0, 20120, 30205}));
    Array<float> lines(ramp(21, 1, 4), {21, 0, 4}, hipArrayLayered);
    CHECK((look_up<float, Lines>(lines.resource, sampling(), points)) == Floats({0, 20020, 30005}));
}

template <class T> static void check_format(T texel) {
    std::vector<T> texels = {T(), texel};
    Array<T> array(texels, {2, 0, 0});
    DeviceArray<T> memory(texels);
    CHECK((look_up<T, Line>(array.resource, sampling(), {{1, 0, 0}})[0] == texel));
    CHECK((look_up<T, Fetch>(linear(memory), sampling(), {{1, 0, 0}})[0] == texel));
}

IMAGE_CASE(formats) {
    check_format<unsigned char>(200);
    check_format(make_char2(-100, 7));
    check_format(make_uchar4(1, 2, 130, 255));
    check_format<short>(-30000);
    check_format(make_ushort2(60000, 3));
    check_format(make_short4(-1, 2, -300, 4));
    check_format<unsigned>(4000000000u);
    check_format(make_int2(-70000, 9));
    check_format(make_float4(0.25f, -1e20f, 3, 4));
}

IMAGE_CASE(integers_read_as_fractions) {
    hipTextureDesc how = sampling();
    how.readMode = hipReadModeNormalizedFloat;
    std::vector<float3> points = {{0, 0, 0}, {1, 0, 0}, {2, 0, 0}};
    Array<unsigned char> bytes({0, 51, 255}, {3, 0, 0});
    CHECK((look_up<float, Line>(bytes.resource, how, points)) == Floats({0, 0.2f, 1}));
    Array<short> shorts({-32767, 0, 32767}, {3, 0, 0});
    CHECK((look_up<float, Line>(shorts.resource, how, points)) == Floats({-1, 0, 1}));
}

__global__ void double_surface(hipSurfaceObject_t surface) {
    WITH_IMAGES(
        float value;
        surf2Dread(&value, surface, threadIdx.x * sizeof value, threadIdx.y);
        surf2Dwrite(2 * value, surface, threadIdx.x * sizeof value, threadIdx.y);
    )
}

// gfx90a has no instruction for gradients, which matter only with mipmaps.
#ifdef __gfx90a__
#define WITH_GRADIENTS(texture, x, y) tex2D<float>(texture, x, y)
#else
#define WITH_GRADIENTS(texture, x, y) tex2DGrad<float>(texture, x, y, {0.5f, 0}, {0, 0.5f})
#endif

// Compilers narrow coordinates and gradients to 16 bits where they can, as with these constants.
__global__ void use_constants(hipTextureObject_t texture, hipSurfaceObject_t surface, const float3 *point, float *out) {
    WITH_IMAGES(
        out[0] = tex2D<float>(texture, 2.5f, 1.5f);
        out[1] = WITH_GRADIENTS(texture, 3.5f, 2.5f);
        out[2] = WITH_GRADIENTS(texture, point->x, point->y);
        surf2Dread(&out[3], surface, 0, 3);
    )
}

IMAGE_CASE(constant_coordinates) {
    Array<float> array(ramp(4, 4), {4, 4, 0});
    DeviceArray<float3> point({{1.5f, 3.5f, 0}});
    DeviceArray<float> out(4);
    hipTextureDesc how = sampling();
    Texture texture = HIP_GET(hipTextureObject_t, hipCreateTextureObject(&out, &array.resource, &how, nullptr));
    Surface surface = HIP_GET(hipSurfaceObject_t, hipCreateSurfaceObject(&out, &array.resource));
    RUN_KERNEL(use_constants<<<1, 1>>>(texture, surface, point, out));
    CHECK(out.read() == Floats({102, 203, 301, 300}));
}

// Nor has it any sample but the plainest.
#ifdef __gfx90a__
#define WITH_EVERY_SAMPLE(...)
#else
#define WITH_EVERY_SAMPLE WITH_IMAGES
#endif

static bool is_gfx90a() { return contains(device_properties().gcnArchName, "gfx90a"); }

template <class Kernel> static Floats run_on(hipExtent size, unsigned flags, Kernel kernel, size_t results) {
    Array<float> array(ramp(size.width, size.height ? size.height : 1, size.depth ? size.depth : 1), size, flags);
    hipTextureDesc how = sampling(hipAddressModeClamp, hipFilterModeLinear);
    Texture texture = HIP_GET(hipTextureObject_t, hipCreateTextureObject(&out, &array.resource, &how, nullptr));
    DeviceArray<float> out(results);
    RUN_KERNEL(kernel<<<1, 1>>>(texture, float3{1.75f, 2.5f, 3}, 0.25f, out.data()));
    return out.read();
}

template <Lookup lookup> __global__ void use_gradients(hipTextureObject_t texture, float3 p, float d, float *out) {
    WITH_EVERY_SAMPLE(
        if (lookup == Line) *out = tex1DGrad<float>(texture, p.x, d, -d);
        if (lookup == Plane) *out = tex2DGrad<float>(texture, p.x, p.y, {d, 0}, {0, -d});
        if (lookup == Volume) *out = tex3DGrad<float>(texture, p.x, p.y, p.z, {d, 0, d, 0}, {0, -d, d, 0});
        if (lookup == Lines) *out = tex1DLayeredGrad<float>(texture, p.x, int(p.z), d, -d);
        if (lookup == Planes) *out = tex2DLayeredGrad<float>(texture, p.x, p.y, int(p.z), {d, 0}, {0, -d});
    )
}

IMAGE_CASE(gradients_of_every_dimension) {
    if (is_gfx90a()) SKIP("it has only plain samples");
    CHECK_EQ(run_on({8, 0, 0}, 0, use_gradients<Line>, 1)[0], 1.25f);
    CHECK_EQ(run_on({8, 8, 0}, 0, use_gradients<Plane>, 1)[0], 201.25f);
    CHECK_EQ(run_on({8, 8, 8}, 0, use_gradients<Volume>, 1)[0], 25201.25f);
    CHECK_EQ(run_on({8, 0, 8}, hipArrayLayered, use_gradients<Lines>, 1)[0], 30001.25f);
    CHECK_EQ(run_on({8, 8, 8}, hipArrayLayered, use_gradients<Planes>, 1)[0], 30201.25f);
}

template <class T, int count> using Vector = T __attribute__((ext_vector_type(count)));
using Half = _Float16;
using Half2 = Vector<Half, 2>;
using Float4 = Vector<float, 4>;

// One of LLVM's samples. It takes a mask of channels, the operands given here, and then `USING`.
#define SAMPLE(Result, name, intrinsic, ...) \
    __device__ Result name(int, __VA_ARGS__, Vector<int, 8>, Vector<int, 4>, bool, int, int) asm( \
        "llvm.amdgcn.image." intrinsic)
#define USING(sampler) *(Vector<int, 8> *)texture, sampler, false, 0, 0

__device__ Vector<int, 4> sampler_of(hipTextureObject_t texture) {
    return *(Vector<int, 4> *)((int *)texture + HIP_SAMPLER_OBJECT_OFFSET_DWORD);
}

#define SIX(T) T, T, T, T, T, T
SAMPLE(float, half_point, "sample.l.3d.f32.f16", Half, Half, Half, Half);
SAMPLE(float, half_gradients, "sample.d.3d.f32.f16.f32", SIX(Half), float, float, float);
SAMPLE(float, all_halves, "sample.d.cl.3d.f32.f16.f16", SIX(Half), Half, Half, Half, Half);
SAMPLE(Half2, half_result, "sample.lz.3d.v2f16.f32", float, float, float);

__global__ void use_halves(hipTextureObject_t texture, float3 p, float d, float *out) {
    WITH_EVERY_SAMPLE(
        auto sampler = sampler_of(texture);
        out[0] = half_point(1, p.x, p.y, p.z, d, USING(sampler));
        out[1] = all_halves(1, d, 0, d, 0, -d, d, p.x, p.y, p.z, d, USING(sampler));
        Half2 red_and_alpha = half_result(0b1001, p.x, p.y, 2 * d, USING(sampler));
        out[2] = red_and_alpha.x;
        out[3] = red_and_alpha.y;
    )
#ifdef __GFX9__
    // Its gradients are as wide as its coordinates.
    out[4] = out[1];
#else
    WITH_EVERY_SAMPLE(out[4] = half_gradients(1, d, 0, d, 0, -d, d, p.x, p.y, p.z, USING(sampler));)
#endif
}

IMAGE_CASE(operands_and_results_of_16_bits) {
    if (is_gfx90a()) SKIP("it has only plain samples");
    CHECK(run_on({8, 8, 8}, 0, use_halves, 5) == Floats({25201.25f, 25201.25f, 201.25f, 1, 25201.25f}));
}

SAMPLE(float, moved, "sample.d.cl.o.2d.f32.f32.f32", int, SIX(float), float);
SAMPLE(float, biased, "sample.b.o.2d.f32.f32.f32", int, float, float, float);
SAMPLE(float, tested, "sample.c.d.o.2d.f32.f32.f32", int, float, SIX(float));
SAMPLE(Float4, gathered, "gather4.lz.o.2d.v4f32.f32", int, float, float);

__global__ void use_offsets_and_depths(hipTextureObject_t texture, float3 p, float d, float *out) {
    WITH_EVERY_SAMPLE(
        const int right_2_up_1 = 2 | 63 << 8, less = 1 << 12, greater = 4 << 12;
        auto sampler = sampler_of(texture), if_less = sampler, if_greater = sampler;
        if_less.x |= less;
        if_greater.x |= greater;
        out[0] = moved(1, right_2_up_1, d, 0, 0, d, p.x, p.y, d, USING(sampler));
        out[1] = biased(1, right_2_up_1, d, p.x, p.y, USING(sampler));
        out[2] = tested(1, right_2_up_1, 103.5f, d, 0, 0, d, p.x, p.y, USING(if_less));
        out[3] = tested(1, right_2_up_1, 103.5f, d, 0, 0, d, p.x, p.y, USING(if_greater));
        *(Float4 *)&out[4] = gathered(1, right_2_up_1, p.x, p.y, USING(sampler));
    )
}

// The point is moved to a quarter of the way from texel 103 to texel 104.
IMAGE_CASE(offsets_biases_and_depths) {
    if (is_gfx90a()) SKIP("it has only plain samples");
    CHECK(run_on({8, 8, 0}, 0, use_offsets_and_depths, 8) ==
          Floats({103.25f, 103.25f, 0.25f, 0.75f, 203, 204, 104, 103}));
}

IMAGE_CASE(srgb_is_decoded_or_refused) {
    const std::vector<uchar4> texels = {{128, 0, 255, 128}};
    hipTextureDesc how = sampling();
    how.readMode = hipReadModeNormalizedFloat;
    how.sRGB = 1;
    // HIP 5.2's header describes a uchar4 as signed.
    Array<uchar4> array(texels, {1, 0, 0}, 0, {8, 8, 8, 8, hipChannelFormatKindUnsigned});
    float4 colour = look_up<float4, Line>(array.resource, how, {{0, 0, 0}})[0];
    CHECK(fabs(colour.x - pow((128 / 255. + 0.055) / 1.055, 2.4)) < 1e-3 && colour.y == 0 && colour.z == 1);
    CHECK(fabs(colour.w - 128 / 255.) < 1e-6);
    DeviceArray<uchar4> memory(texels);
    hipResourceDesc resource = linear(memory);
    hipTextureObject_t texture;
    HIP_FAILS(hipCreateTextureObject(&texture, &resource, &how, nullptr), hipErrorInvalidValue);
}

IMAGE_CASE(the_layers_of_lines_can_be_copied_as_rows) {
    hipChannelFormatDesc channels = hipCreateChannelDesc<float>();
    hipResourceDesc resource = {hipResourceTypeArray};
    hip_Memcpy2D copy = {};
    HIP_OK(hipMalloc3DArray(&copy.dstArray, &channels, {21, 0, 4}, hipArrayLayered));
    Floats texels = ramp(21, 1, 4);
    copy.srcMemoryType = hipMemoryTypeHost;
    copy.srcHost = texels.data();
    copy.dstMemoryType = hipMemoryTypeArray;
    copy.WidthInBytes = copy.srcPitch = 21 * sizeof(float);
    copy.Height = 4;
    HIP_OK(hipMemcpyParam2D(&copy));
    resource.res.array.array = copy.dstArray;
    CHECK((look_up<float, Lines>(resource, sampling(), {{20, 0, 2}, {5, 0, 3}})) == Floats({20020, 30005}));
    HIP_OK(hipFreeArray(copy.dstArray));
}

IMAGE_CASE(surfaces) {
    Floats texels = ramp(9, 7);
    Array<float> array(texels, {9, 7, 0}, hipArraySurfaceLoadStore);
    Surface surface = HIP_GET(hipSurfaceObject_t, hipCreateSurfaceObject(&out, &array.resource));
    RUN_KERNEL(double_surface<<<1, dim3(9, 7)>>>(surface));
    for (float &texel : texels) texel *= 2;
    CHECK(array.read() == texels);
}

WITH_IMAGES(texture<float, hipTextureType2D> plane_reference; texture<float> line_reference;)

__global__ void read_references(float *out) {
    WITH_IMAGES(out[0] = tex2D(plane_reference, 2, 1); out[1] = tex1Dfetch(line_reference, 5);)
}

IMAGE_CASE(references) {
    Array<float> array(ramp(4, 4), {4, 4, 0});
    DeviceArray<float> memory(ramp(8)), out(2);
    WITH_IMAGES(
        HIP_OK(hipBindTextureToArray(plane_reference, array.handle));
        HIP_OK(hipBindTexture(nullptr, line_reference, memory.data(), memory.bytes()));
        RUN_KERNEL(read_references<<<1, 1>>>(out));
        HIP_OK(hipUnbindTexture(plane_reference));
        HIP_OK(hipUnbindTexture(line_reference));
    )
    CHECK(out.read() == Floats({102, 5}));
}

IMAGE_CASE(copies_of_rectangles) {
    Array<float> array(Floats(12), {4, 3, 0});
    const float block[] = {1, 2, 3, 4};
    HIP_OK(hipMemcpy2DToArray(array.handle, 4, 1, block, 8, 8, 2, hipMemcpyHostToDevice));
    CHECK(array.read() == Floats({0, 0, 0, 0, 0, 1, 2, 0, 0, 3, 4, 0}));
    DeviceArray<float> column(3);
    HIP_OK(hipMemcpy2DFromArray(column, 4, array.handle, 8, 0, 4, 3, hipMemcpyDeviceToDevice));
    CHECK(column.read() == Floats({0, 2, 4}));
    HIP_FAILS(hipMemcpy2DToArray(array.handle, 12, 0, block, 8, 8, 1, hipMemcpyHostToDevice), hipErrorInvalidValue);
    HIP_FAILS(hipMemcpy2DToArray(array.handle, 0, 0, block, 4, 8, 2, hipMemcpyHostToDevice), hipErrorInvalidPitchValue);
}

IMAGE_CASE(a_plain_copy_runs_on_from_row_to_row) {
    Array<float> array(Floats(12), {4, 3, 0});
    const float run[] = {1, 2, 3, 4, 5, 6, 7};
    HIP_OK(hipMemcpyToArray(array.handle, 8, 0, run, sizeof run, hipMemcpyHostToDevice));
    CHECK(array.read() == Floats({0, 0, 1, 2, 3, 4, 5, 6, 7, 0, 0, 0}));
}

IMAGE_CASE(driver_style_objects) {
    DeviceArray<float> memory(ramp(16)), out(1);
    HIP_RESOURCE_DESC resource = {};
    resource.resType = HIP_RESOURCE_TYPE_LINEAR;
    resource.res.linear = {memory.data(), HIP_AD_FORMAT_FLOAT, 1, memory.bytes()};
    HIP_TEXTURE_DESC how = {};
    auto texture = HIP_GET(hipTextureObject_t, hipTexObjectCreate(&out, &resource, &how, nullptr));
    auto found = HIP_GET(HIP_RESOURCE_DESC, hipTexObjectGetResourceDesc(&out, texture));
    CHECK(found.res.linear.devPtr == memory.data() && found.res.linear.sizeInBytes == memory.bytes());
    DeviceArray<float3> point({{11, 0, 0}});
    RUN_KERNEL(sample<float, Fetch><<<1, 1>>>(texture, point, out.data()));
    CHECK_EQ(out.read()[0], 11.0f);
    HIP_OK(hipTexObjectDestroy(texture));
}

IMAGE_CASE(bad_descriptions_are_refused) {
    hipArray_t array;
    hipChannelFormatDesc three = hipCreateChannelDesc(8, 8, 8, 0, hipChannelFormatKindUnsigned);
    hipChannelFormatDesc one = hipCreateChannelDesc<float>();
    HIP_FAILS(hipMallocArray(&array, &three, 4, 4), hipErrorInvalidValue);
    HIP_FAILS(hipMallocArray(&array, &one, 0, 4), hipErrorInvalidValue);
    HIP_FAILS(hipMallocArray(&array, &one, 4, 1 << 20), hipErrorInvalidValue);

    DeviceArray<float> memory(256);
    hipResourceDesc unaligned = linear(memory);
    unaligned.res.linear = {memory + 1, one, 16};
    hipTextureDesc how = sampling();
    hipTextureObject_t texture;
#if HIP_VERSION_MAJOR >= 7
    HIP_FAILS(hipCreateTextureObject(&texture, &unaligned, &how, nullptr), hipErrorInvalidChannelDescriptor);
#else
    HIP_FAILS(hipCreateTextureObject(&texture, &unaligned, &how, nullptr), hipErrorInvalidValue);
#endif
}

CASE(no_texture_unit_means_no_arrays) {
    if (device_attribute(hipDeviceAttributeImageSupport)) SKIP("the GPU has a texture unit");
    hipArray_t array;
    hipChannelFormatDesc channels = hipCreateChannelDesc<float>();
    HIP_FAILS(hipMallocArray(&array, &channels, 4, 4), hipErrorNotSupported);
}
