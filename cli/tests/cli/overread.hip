// A kernel that reads a page too far in a large buffer, as vectorised kernels of real libraries do.

#include <hip/hip_runtime.h>

__global__ void reads_past_a_large_buffer(const char *buffer, size_t size, char *out) { *out = buffer[size + 4096]; }

// With any argument, the buffer comes from a stream-ordered pool.
int main(int count, char **) {
    constexpr size_t SIZE = 3 << 20;
    char *buffer, *out;
    hipError_t allocated = count > 1 ? hipMallocAsync((void **)&buffer, SIZE, nullptr) : hipMalloc(&buffer, SIZE);
    if (allocated != hipSuccess || hipMalloc(&out, 1) != hipSuccess) return 2;
    reads_past_a_large_buffer<<<1, 1>>>(buffer, SIZE, out);
    return hipDeviceSynchronize() == hipSuccess ? 0 : 3;
}
