// A kernel that finishes three of its four workgroups, and the last when a line comes on stdin.

#include <hip/hip_runtime.h>

#include <cstdio>

template <int Free> __global__ void held(int *is_released) {
  while (blockIdx.x >= Free && !__hip_atomic_load(is_released, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))
    __builtin_amdgcn_s_sleep(64);
}

int main() {
  int *is_released;
  if (hipHostMalloc(&is_released, sizeof(int), hipHostMallocCoherent) != hipSuccess) return 1;
  *is_released = 0;
  fputs("begun", stderr);
  held<3><<<4, 1>>>(is_released);
  // A launch may be deferred until somebody asks.
  if (hipStreamQuery(nullptr) != hipErrorNotReady) return 1;
  getchar();
  __atomic_store_n(is_released, 1, __ATOMIC_RELEASE);
  if (hipDeviceSynchronize() != hipSuccess) return 1;
  fputs(" and ended\n", stderr);
}
