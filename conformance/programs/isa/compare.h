// Evaluates one expression on the GPU and on the host, over edge cases and seeded random operands.
//
// The GPU does it twice: with different operands in each lane, and with operands that a whole wave
// shares, for which the compiler picks scalar instructions.
#pragma once

#include <limits>

#include "../hip_harness.h"

using i8 = int8_t;
using u8 = uint8_t;
using i16 = int16_t;
using u16 = uint16_t;
using i32 = int32_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;
using f16 = _Float16;

// An expression in `a`, `b` and `c`, of type T, must have the same bits on both. Any NaN matches any NaN.
#define SAME(T, ...) AGREES(T, (__VA_ARGS__), __VA_ARGS__)
// The same, for an operation that the host spells differently.
#define AGREES(T, on_gpu, ...) \
    compare(__LINE__, #T ": " #on_gpu, operands<T>(), [](T a, T b, T c) { return on_gpu; }, \
            [](T a, T b, T c, auto result) { return same_value(result, decltype(result)(__VA_ARGS__)); })

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

inline bool name_has(const char *part) { return contains(device_properties().gcnArchName, part); }

#define NEEDS(gpu) \
    if (!name_has(gpu)) SKIP("only " gpu " has these instructions")
#define NEEDS_GFX950_OR_GFX1250 \
    if (!name_has("gfx950") && !name_has("gfx1250")) SKIP("only gfx950 and gfx1250 have these instructions")

// Code that only one GPU can compile.
#ifdef __gfx950__
#define ON_GFX950(...) __VA_ARGS__
#else
#define ON_GFX950(...)
#endif
#ifdef __gfx1250__
#define ON_GFX1250(...) __VA_ARGS__
#else
#define ON_GFX1250(...)
#endif

template <class T> struct Operands {
    T a, b, c;
};

template <class T> constexpr bool is_real = std::is_floating_point<T>::value || std::is_same<T, f16>::value;

template <class To, class From> __host__ __device__ To bit_cast(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T> bool same_value(T x, T y) {
    if constexpr (is_real<T>)
        if (x != x && y != y) return true;
    return memcmp(&x, &y, sizeof x) == 0;
}

// SplitMix64.
struct Random {
    u64 state = 1;

    u64 next() {
        u64 z = state += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return z ^ z >> 31;
    }

    double between(double low, double high) { return low + (high - low) * double(next() >> 11) * 0x1p-53; }
};

template <class T> std::vector<T> edge_values() {
    constexpr u64 top = u64(1) << (8 * sizeof(T) - 1);
    std::vector<T> values;
    if constexpr (is_real<T>) {
        constexpr u64 least_normal = u64(1) << (sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52);
        constexpr u64 infinity = top - least_normal;
        for (u64 bits : {u64(0), u64(1), least_normal - 1, least_normal, infinity - 1, infinity})
            values.insert(values.end(), {bit_cast<T>(bits), bit_cast<T>(bits | top)});
        values.push_back(bit_cast<T>(infinity | least_normal >> 1));
        for (float value : {1.0f, -1.0f, 0.5f, -0.5f, 1.5f, 2.5f, -3.0f, 0.1f, 255.0f}) values.push_back(T(value));
    } else {
        for (u64 bits : {0, 1, 2, 3, 7, 8, 15, 16, 24, 31, 32, 63, 0xff, 0xffff, 0x800000, -1, -2})
            values.push_back(T(bits));
        for (u64 bits : {top, top - 1, top + 1, u64(0xffffffff), u64(1) << 32}) values.push_back(T(bits));
    }
    return values;
}

// Every pair of edge values, then random ones: any bits at all, or of like and modest size.
template <class T> __attribute__((noinline)) std::vector<Operands<T>> operands() {
    constexpr size_t count = 1000;
    Random random;
    std::vector<Operands<T>> all;
    std::vector<T> edges = edge_values<T>();
    for (T a : edges)
        for (T b : edges) all.push_back({a, b, edges[random.next() % edges.size()]});
    auto any = [&] {
        u64 bits = random.next();
        if constexpr (is_real<T>) {
            constexpr u64 quiet = u64(1) << (sizeof(T) == 2 ? 9 : sizeof(T) == 4 ? 22 : 51);
            T value = all.size() % 2 ? bit_cast<T>(bits) : T(float(random.between(-100, 100)));
            return value != value ? bit_cast<T>(bits | quiet) : value;
        } else {
            return T(all.size() % 2 ? bits : bits >> random.next() % 64);
        }
    };
    while (all.size() < count) all.push_back({any(), any(), any()});
    return all;
}

template <class T, class R, class F>
__global__ void evaluate(const Operands<T> *__restrict__ in, R *__restrict__ by_lane, R *__restrict__ by_wave,
                         u32 count, F f) {
    u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) by_lane[index] = f(in[index].a, in[index].b, in[index].c);
    for (u32 i = blockIdx.x; i < count; i += gridDim.x) by_wave[i] = f(in[i].a, in[i].b, in[i].c);
}

// All of a comparison but its two expressions, so that it is compiled once for each pair of types.
template <class T, class R>
__attribute__((noinline)) void compare_kernel(int line, const char *what, const std::vector<Operands<T>> &all,
                                              const void *kernel, void *on_gpu, bool (*accepts)(T, T, T, R)) {
    DeviceArray<Operands<T>> in(all);
    DeviceArray<R> by_lane(all.size()), by_wave(all.size());
    void *arrays[] = {in.data(), by_lane.data(), by_wave.data()};
    u32 count = all.size();
    void *arguments[] = {&arrays[0], &arrays[1], &arrays[2], &count, on_gpu};
    HIP_OK(hipLaunchKernel(kernel, (count + 31) / 32, 32, arguments, 0, nullptr));
    FINISH_LAUNCH();
    for (const DeviceArray<R> *array : {&by_lane, &by_wave}) {
        std::vector<R> results = array->read();
        for (size_t i = 0; i < all.size(); i++) {
            auto [a, b, c] = all[i];
            if (!accepts(a, b, c, results[i]))
                harness_fail(__BASE_FILE__, line, "%s gave %#lx %s for a=%#lx b=%#lx c=%#lx", what,
                             bit_cast<u64>(results[i]), array == &by_lane ? "in a lane" : "across a wave",
                             bit_cast<u64>(a), bit_cast<u64>(b), bit_cast<u64>(c));
        }
    }
}

template <class T, class OnGpu, class Accepts>
void compare(int line, const char *what, const std::vector<Operands<T>> &all, OnGpu on_gpu, Accepts accepts) {
    using Result = decltype(on_gpu(T(), T(), T()));
    using R = std::conditional_t<std::is_same<Result, bool>::value, u8, Result>;
    static_assert(std::is_empty<Accepts>::value, "the first call's is kept");
    static const Accepts kept = accepts;
    compare_kernel<T, R>(line, what, all, (const void *)evaluate<T, R, OnGpu>, &on_gpu,
                         [](T a, T b, T c, R result) -> bool { return kept(a, b, c, result); });
}

// Element i of `array` must equal the expression, which may use `i`.
#define CHECK_EACH(array, ...) \
    do { \
        auto values_ = (array).read(); \
        for (u32 i = 0; i < values_.size(); i++) { \
            typename decltype(values_)::value_type expected_ = (__VA_ARGS__); \
            if (!same_value(values_[i], expected_)) \
                FAIL("%s[%u] is %#lx, but %s is %#lx", #array, i, bit_cast<u64>(values_[i]), #__VA_ARGS__, \
                     bit_cast<u64>(expected_)); \
        } \
    } while (0)

__host__ __device__ inline u32 scramble(u32 x) {
    x = (x ^ x >> 16) * 0x45d9f3b + 1;
    return x ^ x >> 15;
}

__device__ inline u32 global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class F> __global__ void call_with_index(F f) { f(global_index()); }

// Runs `f(global index)` on the GPU, and waits.
template <class F> void for_each_thread(u32 blocks, u32 threads, F f) {
    RUN_KERNEL(call_with_index<<<blocks, threads>>>(f));
}

inline std::vector<u32> scrambled(u32 count) {
    std::vector<u32> words;
    for (u32 i = 0; i < count; i++) words.push_back(scramble(i));
    return words;
}
