// Images and samplers.

#include <hsa/hsa_ext_image.h>
#include <bit>

#include "support.h"

namespace {

constexpr auto linear = HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR;
constexpr auto read_write = HSA_ACCESS_PERMISSION_RW;

struct Format {
    hsa_ext_image_format_t format;
    size_t texel_size;
};

Format common_format() {
    const hsa_ext_image_channel_order_t orders[] = {HSA_EXT_IMAGE_CHANNEL_ORDER_R, HSA_EXT_IMAGE_CHANNEL_ORDER_RG,
                                                    HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA};
    const hsa_ext_image_channel_type_t types[] = {HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8, HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT16,
                                                  HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32};
    size_t order = draw_below(3), type = draw_below(3);
    return {{types[type], orders[order]}, size_t(1) << (order + type)};
}

hsa_ext_image_format_t any_format() {
    return {uint32_t(draw_below(HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT + 1)),
            uint32_t(draw_below(HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH_STENCIL + 1))};
}

void describe(hsa_ext_image_format_t format) {
    note("type " + text(format.channel_type) + ", order " + text(format.channel_order));
}

struct Shape {
    hsa_ext_image_descriptor_t descriptor;
    size_t texel_size;
    // Texels along each of a region's axes.
    hsa_dim3_t size;

    Shape() {
        auto geometry = hsa_ext_image_geometry_t(draw_below(HSA_EXT_IMAGE_GEOMETRY_1DB + 1));
        auto [format, bytes] = common_format();
        uint32_t width = 1 + draw_below(20), height = 1 + draw_below(4), depth = 1 + draw_below(3);
        descriptor = {geometry, width, 0, 0, 0, format}, texel_size = bytes, size = {width, 1, 1};
        if (geometry == HSA_EXT_IMAGE_GEOMETRY_1DA) descriptor.array_size = size.y = height;
        else if (geometry != HSA_EXT_IMAGE_GEOMETRY_1D && geometry != HSA_EXT_IMAGE_GEOMETRY_1DB)
            descriptor.height = size.y = height;
        if (geometry == HSA_EXT_IMAGE_GEOMETRY_3D) descriptor.depth = size.z = depth;
        if (geometry == HSA_EXT_IMAGE_GEOMETRY_2DA) descriptor.array_size = size.z = depth;
    }

    void describe() const {
        note("geometry " + text(descriptor.geometry) + ", " + text(size) + " texels of " + text(texel_size) + " bytes");
    }

    // AMD's runtime refuses a linear volume, or fails an assertion.
    bool can_be_linear() const { return descriptor.geometry != HSA_EXT_IMAGE_GEOMETRY_3D; }
    size_t bytes() const { return texel_size * size.x * size.y * size.z; }
    hsa_ext_image_region_t whole() const { return {{}, size}; }

    hsa_ext_image_region_t some_region() const {
        auto some_of = [](uint32_t most) { return uint32_t(draw_below(most)); };
        hsa_dim3_t offset = {some_of(size.x), some_of(size.y), some_of(size.z)};
        return {offset, {1 + some_of(size.x - offset.x), 1 + some_of(size.y - offset.y), 1 + some_of(size.z - offset.z)}};
    }
};

// An image of the first GPU.
struct Image {
    const Shape &shape;
    hsa_ext_image_t handle = {};
    char *data = nullptr;
    Call made;

    explicit Image(const Shape &shape) : shape(shape), made(make()) {
        if (!made) return;
        hsa_ext_image_region_t whole = shape.whole();
        MUST(hsa_ext_image_import(machine.gpus[0], new_buffer(fine, shape.bytes()).start, 0, 0, handle, &whole));
        made.effect("texels", texels());
    }

    ~Image() {
        if (made) CALL(hsa_ext_image_destroy, machine.gpus[0], handle).effect("its memory's type", pointer_info(data).type);
    }

    Call make() {
        hsa_agent_t gpu = machine.gpus[0];
        bool has_layout = shape.can_be_linear() && one_in(2);
        size_t pitch = (shape.size.x * shape.texel_size + 255) / 256 * 256;
        hsa_ext_image_data_info_t needs;
        MUST(has_layout ? hsa_ext_image_data_get_info_with_layout(gpu, &shape.descriptor, read_write, linear, pitch, 0, &needs)
                        : hsa_ext_image_data_get_info(gpu, &shape.descriptor, read_write, &needs));
        data = allocate_for_sequence(machine.vram[0], needs.size + needs.alignment);
        data += -uintptr_t(data) % needs.alignment;
        shape.describe();
        return has_layout ? CALL(hsa_ext_image_create_with_layout, gpu, &shape.descriptor, or_null(data), read_write, linear,
                                 pitch, 0, &handle)
                          : CALL(hsa_ext_image_create, gpu, &shape.descriptor, or_null(data), read_write, &handle);
    }

    std::string texels() const {
        const Buffer &buffer = new_buffer(fine, shape.bytes());
        hsa_ext_image_region_t whole = shape.whole();
        MUST(hsa_ext_image_export(machine.gpus[0], handle, buffer.start, 0, 0, &whole));
        return buffer.contents();
    }
};

// Two rows of three texels, in any format that the first GPU has.
struct PlainImage {
    static constexpr size_t pitch = 256;
    hsa_ext_image_descriptor_t descriptor = {usually(HSA_EXT_IMAGE_GEOMETRY_2D, {HSA_EXT_IMAGE_GEOMETRY_2DDEPTH}), 3, 2};
    const Buffer &data = new_buffer(vram, 2 * pitch);
    hsa_ext_image_t handle;
    Call made = make();

    ~PlainImage() {
        if (made) hsa_ext_image_destroy(machine.gpus[0], handle);
    }

    Call make() {
        for (uint32_t capability = 0, tries = 0; !capability && tries < 10; tries++) {
            descriptor.format = any_format();
            MUST(hsa_ext_image_get_capability(machine.gpus[0], descriptor.geometry, &descriptor.format, &capability));
        }
        describe(descriptor.format);
        return CALL(hsa_ext_image_create_with_layout, machine.gpus[0], &descriptor, data.start, read_write, linear, pitch, 0,
                    &handle);
    }
};

} // namespace

OPERATION(capability, 3) {
    auto geometry = some_member(HSA_EXT_IMAGE_GEOMETRY_1D, HSA_EXT_IMAGE_GEOMETRY_2DADEPTH);
    hsa_ext_image_format_t format = any_format();
    describe(format);
    if (one_in(2)) CALL(hsa_ext_image_get_capability, some_agent(), geometry, or_null(&format), Out("mask", 99u));
    else CALL(hsa_ext_image_get_capability_with_layout, some_gpu(), geometry, &format,
              usually(linear, {HSA_EXT_IMAGE_DATA_LAYOUT_OPAQUE}), or_null(Out("mask", 99u)));
}

// How much room an opaque layout takes is each runtime's own affair.
OPERATION(needs, 3) {
    Shape shape;
    shape.descriptor.width = usually(shape.descriptor.width, {16384, 16385});
    // AMD's runtime fails an assertion at a pitch that is no multiple of this.
    constexpr size_t alignment = 256;
    size_t row = shape.descriptor.width * shape.texel_size, pitch = (row + alignment - 1) / alignment * alignment;
    if (!shape.descriptor.array_size) pitch = usually<size_t>(pitch, {pitch + alignment, row == pitch ? 0 : pitch});
    auto access = some_member(HSA_ACCESS_PERMISSION_RO, HSA_ACCESS_PERMISSION_RW);
    hsa_ext_image_data_info_t needs = {};
    shape.describe();
    if (one_in(2) || !shape.can_be_linear()) {
        CALL(hsa_ext_image_data_get_info, usually(some_gpu(), {machine.cpu}), or_null(&shape.descriptor), access, &needs)
            .effect("is room for the texels", needs.size >= shape.bytes() && needs.alignment > 0);
    } else {
        CALL(hsa_ext_image_data_get_info_with_layout, some_gpu(), &shape.descriptor, access, linear, pitch, 0, or_null(&needs))
            .effect("size and alignment", needs.size, needs.alignment);
    }
}

OPERATION(transfers, 2) {
    Shape shape;
    Image image(shape);
    if (!image.made) return;
    hsa_ext_image_region_t region = shape.some_region();
    size_t row = (region.range.x + draw_below(3)) * shape.texel_size, slice = row * region.range.y;
    const Buffer &buffer = new_buffer(fine, slice * region.range.y * region.range.z);
    if (one_in(3)) row = slice = 0;
    if (shape.descriptor.geometry == HSA_EXT_IMAGE_GEOMETRY_1DA && slice > row) note("layers further apart than rows");
    shape.describe(), note(region.range, "at", region.offset);
    hsa_agent_t gpu = machine.gpus[0];
    if (one_in(2))
        CALL(hsa_ext_image_import, gpu, or_null(buffer.start), row, slice, image.handle, &region).effect("texels", image.texels());
    else
        CALL(hsa_ext_image_export, gpu, or_none(image.handle), buffer.start, row, slice, &region).effect("data", buffer.contents());
}

OPERATION(hsa_ext_image_copy, 1) {
    Shape shape;
    // AMD's runtime hands its kernel for buffers the arguments of another.
    if (shape.descriptor.geometry == HSA_EXT_IMAGE_GEOMETRY_1DB) return;
    Image from(shape), to(shape);
    if (!from.made || !to.made) return;
    hsa_ext_image_region_t region = shape.some_region();
    hsa_dim3_t corner = {};
    shape.describe(), note(region.range, "at", region.offset);
    CALL(hsa_ext_image_copy, machine.gpus[0], from.handle, &region.offset, to.handle, or_null(&corner), &region.range)
        .effect("texels", to.texels());
}

OPERATION(hsa_ext_image_clear, 2) {
    PlainImage image;
    if (!image.made) return;
    uint32_t type = image.descriptor.format.channel_type, color[4];
    bool is_integer = HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT8 <= type && type <= HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32;
    for (uint32_t &channel : color)
        channel = is_integer ? usually(draw_below(128), {draw()}) : std::bit_cast<uint32_t>(draw_below(3001) / 1000.f - 1.5f);
    hsa_ext_image_region_t region = {{one_in(2), one_in(2), 0}, {2, 1, 1}};
    note("geometry", image.descriptor.geometry), describe(image.descriptor.format), note(digest(color, sizeof color));
    CALL(hsa_ext_image_clear, machine.gpus[0], image.handle, or_null(&color), &region).effect("data", image.data.contents());
}

// A kernel samples a small image of any format.
OPERATION(sample, 4) {
    PlainImage image;
    if (!image.made) return;

    auto some_mode = [] { return 1 + uint32_t(draw_below(HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT)); };
    hsa_ext_sampler_descriptor_v2_t by_axis = {one_in(2), one_in(2), {some_mode(), some_mode(), some_mode()}};
    hsa_ext_sampler_descriptor_t plain = {by_axis.coordinate_mode, by_axis.filter_mode, by_axis.address_modes[0]};
    hsa_agent_t agent = usually(machine.gpus[0], {machine.cpu, {}});
    hsa_ext_sampler_t sampler;
    note(digest(&by_axis, 16));
    Call call = one_in(2) ? CALL(hsa_ext_sampler_create, agent, &plain, &sampler)
                          : CALL(hsa_ext_sampler_create_v2, agent, &by_axis, &sampler);
    if (!call) return;

    constexpr size_t samples = 64, texel_size = 16;
    char *texels = new_buffer(fine, (1 + samples) * texel_size).start;
    memcpy(texels, &image.handle, sizeof image.handle), memcpy(texels + sizeof image.handle, &sampler, sizeof sampler);
    await_value(dispatch(shared_queue(), shared_executable(), "sample", samples, texels, 0));
    memset(texels, 0, texel_size);
    joint_effect({image.made, call}, "samples", digest(texels + texel_size, samples * texel_size));
    CALL(hsa_ext_sampler_destroy, agent, sampler)
        .effect("pointer's type", pointer_info(reinterpret_cast<void *>(sampler.handle)).type);
}
