// The module that the operations load.

#include <hip/hip_runtime.h>

extern "C" {

__device__ unsigned addend = 5;

// Writes the shape of its launch.
__global__ void __launch_bounds__(512) survey(unsigned *words) {
    bool is_last = blockIdx.x + 1 == gridDim.x && blockIdx.y + 1 == gridDim.y && blockIdx.z + 1 == gridDim.z;
    if (!is_last || threadIdx.x || threadIdx.y || threadIdx.z) return;
    words[0] = gridDim.x << 16 | gridDim.y << 8 | gridDim.z;
    words[1] = blockDim.x << 16 | blockDim.y << 8 | blockDim.z;
    words[2] = addend;
}

__global__ void idle() {}
}
