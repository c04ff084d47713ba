// Rounding and denormal modes, and the modifiers of sources and results. The instructions are
// written out, because compilers assume the usual mode and choose modifiers as they please.
// flags: -ffp-contract=off -fwrapv

#include <fenv.h>

#include "compare.h"

#define MODE "hwreg(1, 0, 8)"

// One instruction, with `mode` in the low byte of the MODE register.
#define IN_MODE(mode, Result, instruction) \
    ({ \
        Result result_; \
        asm("s_setreg_imm32_b32 " MODE ", %4\n s_nop 2\n" instruction "\n s_setreg_imm32_b32 " MODE ", 0xf0\n s_nop 2" \
            : "=&v"(result_) \
            : "v"(a), "v"(b), "v"(c), "n"(mode)); \
        result_; \
    })

// The operands and the result pass through memory, which pins the operation between the changes.
template <class T, class F> auto rounding(int direction, T a, T b, T c, F operation) {
    volatile T x = a, y = b, z = c;
    fesetround(direction);
    volatile auto result = operation(x, y, z);
    fesetround(FE_TONEAREST);
    return result;
}

#define ROUNDS_ONE_WAY(mode, direction, T, Result, instruction, ...) \
    compare(__LINE__, #direction " " instruction, operands<T>(), \
            [] __device__(T a, T b, T c) -> Result { return IN_MODE(mode, Result, instruction); }, \
            [](T a, T b, T c, Result result) { \
                return same_value(result, rounding(direction, a, b, c, [](T a, T b, T c) { return Result(__VA_ARGS__); })); \
            })
#define ROUNDS(...) \
    ROUNDS_ONE_WAY(0xf5, FE_UPWARD, __VA_ARGS__); \
    ROUNDS_ONE_WAY(0xfa, FE_DOWNWARD, __VA_ARGS__); \
    ROUNDS_ONE_WAY(0xff, FE_TOWARDZERO, __VA_ARGS__)

CASE(directed_rounding) {
    ROUNDS(float, float, "v_sub_f32 %0, %1, %2", a - b);
    ROUNDS(float, float, "v_mul_f32 %0, %1, %2", a * b);
    ROUNDS(double, double, "v_fma_f64 %0, %1, %2, %3", fma(a, b, c));
    ROUNDS(double, float, "v_cvt_f32_f64 %0, %1", a);
    ROUNDS(i32, float, "v_cvt_f32_i32 %0, %1", a);
}

#define GIVES(mode, T, Result, instruction, ...) \
    compare(__LINE__, instruction, operands<T>(), \
            [] __device__(T a, T b, T c) -> Result { return IN_MODE(mode, Result, instruction); }, \
            [](T a, T b, T c, Result result) { return same_value(result, Result(__VA_ARGS__)); })

template <class T> T flushed(T x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(T(0), x) : x; }

CASE(flushed_denormals) {
    GIVES(0xc0, float, float, "v_add_f32 %0, %1, %2", flushed(flushed(a) + flushed(b)));
    GIVES(0xd0, float, float, "v_add_f32 %0, %1, %2", flushed(a + b));
    GIVES(0xe0, float, float, "v_add_f32 %0, %1, %2", flushed(a) + flushed(b));
    GIVES(0x30, double, double, "v_add_f64 %0, %1, %2", flushed(flushed(a) + flushed(b)));
}

template <class T> T saturated(i64 x) {
    return T(std::max<i64>(std::numeric_limits<T>::min(), std::min<i64>(std::numeric_limits<T>::max(), x)));
}

CASE(negation_and_clamping) {
    GIVES(0xf0, float, float, "v_fma_f32 %0, -%1, |%2|, -|%3|", fmaf(-a, fabsf(b), -fabsf(c)));
    GIVES(0xf0, float, float, "v_mul_f32 %0, |%1|, |%2| clamp", fabsf(a * b) > 0 ? fminf(fabsf(a * b), 1) : 0);
    GIVES(0xf0, i32, i32, "v_mad_i32_i24 %0, %1, %2, %3 clamp", saturated<i32>(i64(a << 8 >> 8) * (b << 8 >> 8) + c));
    GIVES(0xf0, u32, u32, "v_pk_sub_i16 %0, %1, %2 op_sel:[1,0] op_sel_hi:[0,0] clamp",
          u16(saturated<i16>(i16(a >> 16) - i16(b))) | u32(saturated<i16>(i16(a) - i16(b))) << 16);
}

#if defined __GFX11__ || defined __GFX12__
#define SDWA(text) ""
#else
#define SDWA(text) text
#endif

CASE(sub_dword_addressing) {
    if (name_has("gfx11") || name_has("gfx12")) SKIP("this GPU has no SDWA");
    GIVES(0xf0, u32, u32,
          SDWA("v_xor_b32_sdwa %0, sext(%1), %2 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_2 src1_sel:WORD_1"),
          i8(a >> 16) ^ (b >> 16));
    GIVES(0xf0, u32, u32,
          SDWA("v_or_b32_sdwa %0, %1, %2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_3 src1_sel:DWORD"),
          u32(i8(a >> 24 | b)) << 8);
    GIVES(0xf0, u32, u32,
          SDWA("v_mov_b32 %0, %3\n v_mov_b32_sdwa %0, %1 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_0"),
          (a & 0xff) << 16 | (c & 0xffff));
}

#ifdef __GFX12__
#define WAIT_FOR_LOADS "s_wait_loadcnt 0"
#else
#define WAIT_FOR_LOADS "s_waitcnt vmcnt(0)"
#endif

// rocBLAS's assembly kernels count on this.
CASE(loading_half_a_register_clears_the_rest_if_it_has_ecc) {
    DeviceArray<u32> word(std::vector<u32>{0x11112222});
    for_each_thread(1, 1, [word = word.data()] __device__(u32) {
        u32 held = 0x33334444;
        asm("global_load_short_d16_hi %0, %1, off\n" WAIT_FOR_LOADS : "+v"(held) : "v"(word) : "memory");
        *word = held;
    });
    CHECK_EACH(word, name_has("sramecc+") || name_has("gfx1250") ? 0x22220000 : 0x22224444);
}

// AITER's kernels guard their last rows in this way.
CASE(vector_instructions_can_be_skipped) {
    if (!name_has("gfx9")) SKIP("this GPU has no s_setvskip");
    DeviceArray<u32> out(4 * 64);
    for_each_thread(4, 64, [out = out.data()] __device__(u32 i) {
#ifdef __GFX9__
        u32 sum = 1, scalar = 0;
        asm volatile("s_setvskip 5, %3\n s_nop 2\n v_add_u32 %0, 2, %0\n s_add_u32 %1, %1, 8\n"
                     "global_store_dword %2, %0, off\n s_setvskip 0, 0\n s_nop 2\n s_waitcnt vmcnt(0)"
                     : "+v"(sum), "+s"(scalar)
                     : "v"(out + i), "s"(blockIdx.x)
                     : "memory", "scc");
        out[i] = 100 * out[i] + sum + scalar;
#endif
    });
    CHECK_EACH(out, i / 64 % 2 ? 311 : 9);
}

// The steps of a division. The branch parts them, so that no engine can take them as a whole.
#define DIVIDE_STEPWISE(T, f) \
    __device__ T divide_stepwise(T a, T b) { \
        bool is_scaled; \
        T d = __builtin_amdgcn_div_scale##f(a, b, false, &is_scaled); \
        T n = __builtin_amdgcn_div_scale##f(a, b, true, &is_scaled); \
        T r = __builtin_amdgcn_rcp##f(d); \
        asm volatile("s_branch 0" : "+v"(r)); \
        r = fma##f(fma##f(-d, r, T(1)), r, r); \
        T q = fma##f(fma##f(-d, n * r, n), r, n * r); \
        return __builtin_amdgcn_div_fixup##f(__builtin_amdgcn_div_fmas##f(fma##f(-d, q, n), r, q, is_scaled), b, a); \
    }

DIVIDE_STEPWISE(float, f)
DIVIDE_STEPWISE(double, )

// To the usual operands this adds quotients among the denormals, at or beside a tie.
template <class T> void check_division() {
    constexpr T least = std::numeric_limits<T>::denorm_min();
    std::vector<Operands<T>> all = operands<T>();
    Random random;
    while (all.size() < 4096) {
        T divisor = T(random.between(1, 2)) * T(u64(1) << random.next() % 60);
        long double tie = (random.next() >> (65 - std::numeric_limits<T>::digits + random.next() % 22)) + 0.5L;
        all.push_back({T(tie * least * divisor), divisor, 0});
    }
    compare(__LINE__, "a / b", all, [] __device__(T a, T b, T) -> T { return divide_stepwise(a, b); },
            [](T a, T b, T, T result) { return same_value(result, a / b); });
}

CASE(division_steps) {
    check_division<float>();
    check_division<double>();
}
