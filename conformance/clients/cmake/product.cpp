#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

// The elements are small integers, so sums are exact in any order.
TEST(RocBlas, MultipliesAsTheHostDoes) {
  const int n = 96;
  float *a, *b, *c;
  for (float **matrix : {&a, &b, &c}) ASSERT_EQ(hipMallocManaged(matrix, n * n * sizeof(float)), hipSuccess);
  for (int i = 0; i < n * n; i++) a[i] = i % 7 - 3, b[i] = i % 11 - 5;

  rocblas_handle handle;
  const float one = 1, zero = 0;
  const auto as_is = rocblas_operation_none;
  ASSERT_EQ(rocblas_create_handle(&handle), rocblas_status_success);
  ASSERT_EQ(rocblas_sgemm(handle, as_is, as_is, n, n, n, &one, a, n, b, n, &zero, c, n), rocblas_status_success);
  ASSERT_EQ(hipDeviceSynchronize(), hipSuccess);
  ASSERT_EQ(rocblas_destroy_handle(handle), rocblas_status_success);

  for (int row = 0; row < n; row++) {
    for (int column = 0; column < n; column++) {
      float sum = 0;
      for (int k = 0; k < n; k++) sum += a[row + k * n] * b[k + column * n];
      ASSERT_EQ(c[row + column * n], sum) << "at " << row << ", " << column;
    }
  }
}
