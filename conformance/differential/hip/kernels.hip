// The kernels of support.h.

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
