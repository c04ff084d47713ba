// Work whose amounts are known: one kernel with more of each class of instruction than another, a
// graph, and a copy behind a callback.

#include <hip/hip_runtime.h>

#include <cassert>

constexpr int COUNT = 1000, BLOCK = 256;

template <int More> __global__ void count(int *out) {
    __shared__ volatile int shared[BLOCK];
    int index = blockIdx.x * BLOCK + threadIdx.x;
    shared[threadIdx.x] = index;
    // Only one lane in four takes part.
    asm volatile("s_mov_b32 s20, exec_lo\ns_mov_b32 exec_lo, 0x11111111\n"
                 ".rept %0\nv_mov_b32 v20, 0\nv_mov_b32 v20, 0\ns_mov_b32 s21, 0\n.endr\n"
                 "s_mov_b32 exec_lo, s20" ::"n"(More) : "s20", "s21", "v20");
    if (index < COUNT) out[index] = index;
}

int main() {
    int *out, host[COUNT];
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t executable;
    assert(hipMalloc(&out, sizeof host) == hipSuccess && hipStreamCreate(&stream) == hipSuccess);
    count<0><<<4, BLOCK>>>(out);
    assert(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal) == hipSuccess);
    count<10><<<4, BLOCK, 0, stream>>>(out);
    assert(hipStreamEndCapture(stream, &graph) == hipSuccess);
    assert(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0) == hipSuccess);
    assert(hipGraphLaunch(executable, stream) == hipSuccess);
    assert(hipLaunchHostFunc(stream, [](void *) {}, nullptr) == hipSuccess);
    assert(hipMemsetAsync(out, 0, 12, stream) == hipSuccess);
    assert(hipMemcpy(host, out, sizeof host, hipMemcpyDeviceToHost) == hipSuccess);
    assert(hipFree(host) == hipErrorInvalidValue);
    return host[COUNT - 1] != COUNT - 1;
}
