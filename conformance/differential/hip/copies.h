// What the operations on copies share.
#pragma once

#include "support.h"

// A buffer for `size` bytes. Now and then it is too small, if a runtime can know that.
inline Buffer &with_room(unsigned kinds, size_t size) {
    unsigned known = kinds & ~pageable;
    return known && one_in(20) ? some_buffer(known) : some_buffer(kinds, size);
}

// AMD's runtime faults when it launches a captured copy with another device's memory.
inline bool are_near(const Buffer &to, const Buffer &from) { return !((to.kind | from.kind) & on_other_device); }

// Mostly the direction that is true, or the default.
inline hipMemcpyKind some_kind(const Buffer &to, const Buffer &from) {
    hipMemcpyKind truth = true_kind(to.kind, from.kind);
    hipMemcpyKind kind = usually(one_in(3) ? hipMemcpyDefault : truth,
                                 {hipMemcpyHostToHost, hipMemcpyHostToDevice, hipMemcpyDeviceToHost,
                                  hipMemcpyDeviceToDevice, hipMemcpyDeviceToDeviceNoCU, hipMemcpyKind(5)});
    if (kind != truth && kind != hipMemcpyDefault) note("misdirected");
    return kind;
}
