// What the generated programs of `wavehost-conformance random` are made of.
//
// Every operation here is defined for all operands, and has one right result. What IEEE 754 leaves
// open, a NaN's bits and the sign of the lesser of two zeros, is never allowed to show.
#pragma once

#include "compare.h"

using i128 = __int128;
using u128 = unsigned __int128;
using f32 = float;
using f64 = double;
template <class T> using Pair = T __attribute__((ext_vector_type(2)));

#define BOTH __host__ __device__
#define INLINE __host__ __device__ __forceinline__

constexpr int inputs_per_type = 4;

struct Inputs {
    u64 integers[inputs_per_type];
    f64 f64s[inputs_per_type];
    f32 f32s[inputs_per_type];
    f16 f16s[inputs_per_type];
};

template <class T> constexpr int width = 8 * sizeof(T);
template <class T> constexpr bool has_sign = T(-1) < T(0);

template <class T> INLINE u64 bits(T x) {
    if constexpr (is_real<T>) return x != x ? 1 : bit_cast<u64>(x);
    else if constexpr (width<T> == 128) return u64(x) ^ u64(x >> 64) * 3;
    else return u64(x);
}

template <class T> INLINE void mix(u64 &hash, T x) { hash = (hash << 7 | hash >> 57) + bits(x); }

template <class T> INLINE T from_bits(u64 bits) {
    T x = bit_cast<T>(bits);
    return x != x ? T(0) : x;
}

// Keeps the compiler from fusing a result with its use. LLVM 21 loses the masks of a 24-bit product
// in a 64-bit sum, and the sign of a zero in a product that is narrowed to a half.
template <class T> INLINE T sealed(T x) {
#ifdef __HIP_DEVICE_COMPILE__
    if constexpr (width<T> >= 32) asm("" : "+v"(x));
#endif
    return x;
}

// It also takes 0 - x for -x, which differs when x is zero.
template <class T> INLINE T minuend(T x) { return x == 0 ? T(1) : x; }

template <class T> INLINE T divisor(T b) { return b == 0 || (has_sign<T> && b == T(-1)) ? T(7) : b; }
template <class T> INLINE T smaller(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T larger(T a, T b) { return a > b ? a : b; }
template <class T> INLINE int shift(T count) { return int(count) & (width<T> - 1); }
template <class T> INLINE T distance(T a, T b) { return a > b ? T(a - b) : T(b - a); }

template <class T> INLINE T add_saturating(T a, T b) {
    T sum;
    T most = has_sign<T> ? T(~(u128(1) << (width<T> - 1))) : T(-1);
    return __builtin_add_overflow(a, b, &sum) ? (b < 0 ? T(~most) : most) : sum;
}

INLINE u32 leading_zeros(u64 x) { return x ? __builtin_clzll(x) : 64; }
INLINE u32 trailing_zeros(u32 x) { return x ? __builtin_ctz(x) : 32; }

template <class To, class From> INLINE To to_integer(From x) {
    constexpr f64 limit = f64(u64(1) << (width<To> < 64 ? width<To> - 1 : 63));
    return f64(x) < limit && f64(x) > (has_sign<To> ? -limit : -1.0) ? To(x) : To(3);
}

// Halves go through float, which rounds these twice to no ill effect.
#define REAL_FUNCTION(name, parameters, ...) \
    template <class T> INLINE T real_##name parameters { \
        if constexpr (width<T> == 64) return __builtin_##name(__VA_ARGS__); \
        else return T(__builtin_##name##f(__VA_ARGS__)); \
    }

REAL_FUNCTION(sqrt, (T a), a)
REAL_FUNCTION(fabs, (T a), a)
REAL_FUNCTION(floor, (T a), a)
REAL_FUNCTION(ceil, (T a), a)
REAL_FUNCTION(trunc, (T a), a)
REAL_FUNCTION(rint, (T a), a)
REAL_FUNCTION(round, (T a), a)
REAL_FUNCTION(fmin, (T a, T b), a, b)
REAL_FUNCTION(fmax, (T a, T b), a, b)
REAL_FUNCTION(copysign, (T a, T b), a, b != b ? T(1) : b)
REAL_FUNCTION(ldexp, (T a, int exponent), a, exponent)

INLINE f64 real_fma(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
INLINE f32 real_fma(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
INLINE f16 real_fma(f16 a, f16 b, f16 c) {
#ifdef __HIP_DEVICE_COMPILE__
    return __builtin_fmaf16(a, b, c);
#else
    return f16(__builtin_fma(a, b, c));
#endif
}

template <class T> INLINE T difference_of(Pair<T> pair) { return T(pair.x - pair.y); }

// Edge cases, arbitrary bits and modest numbers, in equal shares.
template <class T> T any_value(Random &random) {
    static const std::vector<T> edges = edge_values<T>();
    switch (random.next() % 3) {
    case 0: return edges[random.next() % edges.size()];
    case 1: return from_bits<T>(random.next());
    default: return is_real<T> ? T(f32(random.between(-20, 20))) : T(random.next() >> random.next() % 64);
    }
}

using Program = u64(const Inputs &own, const Inputs &shared);

// A block's threads share one set of inputs, which lets the compiler use the scalar unit.
template <Program program>
__global__ __launch_bounds__(128) void run_program(const Inputs *__restrict__ inputs, u64 *__restrict__ hashes) {
    hashes[global_index()] = program(inputs[global_index()], inputs[blockIdx.x]);
}

static void check_program(Program program, void (*kernel)(const Inputs *, u64 *), u64 seed) {
    constexpr u32 blocks = 8, threads = 80;
    Random random{seed};
    std::vector<Inputs> inputs(blocks * threads);
    for (Inputs &set : inputs)
        for (int i = 0; i < inputs_per_type; i++) {
            set.integers[i] = any_value<u64>(random);
            set.f64s[i] = any_value<f64>(random);
            set.f32s[i] = any_value<f32>(random);
            set.f16s[i] = any_value<f16>(random);
        }
    DeviceArray<Inputs> on_gpu(inputs);
    DeviceArray<u64> hashes(inputs.size());
    RUN_KERNEL(kernel<<<blocks, threads>>>(on_gpu, hashes));
    CHECK_EACH(hashes, program(inputs[i], inputs[i / threads]));
}

#define PROGRAM_CASE(seed) \
    CASE(seed_##seed) { check_program(program_##seed, run_program<program_##seed>, seed); }
