// Texture and surface objects.

#include "textures.h"

#include <optional>

Texels::Texels(bool is_linear) : height(is_linear ? 1 : 1 + draw_below(5)) {
    Buffer &buffer = scrambled(some_buffer(usually<unsigned>(on_device, {pinned, managed}), pitch * height + 256));
    start = buffer.start + usually(256 * draw_below(2), {16});
    note(text(start) + ", " + text(box()) + " of " + text(format.size()));
}

hipTextureDesc some_sampling() {
    hipTextureDesc made = {};
    made.addressMode[0] = made.addressMode[1] = made.addressMode[2] = hipTextureAddressMode(draw_below(4));
    if (one_in(8)) made.addressMode[1] = hipTextureAddressMode(draw_below(4));
    if (made.addressMode[1] != made.addressMode[0]) note("mixed address modes");
    made.filterMode = one_of({hipFilterModePoint, hipFilterModeLinear});
    made.readMode = one_of({hipReadModeElementType, hipReadModeNormalizedFloat});
    made.normalizedCoords = one_in(2);
    made.sRGB = one_in(6);
    made.maxAnisotropy = one_in(24);
    made.mipmapLevelBias = one_in(24);
    made.maxMipmapLevelClamp = one_in(8);
    note("sampling " + text(made.addressMode[0]) + text(made.filterMode) + text(made.readMode) + text(made.normalizedCoords) +
         (made.sRGB ? " sRGB" : "") + (made.maxAnisotropy || made.mipmapLevelBias ? " with levels" : ""));
    return made;
}

std::string samples(unsigned shape, hipExtent box, bool is_normalized, const std::function<void(void *, void *)> &launch) {
    struct Shared {
        float points[sample_count][3], texels[sample_count][4];
    };
    struct Memory {
        Shared *shared;
        Memory() { MUST(hipHostMalloc((void **)&shared, sizeof(Shared), 0)); }
        ~Memory() { (void)hipHostFree(shared); }
    };
    Shared &shared = *per_sequence<Memory>().shared;
    auto along = [&](size_t size) { return (draw_below(8 * (size + 4)) / 8.f - 2 + 1 / 16.f) / (is_normalized ? size : 1); };
    for (auto &[x, y, z] : shared.points) {
        x = shape ? along(box.width) : draw_below(box.width);
        y = along(box.height);
        z = shape == volume ? along(box.depth) : draw_below(box.depth);
    }
    launch(shared.points, shared.texels);
    settle();
    return digest(shared.texels, sizeof shared.texels);
}

namespace {

// An array, linear memory or pitched memory, described in both styles.
struct Resource {
    std::optional<Array> array;
    unsigned shape;
    hipExtent box;
    Format format;
    hipResourceDesc runtime;
    HIP_RESOURCE_DESC driver;

    Resource() {
        memset(&runtime, 0, sizeof runtime), memset(&driver, 0, sizeof driver);
        runtime.resType = one_of({hipResourceTypeArray, hipResourceTypeArray, hipResourceTypeLinear, hipResourceTypePitch2D});
        driver.resType = HIPresourcetype(runtime.resType);
        if (runtime.resType == hipResourceTypeArray) {
            array.emplace(any_shape);
            shape = array->shape, box = array->box(), format = array->format;
            driver.res.array.hArray = runtime.res.array.array = or_null(array->handle);
            note(runtime.res.array.array);
        } else {
            describe(Texels(runtime.resType == hipResourceTypeLinear));
        }
        note("format", format.channels());
    }

    void describe(const Texels &texels) {
        box = texels.box(), format = texels.format;
        char *start = or_null(texels.start);
        unsigned count = format.count;
        if (runtime.resType == hipResourceTypeLinear) {
            shape = 0;
            size_t size = usually(texels.size(), {0, size_t(1) << 28, SIZE_MAX});
            if (!size) box.width = 1;
            runtime.res.linear = {start, channels_of(format), size};
            driver.res.linear = {start, format.component, count, size};
            note("linear", start, "of", size);
        } else {
            shape = plane;
            size_t pitch = usually(texels.pitch, {texels.pitch + 16}), width = usually(box.width, {0, 16385});
            size_t height = usually(box.height, {box.height, 0});
            runtime.res.pitch2D = {start, channels_of(format), width, height, pitch};
            driver.res.pitch2D = {start, format.component, count, width, height, pitch};
            note("pitched " + text(start) + " of " + text(width) + "x" + text(height) + " pitch " + text(pitch));
        }
    }

    // Mostly none. A view keeps the size of a texel.
    hipResourceViewDesc *some_view(hipResourceViewDesc &view) const {
        view = {};
        if (!one_in(array ? 3 : 16)) return nullptr;
        int first = format.bits == 8 ? hipResViewFormatUnsignedChar1 : format.bits == 16 ? hipResViewFormatUnsignedShort1 : hipResViewFormatUnsignedInt1;
        view.format = usually(hipResourceViewFormat(first + 3 * draw_below(2) + format.count / 2),
                              {hipResViewFormatNone, hipResViewFormatUnsignedBlockCompressed1});
        view.width = box.width;
        view.lastMipmapLevel = one_in(8);
        note("view", view.format);
        return &view;
    }

    std::string sample(hipTextureObject_t texture, bool is_normalized) {
        return samples(shape, box, is_normalized, [&](void *points, void *texels) {
            void *arguments[] = {&texture, &shape, &points, &texels};
            MUST(hipLaunchKernel(sample_kernel, 1, sample_count, arguments, 0, nullptr));
        });
    }
};

template <class Description> void judge_resource(const Call &call, Description it) {
    if (int(it.resType) == hipResourceTypeArray) return call.effect("resource", "array", *(void *const *)&it.res);
    bool is_pitched = int(it.resType) == hipResourceTypePitch2D;
    std::string rows = is_pitched ? " " + phrase(it.res.pitch2D.height, it.res.pitch2D.pitchInBytes) : "";
    call.effect("resource", phrase(it.resType, it.res.linear.devPtr, it.res.linear.sizeInBytes) + rows);
}

template <class Description> void judge_view(const Call &call, Description it) {
    call.effect("view", it.format, it.width, it.lastMipmapLevel);
}

// In the runtime's style, or in the driver's.
void ask_about(hipTextureObject_t texture) {
    if (hipTextureDesc sampling = {}; one_in(2)) {
        CALL(hipGetTextureObjectResourceDesc, or_null(Out(judge_resource<hipResourceDesc>)), or_null(texture));
        CALL(hipGetTextureObjectTextureDesc, or_null(&sampling), or_null(texture)).effect("sampling", digest(&sampling, sizeof sampling));
        CALL(hipGetTextureObjectResourceViewDesc, or_null(Out(judge_view<hipResourceViewDesc>)), or_null(texture));
        return;
    }
    HIP_TEXTURE_DESC sampling = {};
    CALL(hipTexObjectGetResourceDesc, or_null(Out(judge_resource<HIP_RESOURCE_DESC>)), or_null(texture));
    CALL(hipTexObjectGetTextureDesc, or_null(&sampling), or_null(texture))
        .effect("sampling", digest(&sampling, offsetof(HIP_TEXTURE_DESC, reserved)));
    CALL(hipTexObjectGetResourceViewDesc, or_null(Out(judge_view<HIP_RESOURCE_VIEW_DESC>)), or_null(texture));
}

// An object is pinned memory, so HIP can say whether it is still there.
void judge_destruction(const Call &call, const void *object) {
    call.effect("is gone", FETCH(hipPointerAttribute_t, hipPointerGetAttributes(&got, object)).type == hipMemoryTypeUnregistered);
    forget(object);
}

} // namespace

OPERATION(hipCreateTextureObject, 8) {
    Resource resource;
    hipTextureDesc sampling = some_sampling();
    hipResourceViewDesc view;
    hipTextureObject_t texture = nullptr;
    Call call = TRY(hipCreateTextureObject, or_null(&texture), or_null(&resource.runtime), or_null(&sampling), resource.some_view(view));
    if (!call) return;
    name(texture, "texture");
    call.effect("texels", resource.sample(texture, sampling.normalizedCoords));
    if (one_in(2)) ask_about(texture);
    judge_destruction(TRY(hipDestroyTextureObject, texture), texture);
}

OPERATION(hipTexObjectCreate, 3) {
    Resource resource;
    hipTextureDesc how = some_sampling();
    HIP_TEXTURE_DESC sampling = {};
    for (int axis = 0; axis < 3; axis++) sampling.addressMode[axis] = HIPaddress_mode(how.addressMode[axis]);
    sampling.filterMode = HIPfilter_mode(how.filterMode);
    sampling.flags = (how.readMode == hipReadModeElementType ? HIP_TRSF_READ_AS_INTEGER : 0) |
                     (how.normalizedCoords ? HIP_TRSF_NORMALIZED_COORDINATES : 0) | (how.sRGB ? HIP_TRSF_SRGB : 0);
    sampling.maxAnisotropy = how.maxAnisotropy;
    hipResourceViewDesc chosen;
    bool has_view = resource.some_view(chosen);
    HIP_RESOURCE_VIEW_DESC view = {HIPresourceViewFormat(chosen.format), chosen.width};
    hipTextureObject_t texture = nullptr;
    Call call = TRY(hipTexObjectCreate, or_null(&texture), or_null(&resource.driver), or_null(&sampling), has_view ? &view : nullptr);
    call.effect("is null", !texture);
    if (!texture) return;
    name(texture, "texture");
    call.effect("texels", resource.sample(texture, how.normalizedCoords));
    ask_about(texture);
    judge_destruction(TRY(hipTexObjectDestroy, texture), texture);
}

OPERATION(null_objects, 1) {
    CALL(hipDestroyTextureObject, hipTextureObject_t());
    CALL(hipDestroySurfaceObject, hipSurfaceObject_t());
}

OPERATION(hipCreateSurfaceObject, 3) {
    Array array(usually<unsigned>(line | plane | volume, {lines, planes}), some_format(), one_of({0, hipArraySurfaceLoadStore}));
    hipResourceDesc resource = {usually(hipResourceTypeArray, {hipResourceTypeLinear, hipResourceTypeMipmappedArray})};
    resource.res.array.array = or_null(array.handle);
    note("type " + text(resource.resType) + ", " + text(resource.res.array.array));
    hipSurfaceObject_t surface = nullptr;
    Call call = TRY(hipCreateSurfaceObject, or_null(&surface), or_null(&resource));
    if (!call) return;
    name(surface, "surface");
    hipExtent box = array.box();
    int x = draw_below(box.width) * array.format.size(), y = draw_below(box.height), z = draw_below(box.depth);
    void *arguments[] = {&surface, &array.shape, &x, &y, &z};
    MUST(hipLaunchKernel(move_texel_kernel, 1, 1, arguments, 0, nullptr));
    call.effect("data", array.contents());
    Call destruction = TRY(hipDestroySurfaceObject, surface);
    if (!destruction) MUST(hipDestroySurfaceObject(surface));
    judge_destruction(destruction, surface);
}

// HIP 6.4's header gives it another call's parameters.
#if HIP_VERSION_MAJOR >= 7
OPERATION(hipDeviceGetTexture1DLinearMaxWidth, 1) {
    hipChannelFormatDesc channels = channels_of(some_format());
    CALL(hipDeviceGetTexture1DLinearMaxWidth, or_null(Out<size_t>("width")), or_null(&channels), some_device());
}
#endif
