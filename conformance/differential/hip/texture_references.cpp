// Texture references, declared in the program or in a module.
// code: references.co kernels/references.hip

#include "textures.h"

namespace {

// It stays loaded: AMD's runtime keeps its references for good.
hipModule_t module_with_references() {
    static const hipModule_t loaded = FETCH(hipModule_t, hipModuleLoad(&got, "references.co"));
    return loaded;
}

const char *name_in_module(bool is_linear) { return is_linear ? "linear_reference" : "plane_reference"; }

// A reference with a drawn way of sampling, which is unbound when the step ends.
struct Reference {
    textureReference *fields;
    bool is_linear, is_in_module;

    Reference(bool is_linear, bool is_in_module) : is_linear(is_linear), is_in_module(is_in_module) {
        if (is_in_module) MUST(hipModuleGetTexRef(&fields, module_with_references(), name_in_module(is_linear)));
        else fields = declared_reference(is_linear);
        name(fields, "reference");
        hipTextureDesc how = some_sampling();
        *fields = {};
        memcpy(fields->addressMode, how.addressMode, sizeof how.addressMode);
        fields->filterMode = how.filterMode;
        fields->readMode = how.readMode;
        fields->normalized = how.normalizedCoords;
    }

    ~Reference() { (void)hipUnbindTexture(fields), forget(fields); }

    void judge(const Call &call, hipExtent box) {
        if (!call) return;
        call.effect("texels", samples(is_linear ? 0 : plane, box, fields->normalized, [&](void *points, void *texels) {
            void *arguments[] = {&is_linear, &points, &texels};
            if (!is_in_module) return MUST(hipLaunchKernel(sample_references_kernel, 1, sample_count, arguments, 0, nullptr));
            hipFunction_t sample = function_of(module_with_references(), "sample_references");
            MUST(hipModuleLaunchKernel(sample, 1, 1, 1, sample_count, 1, 1, 0, nullptr, arguments, nullptr));
        }));
        CALL(hipTexRefGetAddress, or_null(Out<hipDeviceptr_t>("address")), or_null(fields));
        CALL(hipTexRefGetArray, or_null(Out<hipArray_t>("array")), or_null(fields));
        CALL(hipGetTextureAlignmentOffset, or_null(Out<size_t>("offset", 1)), or_null(fields));
        TRY_UNCAPTURED(hipUnbindTexture, or_null(fields)).effect("is bound", fields->textureObject != nullptr);
    }
};

// The fields that the calls set and get.
std::string state(const textureReference &it) {
    return digest(&it, offsetof(textureReference, textureObject)) + " " + text(it.numChannels) + " " + text(it.format);
}

textureReference some_fields() {
    textureReference fields = {};
    fields.normalized = fields.sRGB = one_in(2);
    fields.readMode = hipTextureReadMode(draw_below(2));
    fields.filterMode = fields.mipmapFilterMode = hipTextureFilterMode(draw_below(2));
    for (auto &mode : fields.addressMode) mode = hipTextureAddressMode(draw_below(4));
    fields.maxAnisotropy = draw_below(17);
    fields.mipmapLevelBias = fields.maxMipmapLevelClamp = draw_below(5);
    fields.format = some_format().component;
    fields.numChannels = draw_below(5);
    return fields;
}

Out<size_t> offset_or_none() {
    Out<size_t> offset("offset", 1);
    return offset.is_null = !one_in(2), offset;
}

} // namespace

OPERATION(hipBindTexture, 2) {
    Reference reference(true, false);
    Texels texels(true);
    hipChannelFormatDesc channels = channels_of(texels.format);
    size_t size = usually(texels.size(), {0});
    Call call = TRY_UNCAPTURED(hipBindTexture, offset_or_none(), or_null(reference.fields), or_null(texels.start),
                               or_null(&channels), size);
    reference.judge(call, {size ? texels.width : 1, 1, 1});
}

OPERATION(hipBindTexture2D, 2) {
    Reference reference(false, false);
    Texels texels(false);
    hipChannelFormatDesc channels = channels_of(texels.format);
    Call call = TRY_UNCAPTURED(hipBindTexture2D, offset_or_none(), or_null(reference.fields), or_null(texels.start),
                               or_null(&channels), usually(texels.width, {0}), texels.height, usually(texels.pitch, {0, texels.pitch + 16}));
    reference.judge(call, texels.box());
}

OPERATION(hipBindTextureToArray, 2) {
    Reference reference(false, false);
    Array array(plane);
    hipChannelFormatDesc channels = array.format.channels();
    if (channels.f != hipChannelFormatKindFloat) channels.f = one_of({hipChannelFormatKindSigned, hipChannelFormatKindUnsigned});
    reference.judge(TRY_UNCAPTURED(hipBindTextureToArray, or_null(reference.fields), or_null(array.handle), or_null(&channels)), array.box());
}

OPERATION(hipTexRefSetAddress, 1) {
    Reference reference(true, true);
    Texels texels(true);
    MUST(hipTexRefSetFormat(reference.fields, texels.format.component, texels.format.count));
    Call call = TRY_UNCAPTURED(hipTexRefSetAddress, offset_or_none(), or_null(reference.fields), or_null(texels.start), texels.size());
    reference.judge(call, texels.box());
}

OPERATION(hipTexRefSetAddress2D, 1) {
    Reference reference(false, true);
    Texels texels(false);
    HIP_ARRAY_DESCRIPTOR description = {texels.width, texels.height, texels.format.component, unsigned(texels.format.count)};
    reference.judge(TRY_UNCAPTURED(hipTexRefSetAddress2D, or_null(reference.fields), or_null(&description), or_null(texels.start), texels.pitch), texels.box());
}

OPERATION(hipTexRefSetArray, 1) {
    Reference reference(false, true);
    Array array(plane);
    Call call = TRY_UNCAPTURED(hipTexRefSetArray, or_null(reference.fields), or_null(array.handle), usually<unsigned>(HIP_TRSA_OVERRIDE_FORMAT, {0}));
    call.effect("fields", state(*reference.fields));
    reference.judge(call, array.box());
}

OPERATION(hipModuleGetTexRef, 1) {
    textureReference *fields = nullptr;
    const char *wanted = usually(name_in_module(one_in(2)), {"", "absent", nullptr});
    Call call = CALL(hipModuleGetTexRef, or_null(&fields), or_null(module_with_references()), wanted);
    // AMD's leaves the fields for levels of detail unwritten.
    if (call) call.effect("fields", digest(fields, offsetof(textureReference, maxAnisotropy)) + " " + text(fields->format));
}

OPERATION(hipGetTextureReference, 1) {
    const textureReference *found = nullptr, *declared = declared_reference(false);
    CALL(hipGetTextureReference, or_null(&found), (const void *)or_null(declared)).effect("is the declared one", found == declared);
}

// Each call is given new `fields`.
#define SETTER(function, ...) (fields = some_fields(), CALL(function, or_null(&fields), __VA_ARGS__).effect("fields", state(fields)))
#define GETTER(function, Value, ...) (fields = some_fields(), CALL(function, or_null(Out<Value>("value")), __VA_ARGS__))

OPERATION(setters, 1) {
    textureReference fields;
    SETTER(hipTexRefSetAddressMode, usually<int>(draw_below(3), {-1, 3}), hipTextureAddressMode(draw_below(4)));
    float black[4] = {};
    SETTER(hipTexRefSetBorderColor, or_null(&black[0]));
    SETTER(hipTexRefSetFilterMode, hipTextureFilterMode(draw_below(2)));
    SETTER(hipTexRefSetFlags, unsigned(draw_below(32)));
    SETTER(hipTexRefSetFormat, some_format().component, int(draw_below(5)));
    SETTER(hipTexRefSetMaxAnisotropy, unsigned(draw_below(20)));
    SETTER(hipTexRefSetMipmapFilterMode, hipTextureFilterMode(draw_below(2)));
    SETTER(hipTexRefSetMipmapLevelBias, float(draw_below(9)));
    SETTER(hipTexRefSetMipmapLevelClamp, float(draw_below(9)), float(draw_below(9)));
}

OPERATION(getters, 1) {
    textureReference fields;
    int count = 0;
    float highest = 0;
    GETTER(hipTexRefGetAddressMode, hipTextureAddressMode, or_null(&fields), usually<int>(draw_below(3), {-1, 3}));
    GETTER(hipTexRefGetFilterMode, hipTextureFilterMode, or_null(&fields));
    GETTER(hipTexRefGetFlags, unsigned, or_null(&fields));
    GETTER(hipTexRefGetFormat, hipArray_Format, or_null(&count), or_null(&fields));
    GETTER(hipTexRefGetMaxAnisotropy, int, or_null(&fields));
    GETTER(hipTexRefGetAddress, hipDeviceptr_t, or_null(&fields));
    GETTER(hipTexRefGetMipMappedArray, hipMipmappedArray_t, or_null(&fields));
    GETTER(hipTexRefGetMipmapFilterMode, hipTextureFilterMode, or_null(&fields));
    GETTER(hipTexRefGetMipmapLevelBias, float, or_null(&fields));
    GETTER(hipTexRefGetMipmapLevelClamp, float, or_null(&highest), or_null(&fields));
}
