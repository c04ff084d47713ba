// Memory reached through a descriptor: range checks, records, formats and images' atomics.

#include "compare.h"

using Words = u32 __attribute__((ext_vector_type(4)));

__device__ Words load_raw(Words descriptor, u32 offset, u32 scalar_offset, u32 cache) asm(
    "llvm.amdgcn.raw.buffer.load.v4i32");
__device__ void store_raw(u32 data, Words descriptor, u32 offset, u32 scalar_offset, u32 cache) asm(
    "llvm.amdgcn.raw.buffer.store.i32");
__device__ u32 add_raw(u32 data, Words descriptor, u32 offset, u32 scalar_offset, u32 cache) asm(
    "llvm.amdgcn.raw.buffer.atomic.add.i32");
__device__ u32 load_record(Words descriptor, u32 index, u32 offset, u32 scalar_offset, u32 cache) asm(
    "llvm.amdgcn.struct.buffer.load.i32");
typedef float Texel __attribute__((ext_vector_type(4)));
__device__ Texel load_texel(Words descriptor, u32 index, u32 offset, u32 scalar_offset, u32 cache) asm(
    "llvm.amdgcn.struct.buffer.load.format.v4f32");

// Its format is four normalised bytes, in reverse order. A stride of zero makes it raw.
__device__ Words describe(const void *base, u32 stride, u32 records) {
    [[maybe_unused]] constexpr u32 reversed = 04567;
#if defined __gfx1250__
    // It has no formats, and counts bytes even where there is a stride.
    records *= stride ? stride : 1;
    return {u32(u64(base)), u32(u64(base) >> 32) | records << 25, records >> 7, stride << 12};
#else
#if defined __GFX9__
    u32 last = reversed | 10 << 15;
#elif defined __GFX10__
    u32 last = reversed | 56 << 12 | 1 << 24 | (stride ? 1 : 3) << 28;
#else
    u32 last = reversed | 42 << 12 | (stride ? 1 : 3) << 28;
#endif
    return {u32(u64(base)), u32(u64(base) >> 32) | stride << 16, records, last};
#endif
}

CASE(each_word_beyond_the_end_reads_zero) {
    DeviceArray<u32> in(scrambled(128)), out(4 * 64);
    for_each_thread(1, 64, [in = in.data(), out = out.data()] __device__(u32 i) {
        Words words = load_raw(describe(in, 0, 4 * 50), i == 7 ? 1u << 31 : 4 * i, 0, 0);
        for (int n = 0; n < 4; n++) out[4 * i + n] = words[n];
    });
    CHECK_EACH(out, i / 4 != 7 && i / 4 + i % 4 < 50 ? scramble(i / 4 + i % 4) : 0);
}

CASE(stores_and_atomics_beyond_the_end_are_dropped) {
    DeviceArray<u32> stored(64), added(scrambled(64));
    for_each_thread(1, 64, [stored = stored.data(), added = added.data()] __device__(u32 i) {
        store_raw(add_raw(i, describe(added, 0, 4 * 40), 4 * i, 0, 0), describe(stored, 0, 4 * 20), 4 * i, 0, 0);
    });
    CHECK_EACH(stored, i < 20 ? scramble(i) : 0);
    CHECK_EACH(added, scramble(i) + (i < 40 ? i : 0));
}

CASE(records_are_counted_by_index) {
    DeviceArray<u32> in(scrambled(256)), out(64);
    for_each_thread(1, 64, [in = in.data(), out = out.data()] __device__(u32 i) {
        out[i] = load_record(describe(in, 12, 33), i, 4 * (i % 2), 4, 0);
    });
    CHECK_EACH(out, i < 33 ? scramble(3 * i + i % 2 + 1) : 0);
}

CASE(formats_convert_and_reorder) {
    if (name_has("gfx1250")) SKIP("this GPU's buffers have no formats");
    DeviceArray<u32> in(scrambled(64)), out(64);
    for_each_thread(1, 64, [in = in.data(), out = out.data()] __device__(u32 i) {
#ifndef __gfx1250__
        auto texel = load_texel(describe(in, 4, 64), i, 0, 0, 0);
        for (int n = 0; n < 4; n++) out[i] |= u32(rintf(255 * texel[n])) << 8 * n;
#endif
    });
    CHECK_EACH(out, __builtin_bswap32(scramble(i)));
}

using ImageDescriptor = u32 __attribute__((ext_vector_type(8)));

__device__ u32 add_to_texel(u32 data, u32 x, ImageDescriptor, u32 status, u32 cache) asm(
    "llvm.amdgcn.image.atomic.add.1d.i32.i32");
__device__ i32 raise_texel(i32 data, u32 x, ImageDescriptor, u32 status, u32 cache) asm(
    "llvm.amdgcn.image.atomic.smax.1d.i32.i32");
__device__ u32 replace_texel(u32 data, u32 expected, u32 x, ImageDescriptor, u32 status, u32 cache) asm(
    "llvm.amdgcn.image.atomic.cmpswap.1d.i32.i32");

// A row of 32-bit unsigned texels, which must start at a multiple of 256 bytes.
__device__ ImageDescriptor describe_row(const void *base, u32 width) {
    u32 low = u64(base) >> 8, high = u64(base) >> 40, last = width - 1, row_of_red = 8u << 28 | 4;
#if defined __GFX9__
    return {low, high | 4 << 20 | 4 << 26, last, row_of_red, last << 13};
#elif defined __GFX12__
    return {low, high | 20 << 17 | last << 30, last >> 2, row_of_red};
#else
    return {low, high | 20 << 20 | last << 30, last >> 2, row_of_red};
#endif
}

IMAGE_CASE(image_atomics_update_the_texels_inside) {
    DeviceArray<u32> texels(scrambled(64)), before(64);
    for_each_thread(1, 64, [texels = texels.data(), before = before.data()] __device__(u32 i) {
#if !__HIP_NO_IMAGE_SUPPORT && !defined __gfx1250__
        ImageDescriptor image = describe_row(texels, 50);
        before[i] = add_to_texel(i, i, image, 0, 0);
        replace_texel(77, i % 3 ? 0 : scramble(i) + i, i, image, 0, 0);
        raise_texel(5, i, image, 0, 0);
#endif
    });
    CHECK_EACH(before, i < 50 ? scramble(i) : 0);
    CHECK_EACH(texels, i >= 50 ? scramble(i) : i % 3 ? std::max(i32(scramble(i) + i), 5) : 77);
}
