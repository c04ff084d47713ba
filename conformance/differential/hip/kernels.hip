// The kernels and variables that are linked into the driver.

#include <hip/hip_runtime.h>

static __global__ void wait_for_gate(int *gate) {
    while (!__hip_atomic_load(gate, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(64);
}

static __global__ void mix(unsigned *words, unsigned count, unsigned addend) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) words[index] = words[index] * 3 + addend;
}

extern const void *const wait_for_gate_kernel = (const void *)wait_for_gate;
extern const void *const mix_kernel = (const void *)mix;

// Writes the shape of its launch.
static __global__ void __launch_bounds__(512) survey(unsigned *words) {
    __shared__ unsigned fixed[100];
    fixed[threadIdx.x % 100] = 7;
    __syncthreads();
    bool is_last = blockIdx.x + 1 == gridDim.x && blockIdx.y + 1 == gridDim.y && blockIdx.z + 1 == gridDim.z;
    if (!is_last || threadIdx.x || threadIdx.y || threadIdx.z) return;
    words[0] = gridDim.x << 16 | gridDim.y << 8 | gridDim.z;
    words[1] = blockDim.x << 16 | blockDim.y << 8 | blockDim.z;
    words[2] = fixed[0];
}

__device__ char variable[256];

extern const void *const survey_kernel = (const void *)survey;
extern const void *const device_variable = &variable;
