// A kernel that reads a page too far in a large buffer, as vectorised kernels of real libraries do.

#include <hip/hip_runtime.h>

__global__ void reads_past_a_large_buffer(const char *buffer, size_t size, char *out) { *out = buffer[size + 4096]; }

int main() {
    constexpr size_t SIZE = 3 << 20;
    char *buffer, *out;
    if (hipMalloc(&buffer, SIZE) != hipSuccess || hipMalloc(&out, 1) != hipSuccess) return 2;
    reads_past_a_large_buffer<<<1, 1>>>(buffer, SIZE, out);
    return hipDeviceSynchronize() == hipSuccess ? 0 : 3;
}
