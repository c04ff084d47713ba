// The arrays that the operations on arrays and on textures work with.
#pragma once

#include "support.h"

std::string text(const hipChannelFormatDesc &channels);

// A set of shapes of image. Lines and planes are layered.
enum Shape : unsigned { line = 1, plane = 2, volume = 4, lines = 8, planes = 16, any_shape = 31 };

struct Format {
    hipArray_Format component;
    hipChannelFormatKind kind;
    int bits, count;

    hipChannelFormatDesc channels() const {
        return {bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 3 ? bits : 0, kind};
    }
    size_t size() const { return bits / 8 * count; }
};

Format some_format();
// Those of `format`, or now and then channels that no texel has.
hipChannelFormatDesc channels_of(Format format);

// An array with drawn contents, which lasts for one step.
struct Array {
    hipArray_t handle;
    Shape shape;
    Format format;
    // As the array was made, with zeros for the axes that it lacks.
    hipExtent extent;

    explicit Array(unsigned shapes, Format format = some_format(), unsigned flags = 0);
    Array(const Array &) = delete;
    ~Array();

    // All its texels, as a copy counts them.
    hipExtent box() const { return {extent.width, std::max<size_t>(extent.height, 1), std::max<size_t>(extent.depth, 1)}; }
    size_t row_size() const { return extent.width * format.size(); }
    std::string contents() const;
};
