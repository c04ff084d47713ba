// rocBLAS's GEMM against the host's, in each of its types. `run` builds and runs it.

#include "numbers.h"

// Declared here, so that the library alone is enough to build this.
enum Operation { as_is = 111, transposed = 112 };
enum Datatype { f16_r = 150, f32_r = 151, f64_r = 152, i8_r = 160, i32_r = 162, bf16_r = 168 };
extern "C" int rocblas_create_handle(void **handle);
extern "C" int rocblas_gemm_ex(void *handle, Operation, Operation, int m, int n, int k, const void *alpha,
                               const void *a, Datatype, int lda, const void *b, Datatype, int ldb, const void *beta,
                               const void *c, Datatype, int ldc, void *d, Datatype, int ldd, Datatype compute,
                               int algorithm, int32_t solution, uint32_t flags);
extern "C" int rocblas_sgemm(void *handle, Operation, Operation, int m, int n, int k, const float *alpha, const void *a,
                             int lda, const void *b, int ldb, const float *beta, void *c, int ldc);

template <class T> constexpr Datatype datatype = f32_r;
template <> constexpr Datatype datatype<_Float16> = f16_r;
template <> constexpr Datatype datatype<Bf16> = bf16_r;
template <> constexpr Datatype datatype<double> = f64_r;
template <> constexpr Datatype datatype<int8_t> = i8_r;
template <> constexpr Datatype datatype<int32_t> = i32_r;

template <class In, class Out, class Sum> void check_gemm(void *handle, int m, int n, int k, bool flip_a, bool flip_b) {
    Gemm gemm{m, n, k, flip_a, flip_b};
    void *gpu_a = upload<In>(gemm.a), *gpu_b = upload<In>(gemm.b), *gpu_c = upload<Out>(gemm.c);
    Sum alpha = 2, beta = -1;
    Operation op_a = flip_a ? transposed : as_is, op_b = flip_b ? transposed : as_is;
    int lda = flip_a ? k : m, ldb = flip_b ? n : k;
    if constexpr (datatype<In> == f32_r)
        CHECK_EQ(rocblas_sgemm(handle, op_a, op_b, m, n, k, &alpha, gpu_a, lda, gpu_b, ldb, &beta, gpu_c, m), 0);
    else
        CHECK_EQ(rocblas_gemm_ex(handle, op_a, op_b, m, n, k, &alpha, gpu_a, datatype<In>, lda, gpu_b, datatype<In>,
                                 ldb, &beta, gpu_c, datatype<Out>, m, gpu_c, datatype<Out>, m, datatype<Sum>, 0, 0, 0),
                 0);
    gemm.check<Out>(gpu_c, [](int element, int) { return element; });
    for (void *memory : {gpu_a, gpu_b, gpu_c}) CHECK_EQ(hipFree(memory), hipSuccess);
}

template <class In, class Out, class Sum> void check_sizes() {
    static void *handle;
    if (!handle) CHECK_EQ(rocblas_create_handle(&handle), 0);
    const int sizes[][3] = {{256, 256, 128}, {131, 77, 45}, {5, 300, 17}};
    for (auto &[m, n, k] : sizes)
        for (int flips = 0; flips < 4; flips++) check_gemm<In, Out, Sum>(handle, m, n, k, flips & 1, flips & 2);
}

CASE(floats) { check_sizes<float, float, float>(); }
CASE(doubles) { check_sizes<double, double, double>(); }
CASE(halves) { check_sizes<_Float16, _Float16, _Float16>(); }
CASE(halves_summed_as_floats) { check_sizes<_Float16, _Float16, float>(); }
CASE(halves_to_floats) { check_sizes<_Float16, float, float>(); }
CASE(brain_floats) { check_sizes<Bf16, Bf16, float>(); }
CASE(bytes) { check_sizes<int8_t, int32_t, int32_t>(); }
