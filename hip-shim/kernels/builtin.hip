// The kernels that libamdhip64 launches on its own behalf. scripts/build-kernels compiles them
// into builtin.bundle. The library mirrors the two structures.

#define KERNEL extern "C" __attribute__((global))
#define INLINE static inline __attribute__((device, always_inline))
#define GLOBAL __attribute__((address_space(1)))

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long;
using u128 = u32 __attribute__((vector_size(16)));

// A box of elements, and the grid that strides over it.
struct Sweep {
    u64 extent[3];
    u32 block[3];
    u32 grid[3];  // in work-items
    u64 element_size;
};

struct Box {
    u64 address, row_pitch, slice_pitch;
};

template <class T> INLINE GLOBAL T *row(Box box, u64 y, u64 z) {
    return (GLOBAL T *)(box.address + y * box.row_pitch + z * box.slice_pitch);
}

template <class T, class Source> INLINE void store_all(Sweep sweep, Box to, Source source) {
    // A workgroup is one line of work-items, which cover rows of block[0], a power of two. AMD's
    // emulator gives gfx11 the wrong ids in any other shape.
    const u32 item = __builtin_amdgcn_workitem_id_x();
    const u32 x0 = __builtin_amdgcn_workgroup_id_x() * sweep.block[0] + (item & (sweep.block[0] - 1));
    const u32 y0 = __builtin_amdgcn_workgroup_id_y() * sweep.block[1] + (item >> __builtin_ctz(sweep.block[0]));
    for (u64 z = __builtin_amdgcn_workgroup_id_z(); z < sweep.extent[2]; z += sweep.grid[2])
        for (u64 y = y0; y < sweep.extent[1]; y += sweep.grid[1])
            for (u64 x = x0; x < sweep.extent[0]; x += sweep.grid[0])
                row<T>(to, y, z)[x] = source(T(), x, y, z);
}

// Stores `source(T(), x, y, z)` in each element, where T has the element's size.
template <class Source> INLINE void store(Sweep sweep, Box to, Source source) {
    switch (sweep.element_size) {
    case 1: return store_all<u8>(sweep, to, source);
    case 2: return store_all<u16>(sweep, to, source);
    case 4: return store_all<u32>(sweep, to, source);
    case 8: return store_all<u64>(sweep, to, source);
    case 16: return store_all<u128>(sweep, to, source);
    }
}

KERNEL void wavehost_copy(Sweep sweep, Box to, Box from) {
    store(sweep, to, [=](auto element, u64 x, u64 y, u64 z) { return row<decltype(element)>(from, y, z)[x]; });
}

// `pattern` is the value repeated to fill eight bytes.
KERNEL void wavehost_fill(Sweep sweep, Box to, u64 pattern) {
    store(sweep, to, [=](auto element, u64, u64, u64) {
        const u32 low = pattern, high = pattern >> 32;
        if constexpr (sizeof element == 16)
            return u128{low, high, low, high};
        else
            return decltype(element)(pattern);
    });
}

// Arms the hardware barrier on which a cooperative grid synchronises, where the GPU uses one.
KERNEL void wavehost_arm_grid_barrier(u32 workgroups) {
#if defined(__GFX9__) && !defined(__gfx942__) && !defined(__gfx950__) || defined(__GFX10__)
    __builtin_amdgcn_ds_gws_init(workgroups - 1, 0);
#endif
}
