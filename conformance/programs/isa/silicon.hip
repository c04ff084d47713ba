// Rules that real cards were seen to follow where AMD's manuals are silent or wrong. Those of the
// transcendentals were recorded on a Radeon RX 6800 by the pantheonsim project. The others come from
// tinygrad's instruction tests, which run on RDNA 3.
#include <cmath>

#include "compare.h"

namespace {

constexpr u32 SIGN = 1u << 31, INFINITE = 0x7f800000, QUIET = 1 << 22, INVALID = 0xffc00000, ONE = 0x3f800000;

// Zeros, denormals, infinities and NaNs, and numbers whose results are those.
std::vector<Operands<u32>> extremes() {
    std::vector<Operands<u32>> all;
    for (u32 size : {0u, 1u, 0x7fffffu, ONE, 0x7f7fffffu, INFINITE, INFINITE + 2, INFINITE + 0x200001, INFINITE + QUIET + 1})
        for (u32 sign : {0u, SIGN}) all.push_back({sign | size});
    return all;
}

struct Number {
    u32 bits, sign = bits & SIGN, size = bits & ~SIGN;
    bool is_tiny = size < 1 << 23, is_huge = size > 0x7f000000, is_infinite = size == INFINITE;
};

// Where a rule gives this, the result is an ordinary number, which other cases check.
constexpr u32 ANY = 1;

}  // namespace

#define GIVES(instruction, ...) \
    compare(__LINE__, instruction, extremes(), \
            [] __device__(u32 a, u32, u32) { \
                asm(instruction " %0, %0\n s_nop 1" : "+v"(a)); \
                return a; \
            }, \
            [](u32 a, u32, u32, u32 result) { \
                const Number x{a}; \
                u32 expected = x.size > INFINITE ? a | QUIET : (__VA_ARGS__); \
                return expected == ANY || result == expected; \
            })

CASE(transcendentals_at_the_extremes) {
    GIVES("v_rcp_f32", x.is_tiny ? x.sign | INFINITE : x.is_huge ? x.sign : a);
    GIVES("v_rsq_f32", x.is_tiny ? x.sign | INFINITE : x.sign ? INVALID : x.is_infinite ? 0 : ANY);
    GIVES("v_sqrt_f32", x.is_tiny ? x.sign : x.sign ? INVALID : x.is_infinite ? INFINITE : ANY);
    GIVES("v_exp_f32", x.is_tiny ? ONE : !x.is_huge ? ANY : x.sign ? 0 : INFINITE);
    GIVES("v_log_f32", x.is_tiny ? SIGN | INFINITE : x.sign ? INVALID : x.is_infinite ? INFINITE : a == ONE ? 0 : ANY);
    GIVES("v_sin_f32", x.is_infinite ? INVALID : !x.size ? a : x.is_tiny ? ANY : 0);
    GIVES("v_cos_f32", x.is_infinite ? INVALID : ONE);
}

// The numerator is `a` and the denominator `b`. `c` says whether the flag is to be set.
template <class T> std::vector<Operands<T>> quotients() {
    const T most = std::numeric_limits<T>::max();
    return {{1, 4, 0}, {1, 0, 1}, {0, 1, 1}, {most, 1, 1}, {1, most, 1}};
}

CASE(a_division_is_scaled_by_its_exponents) {
    auto singles = quotients<float>();
    singles.push_back({0x1p-126f, 1, 1});
    compare(__LINE__, "v_div_scale_f32", singles,
            [] __device__(float a, float b, float) {
                bool flag;
                __builtin_amdgcn_div_scalef(a, b, true, &flag);
                return flag;
            },
            [](float, float, float c, u8 flag) { return flag == c; });
    compare(__LINE__, "v_div_scale_f64", quotients<double>(),
            [] __device__(double a, double b, double) {
                bool flag;
                __builtin_amdgcn_div_scale(a, b, true, &flag);
                return flag;
            },
            [](double, double, double c, u8 flag) { return flag == c; });
}

CASE(output_modifiers_are_ignored_in_ieee_mode) {
    if (device_properties().major >= 12) SKIP("the GPU has no such mode");
    compare(__LINE__, "v_add_f32 mul:2", std::vector<Operands<float>>{{3, 1}},
            [] __device__(float a, float b, float) {
                asm("v_add_f32_e64 %0, %0, %1 mul:2" : "+v"(a) : "v"(b));
                return a;
            },
            [](float a, float b, float, float sum) { return sum == a + b; });
}
