// One translation unit of a library: `NAME(n)` has n work-items each add STEP, and gives the sum.

#include <hip/hip_runtime.h>

static __device__ int sum;
static __global__ void add() { atomicAdd(&sum, STEP); }

// A failure gives its code, negated.
extern "C" int NAME(int count) {
  int result = 0;
  add<<<1, count>>>();
  hipError_t error = hipGetLastError();
  if (!error) error = hipMemcpyFromSymbol(&result, HIP_SYMBOL(sum), sizeof result);
  return error ? -error : result;
}
