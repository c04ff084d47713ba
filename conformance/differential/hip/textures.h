// What the operations on texture objects and on texture references share.
#pragma once

#include "arrays.h"

#include <functional>

// (texture, shape or zero for linear memory, points, texels)
extern const void *const sample_kernel;
// (surface, shape, x in bytes, y, z): copies the first texel there.
extern const void *const move_texel_kernel;
// (is_linear, points, texels)
extern const void *const sample_references_kernel;
// The two references that this last kernel reads.
textureReference *declared_reference(bool is_linear);

constexpr unsigned sample_count = 8;

// Device memory with drawn contents, as a line or a plane of texels. Now and then it cannot be one.
struct Texels {
    Format format = some_format();
    size_t width = 1 + draw_below(40), height, pitch = 256 * ((width * format.size() + 255) / 256 + draw_below(2));
    char *start;

    explicit Texels(bool is_linear);
    size_t size() const { return width * format.size(); }
    hipExtent box() const { return {width, height, 1}; }
};

// How to sample. Now and then that is not supported.
hipTextureDesc some_sampling();

// Has `launch` sample points in and round an image of `shape`, and gives the texels.
std::string samples(unsigned shape, hipExtent box, bool is_normalized, const std::function<void(void *points, void *texels)> &launch);
