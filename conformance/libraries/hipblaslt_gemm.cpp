// hipBLASLt's best kernels for each product, up to three, against the host. `run` builds and runs it.

#include <hipblaslt/hipblaslt.h>

#include <algorithm>

#include "numbers.h"

#define LT_OK(call) CHECK_EQ(call, HIPBLAS_STATUS_SUCCESS)

static hipblasLtMatrixLayout_t layout(hipDataType type, int rows, int columns, bool flipped) {
    if (flipped) std::swap(rows, columns);
    hipblasLtMatrixLayout_t made;
    LT_OK(hipblasLtMatrixLayoutCreate(&made, type, rows, columns, rows));
    return made;
}

template <class T> void set(hipblasLtMatmulDesc_t product, hipblasLtMatmulDescAttributes_t attribute, T value) {
    LT_OK(hipblasLtMatmulDescSetAttribute(product, attribute, &value, sizeof value));
}

template <class T> void check_gemm(hipblasLtHandle_t handle, hipDataType type, const Gemm &gemm, bool has_epilogue) {
    std::vector<int> bias = small_numbers(gemm.m);
    void *a = upload<T>(gemm.a), *b = upload<T>(gemm.b), *c = upload<T>(gemm.c), *d = upload<T>(gemm.c);
    void *gpu_bias = upload<T>(bias), *workspace;
    auto of_a = layout(type, gemm.m, gemm.k, gemm.flip_a), of_b = layout(type, gemm.k, gemm.n, gemm.flip_b);
    auto of_c = layout(type, gemm.m, gemm.n, false);

    hipblasLtMatmulDesc_t product;
    LT_OK(hipblasLtMatmulDescCreate(&product, HIPBLAS_COMPUTE_32F, HIP_R_32F));
    set(product, HIPBLASLT_MATMUL_DESC_TRANSA, gemm.flip_a ? HIPBLAS_OP_T : HIPBLAS_OP_N);
    set(product, HIPBLASLT_MATMUL_DESC_TRANSB, gemm.flip_b ? HIPBLAS_OP_T : HIPBLAS_OP_N);
    if (has_epilogue) {
        set(product, HIPBLASLT_MATMUL_DESC_EPILOGUE, HIPBLASLT_EPILOGUE_RELU_BIAS);
        set(product, HIPBLASLT_MATMUL_DESC_BIAS_POINTER, gpu_bias);
    }

    size_t room = 32 << 20;
    CHECK_EQ(hipMalloc(&workspace, room), hipSuccess);
    hipblasLtMatmulPreference_t wishes;
    LT_OK(hipblasLtMatmulPreferenceCreate(&wishes));
    LT_OK(hipblasLtMatmulPreferenceSetAttribute(wishes, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, sizeof room));
    hipblasLtMatmulHeuristicResult_t kernels[3];
    int found = 0;
    LT_OK(hipblasLtMatmulAlgoGetHeuristic(handle, product, of_a, of_b, of_c, of_c, wishes, 3, kernels, &found));
    CHECK(found > 0);

    for (int i = 0; i < found; i++) {
        float alpha = 2, beta = -1;
        CHECK_EQ(hipMemset(d, 0xff, gemm.c.size() * sizeof(T)), hipSuccess);
        LT_OK(hipblasLtMatmul(handle, product, &alpha, a, of_a, b, of_b, &beta, c, of_c, d, of_c, &kernels[i].algo,
                              workspace, room, nullptr));
        gemm.check<T>(d, [&](int element, int row) { return has_epilogue ? std::max(element + bias[row], 0) : element; });
    }
    for (void *memory : {a, b, c, d, gpu_bias, workspace}) CHECK_EQ(hipFree(memory), hipSuccess);
}

template <class T> void check_sizes(hipDataType type) {
    static hipblasLtHandle_t handle;
    if (!handle) LT_OK(hipblasLtCreate(&handle));
    for (int flips = 0; flips < 4; flips++) {
        check_gemm<T>(handle, type, {128, 128, 64, bool(flips & 1), bool(flips & 2)}, false);
        check_gemm<T>(handle, type, {131, 77, 203, bool(flips & 1), bool(flips & 2)}, true);
    }
}

CASE(floats) { check_sizes<float>(HIP_R_32F); }
CASE(halves) { check_sizes<_Float16>(HIP_R_16F); }
CASE(brain_floats) { check_sizes<Bf16>(HIP_R_16BF); }
