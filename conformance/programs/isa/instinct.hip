// What else gfx950 and gfx1250 add: loads that transpose or go straight to LDS, tensor copies, named
// barriers, more registers, and some arithmetic.

#include <array>
#include <utility>

#include "compare.h"

template <class T> using Lds = __attribute__((address_space(3))) T *;

__device__ u32 lds_address(void *pointer) { return u32(uintptr_t(Lds<void>(pointer))); }

// A matrix of `bits`-bit elements lies in LDS row by row. A lane loads a piece of `count` elements from row `row_of(lane)`,
// and is to get as many rows of one column: the lanes of each 16 take the columns in turn.
template <int bits, int count, class R, class L> void check_transposed(R row_of, L load) {
    constexpr int words = bits * count / 32, pitch = 16;
    DeviceArray<u32> out(64 * count);
    for_each_thread(1, 64, [=, out = out.data()] __device__(u32 i) {
        __shared__ alignas(16) u32 pieces[64 * 16 / count][pitch / 4];
        int wave = i / warpSize * warpSize, lane = i % warpSize;
        for (int piece = i; piece < 64 * 16 / count; piece += 64) {
            unsigned __int128 packed = 0;
            for (int n = 0; n < count; n++)
                packed |= (unsigned __int128)(scramble(piece * count + n) % (1 << bits)) << bits * n;
            memcpy(pieces[piece], &packed, sizeof packed);
        }
        __syncthreads();
        auto [row, part] = row_of(lane);
        auto loaded = bit_cast<unsigned __int128>(
            load(Vector<u32, words>{}, lds_address(pieces[(wave / 16 * count + row) * (16 / count) + part])));
        for (int n = 0; n < count; n++) out[i * count + n] = u32(loaded >> bits * n) % (1 << bits);
    });
    CHECK_EACH(out, scramble((i / count / 16 * count + i % count) * 16 + i / count % 16) % (1 << bits));
}

struct Place {
    int row, part;
};

#define TRANSPOSES(on, bits, count, instruction, ...) \
    check_transposed<bits, count>([] __device__(int lane) { return Place{__VA_ARGS__}; }, [] __device__(auto words, u32 address) { \
        on(asm volatile(instruction : "=v"(words) : "v"(address) : "memory")); \
        return words; \
    })

CASE(gfx950_transposes) {
    NEEDS("gfx950");
    TRANSPOSES(ON_GFX950, 16, 4, "ds_read_b64_tr_b16 %0, %1\n s_waitcnt lgkmcnt(0)", lane / 4, lane % 4);
    TRANSPOSES(ON_GFX950, 8, 8, "ds_read_b64_tr_b8 %0, %1\n s_waitcnt lgkmcnt(0)", lane / 2, lane % 2);
    TRANSPOSES(ON_GFX950, 6, 16, "ds_read_b96_tr_b6 %0, %1\n s_waitcnt lgkmcnt(0)", lane, 0);
    TRANSPOSES(ON_GFX950, 4, 16, "ds_read_b64_tr_b4 %0, %1\n s_waitcnt lgkmcnt(0)", lane, 0);
}

CASE(gfx1250_transposes) {
    NEEDS("gfx1250");
    TRANSPOSES(ON_GFX1250, 16, 8, "ds_load_tr16_b128 %0, %1\n s_wait_dscnt 0", lane / 16 * 8 + lane % 8, lane / 8 % 2);
    TRANSPOSES(ON_GFX1250, 8, 8, "ds_load_tr8_b64 %0, %1\n s_wait_dscnt 0", lane / 8 * 4 + lane % 4, lane / 4 % 2);
    TRANSPOSES(ON_GFX1250, 6, 16, "ds_load_tr6_b96 %0, %1\n s_wait_dscnt 0", lane / 4 % 2 * 16 + lane / 8 * 4 + lane % 4, 0);
    TRANSPOSES(ON_GFX1250, 4, 16, "ds_load_tr4_b64 %0, %1\n s_wait_dscnt 0", lane / 8 % 2 * 16 + lane / 16 * 8 + lane % 8, 0);
}

// The array ends beyond the 64 KiB that earlier GPUs have.
CASE(wide_loads_go_straight_to_lds) {
    NEEDS_GFX950_OR_GFX1250;
    DeviceArray<u32> in(scrambled(256)), out(256);
    for_each_thread(1, 64, [in = in.data(), out = out.data()] __device__(u32 i) {
#if defined __gfx950__ || defined __gfx1250__
        __shared__ alignas(16) u32 all[150 << 8];
        u32 *last = all + (149 << 8), *from = in + 4 * (63 - i);
        ON_GFX950(__builtin_amdgcn_global_load_lds(from, last, 16, 0, 0));
        ON_GFX1250(asm volatile("global_load_async_to_lds_b128 %0, %1, off offset:16\n s_wait_asynccnt 0"
                                :: "v"(lds_address(last + 4 * i) - 16), "v"(from - 4) : "memory"));
        __syncthreads();
        for (int n = 0; n < 4; n++) out[4 * i + n] = last[4 * i + n];
#endif
    });
    CHECK_EACH(out, scramble(4 * (63 - i / 4) + i % 4));
}

CASE(rows_of_lanes_are_swapped) {
    NEEDS_GFX950_OR_GFX1250;
    DeviceArray<u32> out(2 * 64);
    for_each_thread(1, 64, [out = out.data()] __device__(u32 i) {
#if defined __gfx950__ || defined __gfx1250__
        auto both = __builtin_amdgcn_permlane16_swap(i, 64 + i, false, false);
        out[i] = both[0], out[64 + i] = both[1];
#endif
    });
    CHECK_EACH(out, (i >= 64) == (i / 16 % 2 == 1) ? i : i ^ 64 ^ 16);
}

u32 by_table(u32 table, u32 a, u32 b, u32 c) {
    u32 result = 0;
    for (int n = 0; n < 32; n++) result |= (table >> ((a >> n & 1) * 4 + (b >> n & 1) * 2 + (c >> n & 1)) & 1) << n;
    return result;
}

template <u32... tables> __device__ void every_table(u32 *out, u32 a, u32 b, u32 c, std::integer_sequence<u32, tables...>) {
#if defined __gfx950__ || defined __gfx1250__
    ((out[tables] = __builtin_amdgcn_bitop3_b32(a, b, c, tables)), ...);
#endif
}

CASE(every_truth_table) {
    NEEDS_GFX950_OR_GFX1250;
    DeviceArray<u32> out(4 * 256);
    for_each_thread(1, 4, [out = out.data()] __device__(u32 i) {
        every_table(out + 256 * i, scramble(i + 1), scramble(i + 5), scramble(i + 9), std::make_integer_sequence<u32, 256>());
    });
    CHECK_EACH(out, by_table(i % 256, scramble(i / 256 + 1), scramble(i / 256 + 5), scramble(i / 256 + 9)));
}

// One instruction on one GPU, whose result is `Result`.
#define ON(on, Result, instruction) \
    [](auto a, auto b, auto c) { \
        Result result{}; \
        on(asm(instruction : "+v"(result) : "v"(a), "v"(b), "v"(c))); \
        return result; \
    }(a, b, c)
#define GIVES(on, T, Result, instruction, ...) \
    compare(__LINE__, instruction, operands<T>(), [] __device__(T a, T b, T c) -> Result { return ON(on, Result, instruction); }, \
            [](T a, T b, T c, Result result) -> bool { return __VA_ARGS__; })
#define ON_EITHER(...) ON_GFX950(__VA_ARGS__) ON_GFX1250(__VA_ARGS__)

float from_brain(u32 bits) { return bit_cast<float>(bits << 16); }

// Whether `bits` are the `bf16` nearest to `exact`.
bool is_nearest(u32 bits, double exact) {
    if (exact != exact || std::isinf(exact) || exact == 0) return same_value(from_brain(bits), float(exact));
    double place = ldexp(1, std::max(ilogb(exact), -126) - 7);
    return same_value(from_brain(bits), float(nearbyint(exact / place) * place));
}

i32 within(i64 x, i64 least, i64 most) { return std::max(least, std::min(most, x)); }

CASE(pairs_are_rounded_and_packed) {
    NEEDS_GFX950_OR_GFX1250;
    GIVES(ON_EITHER, float, u32, "v_cvt_pk_bf16_f32 %0, %1, %2", is_nearest(result, a) && is_nearest(result >> 16, b));
    GIVES(ON_EITHER, float, u32, "v_cvt_pk_f16_f32 %0, %1, %2",
          same_value(bit_cast<f16>(result), f16(a)) && same_value(bit_cast<f16>(result >> 16), f16(b)));
    GIVES(ON_EITHER, i32, u32, "v_ashr_pk_i8_i32 %0, %1, %2, %3",
          i8(result) == within(a >> (c & 31), -128, 127) && i8(result >> 8) == within(b >> (c & 31), -128, 127));
}

CASE(gfx1250_arithmetic) {
    NEEDS("gfx1250");
    GIVES(ON_GFX1250, u32, u32, "v_pk_mul_bf16 %0, %1, %2", is_nearest(result, double(from_brain(a)) * from_brain(b)));
    GIVES(ON_GFX1250, u32, u32, "v_pk_add_bf16 %0, %1, %2", is_nearest(result, double(from_brain(a)) + from_brain(b)));
    GIVES(ON_GFX1250, u32, float, "v_fma_mix_f32_bf16 %0, %1, 1.0, %2 op_sel:[0,1,1] op_sel_hi:[1,1,1]",
          same_value(result, from_brain(a) + from_brain(b >> 16)));
    GIVES(ON_GFX1250, i32, i32, "v_add_max_i32 %0, %1, %2, %3", result == std::max(within(i64(a) + b, INT32_MIN, INT32_MAX), c));
    GIVES(ON_GFX1250, u32, u32, "v_pk_add_min_u16 %0, %1, %2, %3", u16(result) == std::min(u16(a) + u16(b), int(u16(c))));
    GIVES(ON_GFX1250, float, float, "v_tanh_f32 %0, %1", a != a ? result != result : fabs(result - tanh(a)) <= 3e-7 * fabs(tanh(a)));
    GIVES(ON_GFX1250, u64, u64, "v_add_nc_u64 %0, 0x123456789abcdef, %1", result == a + 0x123456789abcdef);
}

// `look_up` is given the upper and the lower part of a table of 16 entries, and 16 indices.
template <int bits, class L> void check_look_up(L look_up) {
    using u128 = unsigned __int128;
    auto random = [] __host__ __device__(u32 seed) { return u64(scramble(2 * seed + 1)) << 32 | scramble(2 * seed + 2); };
    auto table = [=] __host__ __device__(u32 i) { return u128(random(i)) << 64 | random(64 + i); };
    DeviceArray<u32> out(16 * 64);
    for_each_thread(1, 64, [=, out = out.data()] __device__(u32 i) {
        u128 found = 0;
        auto words = look_up(table(i) >> (bits == 4 ? 32 : 64), table(i), bit_cast<Vector<u32, 2>>(random(128 + i)));
        memcpy(&found, &words, 2 * bits);
        for (int n = 0; n < 16; n++) out[16 * i + n] = u32(found >> bits * n) % (1 << bits);
    });
    CHECK_EACH(out, u32(table(i / 16) >> bits * (random(128 + i / 16) >> i % 16 * 4 & 15)) % (1 << bits));
}

#define LOOKS_UP(bits) \
    check_look_up<bits>([] __device__(u64 upper, u64 lower, auto indices) { \
        Vector<u32, bits / 2> words{}; \
        ON_GFX1250(words = __builtin_amdgcn_perm_pk16_b##bits##_u4(upper, lower, indices)); \
        return words; \
    })

CASE(gfx1250_looks_up_tables) {
    NEEDS("gfx1250");
    LOOKS_UP(4);
    LOOKS_UP(6);
    LOOKS_UP(8);
}

CASE(gfx1250_permutes_groups_of_lanes) {
    NEEDS("gfx1250");
    DeviceArray<u32> out(5 * 32);
    for_each_thread(1, 32, [out = out.data()] __device__(u32 i) {
#ifdef __gfx1250__
        out[i] = __builtin_amdgcn_permlane_bcast(i, 3, 8);
        out[32 + i] = __builtin_amdgcn_permlane_up(i, 3, 8);
        out[64 + i] = __builtin_amdgcn_permlane_down(i, 3, 8);
        out[96 + i] = __builtin_amdgcn_permlane_xor(i, 3, 8);
        out[128 + i] = __builtin_amdgcn_ds_bpermute(__builtin_amdgcn_permlane_idx_gen(5 * i, 8), i);
#endif
    });
    auto place = [](u32 kind, u32 own) {
        return std::array{3u, own < 3 ? own : own - 3, own > 4 ? own : own + 3, own ^ 3, 5 * own % 8}[kind];
    };
    CHECK_EACH(out, i % 32 / 8 * 8 + place(i / 32, i % 8));
}

// The low bits count down the arrivals that are due. Going below zero changes the phase above them, and starts again.
CASE(gfx1250_has_barriers_in_lds) {
    NEEDS("gfx1250");
    DeviceArray<u64> out(7);
    for_each_thread(1, 1, [out = out.data()] __device__(u32) {
#ifdef __gfx1250__
        __shared__ long barrier;
        barrier = 2l << 32 | 2;
        for (int n = 0; n < 7; n++) out[n] = __builtin_amdgcn_ds_atomic_barrier_arrive_rtn_b64(Lds<long>(&barrier), 1);
#endif
    });
    CHECK_EACH(out, 2ull << 32 | u32(-(i / 3) << 29) | (2 - i % 3));
}

constexpr u32 held_at_once = 900;

// The compiler then switches between four banks of 256, for each operand apart.
__global__ __launch_bounds__(32) void hold_many(u32 *out) {
#ifdef __gfx1250__
    u32 held[held_at_once], hash = 0;
#pragma unroll
    for (u32 n = 0; n < held_at_once; n++) held[n] = static_cast<volatile u32 *>(out)[n + threadIdx.x];
    __syncthreads();
#pragma unroll
    for (u32 n = 0; n < held_at_once; n++) hash = hash * (held[n] | 1) + held[n * 7 % held_at_once];
    out[threadIdx.x] = hash;
#endif
}

CASE(gfx1250_has_1024_registers) {
    NEEDS("gfx1250");
    DeviceArray<u32> out(scrambled(held_at_once + 32));
    hold_many<<<1, 32>>>(out.data());
    FINISH_LAUNCH();
    auto hash_of = [](u32 i) {
        u32 hash = 0;
        for (u32 n = 0; n < held_at_once; n++) hash = hash * (scramble(n + i) | 1) + scramble(n * 7 % held_at_once + i);
        return hash;
    };
    CHECK_EACH(out, i < 32 ? hash_of(i) : scramble(i));
}

CASE(gfx1250_offsets_are_signed_and_scaled) {
    NEEDS("gfx1250");
    DeviceArray<u32> in(scrambled(64)), out(64);
    for_each_thread(1, 64, [end = in.data() + 63, out = out.data()] __device__(u32 i) {
        ON_GFX1250(asm("global_load_b32 %0, %1, %2 scale_offset\n s_wait_loadcnt 0" : "=v"(out[i]) : "v"(-i), "s"(end)));
    });
    CHECK_EACH(out, scramble(63 - i));
}

// A tile of 8 rows of 24 words hangs over the corner of a tensor, of which 5 rows of 20 are left. Each 8 words are
// followed by one of padding. It is then stored again, without the padding, from another place.
CASE(gfx1250_copies_tensors) {
    NEEDS("gfx1250");
    DeviceArray<u32> in(scrambled(5 * 30)), loaded(8 * 27), stored(5 * 30);
    for_each_thread(1, 32, [in = in.data(), loaded = loaded.data(), stored = stored.data()] __device__(u32 i) {
#ifdef __gfx1250__
        __shared__ u32 tile[8 * 27];
        auto first = [&](u32 *global) { return Vector<u32, 4>{1, lds_address(tile), u32(u64(global)), u32(u64(global) >> 32) | 2u << 30}; };
        Vector<u32, 8> second = {2 << 16 | 1 << 20 | 2 << 22, 20 << 16, 5 << 16, 24 << 16, 8, 30};
        for (u32 n = i; n < 8 * 27; n += 32) tile[n] = 7;
        asm volatile("s_wait_dscnt 0\n tensor_load_to_lds %0, %1\n s_wait_tensorcnt 0" :: "s"(first(in)), "s"(second) : "memory");
        for (u32 n = i; n < 8 * 27; n += 32) loaded[n] = tile[n], tile[n] = n;
        second[0] = 2 << 16;
        asm volatile("s_wait_dscnt 0\n tensor_store_from_lds %0, %1\n s_wait_tensorcnt 0" :: "s"(first(stored)), "s"(second) : "memory");
#endif
    });
    auto column = [](u32 i) { return i % 27 - i % 27 / 9; };
    CHECK_EACH(loaded, i % 9 == 8 ? 7 : i / 27 < 5 && column(i) < 20 ? scramble(i / 27 * 30 + column(i)) : 0);
    CHECK_EACH(stored, i % 30 < 20 ? i / 30 * 24 + i % 30 : 0);
}

// Waves 0 and 3 exchange words several times at a barrier of their own, which the others never come to.
CASE(gfx1250_has_named_barriers) {
    NEEDS("gfx1250");
    DeviceArray<u32> out(3 * 128);
    for_each_thread(3, 128, [out = out.data()] __device__(u32 i) {
#ifdef __gfx1250__
        __shared__ __amdgpu_named_workgroup_barrier_t barrier;
        __shared__ volatile u32 words[128];
        u32 own = threadIdx.x, word = i;
        if (own < 32) __builtin_amdgcn_s_barrier_init(&barrier, 2);
        __syncthreads();
        auto meet = [&] {
            __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
            __builtin_amdgcn_s_barrier_signal_var(&barrier, 2);
            __builtin_amdgcn_s_barrier_wait(1);
            __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
        };
        if (own < 32 || own >= 96) {
            __builtin_amdgcn_s_barrier_join(&barrier);
            for (int round = 0; round < 3; round++) {
                words[own] = word;
                meet();
                word = words[own ^ 96] + 1000;
                meet();
            }
        }
        __syncthreads();
        out[i] = word;
#endif
    });
    CHECK_EACH(out, i % 128 < 32 || i % 128 >= 96 ? (i ^ 96) + 3000 : i);
}
