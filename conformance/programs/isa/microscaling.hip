// Floats of four, six and eight bits with scales, on gfx950 and gfx1250: conversions and matrix products.
// The formats are those of OCP's Microscaling specification.

#include "compare.h"

// In the order in which the instructions number them.
enum Format { fp8, bf8, fp6, bf6, fp4 };

__host__ __device__ constexpr int bits_of(Format format) { return format <= bf8 ? 8 : format == fp4 ? 4 : 6; }

// Of a finite element.
double value_of(Format format, u32 bits) {
    constexpr int mantissas[] = {3, 2, 3, 2, 1};
    int mantissa = mantissas[format], sign = 1 << (bits_of(format) - 1), bias = (sign >> mantissa) / 2 - 1;
    int exponent = (bits & (sign - 1)) >> mantissa, fraction = bits & ((1 << mantissa) - 1);
    double size = ldexp(fraction + (exponent ? 1 << mantissa : 0), std::max(exponent, 1) - bias - mantissa);
    return bits & sign ? -size : size;
}

// The nearest element, and of two the even one. Only the formats below a byte saturate.
u32 nearest(Format format, double value) {
    u32 sign = 1 << (bits_of(format) - 1), largest = format == fp8 ? 0x7e : format == bf8 ? 0x7b : sign - 1, best = 0;
    auto error = [&](u32 bits) { return fabs(value_of(format, bits) - fabs(value)); };
    for (u32 bits = 1; bits <= largest; bits++)
        if (error(bits) < error(best) || (error(bits) == error(best) && bits % 2 == 0)) best = bits;
    return best | (std::signbit(value) ? sign : 0);
}

// Up to 64 elements, packed from the lowest bit upwards.
struct Packed {
    u32 words[17] = {};

    __host__ __device__ void set(Format format, int n, u32 bits) {
        u64 placed = u64(bits) << n * bits_of(format) % 32;
        words[n * bits_of(format) / 32] |= placed;
        words[n * bits_of(format) / 32 + 1] |= placed >> 32;
    }

    u32 get(Format format, int n) const {
        int at = n * bits_of(format);
        return (words[at / 32] | u64(words[at / 32 + 1]) << 32) >> at % 32 & ((1 << bits_of(format)) - 1);
    }

    template <class T> __device__ operator T() const { return bit_cast<T>(*this); }
};

struct Floats {
    float numbers[32];

    template <class T, int count, int first = 0, int step = 1> __device__ Vector<T, count> as() const {
        Vector<T, count> vector;
        for (int n = 0; n < count; n++) vector[n] = T(numbers[first + step * n]);
        return vector;
    }
};

template <class V> __device__ Floats floats_of(V vector) {
    Floats floats{};
    for (u32 n = 0; n < sizeof vector / sizeof vector[0]; n++) floats.numbers[n] = vector[n];
    return floats;
}

// Never a NaN or an infinity, and small enough for the sums of products to be exact.
__host__ __device__ u32 element_at(Format format, u32 seed) {
    constexpr u32 kept[] = {0x8f, 0x87, 0x3f, 0x2f, 0xf}, set[] = {0x30, 0x38, 0, 0, 0};
    return (scramble(seed) & kept[format]) | set[format];
}

__host__ __device__ int power_at(u32 seed) { return int(scramble(~seed) % 3) - 1; }

constexpr u32 threads = 64;

// `widen` is given each thread's elements, and four exponents in a word. It converts `count` from `first` on, by the
// scale that `exponent_for` names.
template <class F, class S> void check_widening(Format format, int first, int count, F widen, S exponent_for) {
    DeviceArray<Floats> out(threads);
    for_each_thread(1, threads, [=, out = out.data()] __device__(u32 i) {
        Packed in;
        u32 exponents = 0;
        for (int n = 0; n < 32; n++) in.set(format, n, element_at(format, 32 * i + n));
        for (int n = 0; n < 4; n++) exponents |= (127 + power_at(4 * i + n)) << 8 * n;
        out[i] = widen(in, exponents);
    });
    std::vector<Floats> results = out.read();
    for (u32 i = 0; i < threads; i++)
        for (int n = 0; n < count; n++)
            CHECK_EQ(results[i].numbers[n],
                     float(ldexp(value_of(format, element_at(format, 32 * i + first + n)), power_at(exponent_for(i)))));
}

#define CONVERTS(...) Floats result{}; __VA_ARGS__; return result
// The sign and the mantissa of a scale do not count.
#define GFX950_WIDENS(format, first, count, name, ...) \
    check_widening(format, first, count, [] __device__(Packed in, u32 exponents) { \
        [[maybe_unused]] float scale = bit_cast<float>(exponents << 23 | 0x1234); \
        CONVERTS(ON_GFX950(result = floats_of(__builtin_amdgcn_cvt_scalef32_##name(in, scale, ##__VA_ARGS__)))); \
    }, [](u32 i) { return 4 * i; })

CASE(gfx950_widens) {
    NEEDS("gfx950");
    // Clang 21's builtins confuse bytes 1 and 2.
    check_widening(fp4, 2, 2, [] __device__(Packed in, u32 exponents) {
        Vector<float, 2> pair{};
        ON_GFX950(asm("v_cvt_scalef32_pk_f32_fp4 %0, %1, %2 op_sel:[1,0,0]" : "=v"(pair) : "v"(in.words[0]), "v"(exponents << 23)));
        return floats_of(pair);
    }, [](u32 i) { return 4 * i; });
    GFX950_WIDENS(fp4, 6, 2, pk_bf16_fp4, 3);
    GFX950_WIDENS(fp8, 2, 2, pk_f32_fp8, true);
    GFX950_WIDENS(bf8, 0, 2, pk_f16_bf8, false);
    GFX950_WIDENS(fp6, 0, 32, pk32_f32_fp6);
    GFX950_WIDENS(bf6, 0, 32, pk32_f16_bf6);
}

// The scales are in one half of the wave, and each half has a byte of them.
#define GFX1250_WIDENS(format, count, name, selection, half, lower_byte, upper_byte) \
    check_widening(format, 0, count, [] __device__(Packed in, u32 exponents) { \
        CONVERTS(ON_GFX1250(result = floats_of(__builtin_amdgcn_cvt_scale_##name(in, exponents, selection)))); \
    }, [](u32 i) { return 4 * ((i & ~16) | 16 * half) + (i & 16 ? upper_byte : lower_byte); })

CASE(gfx1250_widens) {
    NEEDS("gfx1250");
    GFX1250_WIDENS(fp4, 8, pk8_f32_fp4, 0, 0, 0, 1);
    GFX1250_WIDENS(fp6, 16, pk16_f16_fp6, 3, 1, 2, 3);
    GFX1250_WIDENS(fp8, 8, pk8_bf16_fp8, 3, 1, 1, 1);
    GFX1250_WIDENS(bf8, 8, pk8_f32_bf8, 8, 0, 0, 1);
}

// Eighths, so that many are ties and a half holds each.
__host__ __device__ float number_at(u32 seed) { return (int(scramble(seed) % 255) - 127) / 8.0f; }

// `narrow` converts `count` numbers, and puts them from `first` on. With noise, either neighbour will do.
template <class F> void check_narrowing(Format format, int first, int count, bool is_noisy, F narrow) {
    DeviceArray<Packed> out(threads);
    for_each_thread(1, threads, [=, out = out.data()] __device__(u32 i) {
        Floats in;
        for (int n = 0; n < 32; n++) in.numbers[n] = number_at(32 * i + n);
        out[i] = narrow(in, ldexpf(1.5f, power_at(i) + 1), scramble(i));
    });
    std::vector<Packed> results = out.read();
    int moved = 0;
    for (u32 i = 0; i < threads; i++)
        for (int n = 0; n < count; n++) {
            double exact = ldexp(number_at(32 * i + n), -power_at(i) - 1);
            u32 got = results[i].get(format, first + n), expected = nearest(format, exact);
            bool lies_across = (value_of(format, got) - exact) * (value_of(format, expected) - exact) < 0;
            moved += got != expected;
            if (!is_noisy || !lies_across || abs(int(got - expected)) != 1) CHECK_EQ(got, expected);
        }
    CHECK_EQ(moved > 0, is_noisy);
}

#define NARROWS(on, format, first, count, is_noisy, name, ...) \
    check_narrowing(format, first, count, is_noisy, [] __device__(Floats in, float scale, u32 noise) { \
        Packed result; \
        on(result = bit_cast<Packed>(__builtin_amdgcn_cvt_scalef32_##name(__VA_ARGS__))); \
        return result; \
    })

CASE(gfx950_narrows) {
    NEEDS("gfx950");
    NARROWS(ON_GFX950, fp4, 2, 2, false, pk_fp4_f32, 0, in.numbers[0], in.numbers[1], scale, 1);
    NARROWS(ON_GFX950, fp4, 4, 2, false, pk_fp4_f16, 0, in.as<f16, 2>(), scale, 2);
    NARROWS(ON_GFX950, fp4, 6, 2, true, sr_pk_fp4_f32, 0, in.as<float, 2>(), noise, scale, 3);
    NARROWS(ON_GFX950, fp8, 2, 2, false, pk_fp8_f32, {}, in.numbers[0], in.numbers[1], scale, true);
    NARROWS(ON_GFX950, bf8, 1, 1, true, sr_bf8_f32, 0, in.numbers[0], noise, scale, 1);
    NARROWS(ON_GFX950, fp6, 0, 32, false, 2xpk16_fp6_f32, in.as<float, 16, 0, 2>(), in.as<float, 16, 1, 2>(), scale);
    NARROWS(ON_GFX950, bf6, 0, 32, false, pk32_bf6_f16, in.as<f16, 32>(), scale);
}

CASE(gfx1250_narrows) {
    NEEDS("gfx1250");
    NARROWS(ON_GFX1250, fp4, 0, 8, false, pk8_fp4_f32, in.as<float, 8>(), scale);
    NARROWS(ON_GFX1250, fp8, 0, 8, true, sr_pk8_fp8_f16, in.as<f16, 8>(), noise, scale);
    NARROWS(ON_GFX1250, bf6, 0, 16, false, pk16_bf6_f32, in.as<float, 16>(), scale);
}

// Seeds for an element of A or B, and for the scale of its block.
__host__ __device__ u32 seed_of(int matrix, int line, int k) { return matrix << 16 | line << 8 | k; }

// The runs of `size` lanes are dealt K in turn, 16 bytes or 32 narrower elements at a time.
__device__ Packed factor(Format format, int matrix, int line, int run, int runs, int depth) {
    Packed packed;
    int share = bits_of(format) == 8 ? 16 : 32;
    for (int n = 0; n < depth / runs; n++)
        packed.set(format, n, element_at(format, seed_of(matrix, line, (n / share * runs + run) * share + n % share)));
    return packed;
}

__device__ u32 scale_byte(int matrix, int line, int block) { return 127 + power_at(seed_of(matrix, line, block)); }

struct Product {
    Format a, b;
    // A `block` of zero means no scales.
    int rows, columns, depth, block;
};

// C is the row's number. `multiply` leaves D in `d`, row by row.
template <class F> void check_product(Product product, F multiply) {
    auto [a, b, rows, columns, depth, block] = product;
    DeviceArray<float> d(rows * columns);
    for_each_thread(1, threads, [=, d = d.data()] __device__(u32 lane) {
        if (lane < u32(warpSize)) multiply(lane, d);
    });
    std::vector<float> results = d.read();
    for (int n = 0; n < rows * columns; n++) {
        double sum = n / columns, bound = 0;
        for (int k = 0; k < depth; k++) {
            u32 of_a = seed_of(0, n / columns, 0), of_b = seed_of(1, n % columns, 0);
            int power = block ? power_at(of_a + k / block) + power_at(of_b + k / block) : 0;
            double term = ldexp(value_of(a, element_at(a, of_a + k)) * value_of(b, element_at(b, of_b + k)), power);
            sum += term, bound += 0x1p-20 * fabs(term);
        }
        if (!(fabs(results[n] - sum) <= bound)) FAIL("formats %d and %d: element %d is %g, not %g", a, b, n, results[n], sum);
    }
}

#ifdef __gfx950__
// Each run has the scales of one block. Here they are in byte 1 for A, and in byte 2 for B.
template <int size, int depth, Format A, Format B, bool is_scaled> __device__ void mfma(int lane, float *d) {
    int line = lane % size, run = lane / size;
    auto row_of = [=](int n) { return n % 4 + 4 * (run + 64 / size * (n / 4)); };
    Packed a = factor(A, 0, line, run, 64 / size, depth), b = factor(B, 1, line, run, 64 / size, depth);
    u32 of_a = is_scaled ? scale_byte(0, line, run) << 8 : 0, of_b = is_scaled ? scale_byte(1, line, run) << 16 : 0;
    Vector<float, size * size / 64> sums;
    for (int n = 0; n < size * size / 64; n++) sums[n] = row_of(n);
    if constexpr (size == 16)
        sums = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, b, sums, A, B, is_scaled, of_a, 2 * is_scaled, of_b);
    else
        sums = __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(a, b, sums, A, B, is_scaled, of_a, 2 * is_scaled, of_b);
    for (int n = 0; n < size * size / 64; n++) d[row_of(n) * size + line] = sums[n];
}
#endif

#ifdef __gfx1250__
// A lane has all the scales of one line. Here B's are in the upper half of the wave, and as E4M3 with blocks of 16.
template <int rows, Format A, Format B, int block> __device__ void wmma(int lane, float *d) {
    int line = lane % 16, run = lane / 16;
    auto row_of = [=](int n) { return n / 8 * 16 + 8 * run + n % 8; };
    Packed a = factor(A, 0, line, run, 2, 128), b = factor(B, 1, line, run, 2, 128);
    Packed lower_rows = factor(A, 0, line + 16, run, 2, 128);
    for (int n = 0; rows == 32 && n < 8; n++) a.words[8 + n] = lower_rows.words[n];
    u64 of_a = 0, of_b = 0;
    for (int n = 0; n < 8; n++) {
        auto encoded = [](u64 byte) { return block == 16 ? (byte - 120) << 3 : byte; };
        of_a |= encoded(scale_byte(0, lane, n)) << 8 * n, of_b |= encoded(scale_byte(1, lane - 16, n)) << 8 * n;
    }
    Vector<float, rows / 2> sums;
    for (int n = 0; n < rows / 2; n++) sums[n] = row_of(n);
    if constexpr (rows == 32)
        sums = __builtin_amdgcn_wmma_scale_f32_32x16x128_f4(a, b, 0, sums, 0, 0, of_a, 1, 0, of_b, false, false);
    else if constexpr (block == 16)
        sums = __builtin_amdgcn_wmma_scale16_f32_16x16x128_f8f6f4(A, a, B, b, 0, sums, 0, 2, of_a, 1, 2, of_b, false, false);
    else if constexpr (block == 32)
        sums = __builtin_amdgcn_wmma_scale_f32_16x16x128_f8f6f4(A, a, B, b, 0, sums, 0, 0, of_a, 1, 0, of_b, false, false);
    else
        sums = __builtin_amdgcn_wmma_f32_16x16x128_f8f6f4(A, a, B, b, 0, sums);
    for (int n = 0; n < rows / 2; n++) d[row_of(n) * 16 + line] = sums[n];
}
#endif

#define MULTIPLIES(A, B, block) \
    check_product({A, B, 16, 16, 128, block}, [] __device__(int lane, float *d) { \
        ON_GFX950(mfma<16, 128, A, B, block != 0>(lane, d)) ON_GFX1250(wmma<16, A, B, block>(lane, d)); \
    })

CASE(products_take_any_two_formats) {
    NEEDS_GFX950_OR_GFX1250;
    MULTIPLIES(fp4, fp4, 32);
    MULTIPLIES(fp8, bf8, 32);
    MULTIPLIES(fp6, bf6, 32);
    MULTIPLIES(fp4, fp8, 32);
    MULTIPLIES(bf8, fp6, 32);
    MULTIPLIES(fp8, fp8, 0);
    MULTIPLIES(fp8, fp4, 0);
}

CASE(gfx950_has_a_square_of_32) {
    NEEDS("gfx950");
    check_product({fp8, fp4, 32, 32, 64, 32}, [] __device__(int lane, float *d) { ON_GFX950(mfma<32, 64, fp8, fp4, true>(lane, d)); });
    check_product({bf8, fp8, 32, 32, 64, 32}, [] __device__(int lane, float *d) { ON_GFX950(mfma<32, 64, bf8, fp8, true>(lane, d)); });
}

CASE(gfx1250_has_32_rows_and_blocks_of_16) {
    NEEDS("gfx1250");
    check_product({fp4, fp4, 32, 16, 128, 32}, [] __device__(int lane, float *d) { ON_GFX1250(wmma<32, fp4, fp4, 32>(lane, d)); });
    MULTIPLIES(fp4, fp4, 16);
}
