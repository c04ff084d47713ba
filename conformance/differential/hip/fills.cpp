// Fills of one, two and three dimensions.

#include "support.h"

namespace {

// Where a fill of `size` bytes goes. Now and then that is nowhere, or there is too little room, if
// AMD's runtime would notice: it leaves a strided fill's padding out of the reckoning. It aborts
// on unaligned values, too, except in pinned memory.
struct Target {
    Buffer &buffer;
    char *start;

    Target(size_t size, size_t alignment, unsigned kinds, bool is_checked)
        : buffer(some_buffer(usually<unsigned>(kinds & ~pageable, {pageable}), is_checked && one_in(16) ? 1 : size)),
          start(or_null(buffer.somewhere(size, (buffer.kind & (pinned | registered)) ? usually<size_t>(alignment, {1}) : alignment))) {
        buffer.scramble();
    }

    void judge(const Call &call) const { call.effect("data", buffer.changes()); }
};

// AMD's runtime faults on a strided fill of another device's memory.
constexpr unsigned strided_memory = any_memory & ~on_other_device;

size_t some_count() { return usually<size_t>(1 + draw_below(one_of({8, 300, 5000})), {0}); }

struct Rows {
    size_t width = usually<size_t>(1 + draw_below(70), {0}), height = usually<size_t>(1 + draw_below(6), {0, 1, 1});
    size_t pitch = usually<size_t>(width + one_of({0, 1, 16, 200}), {0, 1});

    size_t span() const { return height ? pitch * (height - 1) + width : 0; }
};

} // namespace

#define LINEAR_FILL(function, weight, Element, ...) \
    OPERATION(function, weight) { \
        size_t count = some_count(); \
        Target target(count * sizeof(Element), sizeof(Element), any_memory, true); \
        target.judge(TRY(function, target.start, Element(draw()), count __VA_OPT__(, ) __VA_ARGS__)); \
    }

EVERY_FORM(LINEAR_FILL, hipMemset, 2, uint8_t)
ALSO_ASYNC(LINEAR_FILL, hipMemsetD8, 2, uint8_t)
ALSO_ASYNC(LINEAR_FILL, hipMemsetD16, 2, uint16_t)
ALSO_ASYNC(LINEAR_FILL, hipMemsetD32, 2, int)

// AMD's runtime takes the width of wider elements for bytes, and is right only about rows with no
// gaps between them.
#define PLANAR_FILL(function, weight, Element, Value, ...) \
    OPERATION(function, weight) { \
        Rows rows; \
        if (sizeof(Element) > 1) rows.pitch = rows.width *= sizeof(Element); \
        Target target(rows.span(), sizeof(Element), strided_memory, rows.pitch == rows.width); \
        if (rows.pitch * rows.height > target.buffer.size) note("last row unpadded"); \
        target.judge(TRY(function, target.start, rows.pitch, Value(draw()), rows.width, rows.height __VA_OPT__(, ) __VA_ARGS__)); \
    }

EVERY_FORM(PLANAR_FILL, hipMemset2D, 2, uint8_t, int)
#if HIP_VERSION_MAJOR >= 7
ALSO_ASYNC(PLANAR_FILL, hipMemsetD2D8, 1, uint8_t, uint8_t)
ALSO_ASYNC(PLANAR_FILL, hipMemsetD2D16, 1, uint16_t, uint16_t)
ALSO_ASYNC(PLANAR_FILL, hipMemsetD2D32, 1, uint32_t, uint32_t)
#endif

#define SOLID_FILL(function, weight, ...) \
    OPERATION(function, weight) { \
        Rows rows; \
        size_t depth = usually<size_t>(1 + draw_below(3), {0}); \
        size_t slice_rows = rows.height + draw_below(3); \
        Target target(rows.pitch * slice_rows * depth + rows.span(), 1, strided_memory, rows.pitch == rows.width); \
        if (rows.pitch == rows.width || depth == 1) slice_rows = usually<size_t>(slice_rows, {0, 1}); \
        if (rows.pitch == rows.width && depth > 1 && slice_rows > rows.height) note("only the slices are padded"); \
        hipPitchedPtr to = {target.start, rows.pitch, rows.pitch < rows.width ? rows.width : usually<size_t>(rows.width, {0, rows.pitch}), slice_rows}; \
        target.judge(TRY(function, to, int(draw()), hipExtent{rows.width, rows.height, depth} __VA_OPT__(, ) __VA_ARGS__)); \
    }

EVERY_FORM(SOLID_FILL, hipMemset3D, 2)
