// A wrong call gives HIP's error, and the process goes on working.
// code: scale.co kernels/scale.hip
// code: foreign.bundle kernels/scale.hip --offload-arch=gfx803

#include "module.h"

__global__ void count(int *counter) { atomicAdd(counter, 1); }

static void check_still_usable() {
    DeviceArray<int> counter(1);
    RUN_KERNEL(count<<<2, 50>>>(counter));
    CHECK_EQ(counter.read()[0], 100);
}

// HIP's releases disagree on the code.
#define HIP_REFUSES(call) (CHECK((call) != hipSuccess), (void)hipGetLastError())

CASE(null_pointers_and_handles) {
    int value = 0;
    float time;
    hipFunction_t function;
    HIP_FAILS(hipMalloc((void **)nullptr, 4), hipErrorInvalidValue);
    HIP_FAILS(hipMemcpy(nullptr, &value, 4, hipMemcpyHostToDevice), hipErrorInvalidValue);
    HIP_FAILS(hipMemset(nullptr, 0, 4), hipErrorInvalidValue);
    HIP_FAILS(hipStreamCreate(nullptr), hipErrorInvalidValue);
    HIP_FAILS(hipStreamDestroy(nullptr), hipErrorInvalidHandle);
    HIP_FAILS(hipEventRecord(nullptr, nullptr), hipErrorInvalidHandle);
    HIP_FAILS(hipEventElapsedTime(&time, nullptr, nullptr), hipErrorInvalidHandle);
    HIP_REFUSES(hipModuleGetFunction(&function, nullptr, "scale"));
    HIP_REFUSES(hipModuleLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    HIP_REFUSES(hipLaunchKernel(nullptr, 1, 1, nullptr, 0, nullptr));
    check_still_usable();
}

CASE(wrong_frees_and_copies) {
    char *pointer, host[4096] = {};
    HIP_OK(hipMalloc(&pointer, 1000));
    HIP_FAILS(hipMemcpy(pointer, host, 1001, hipMemcpyHostToDevice), hipErrorInvalidValue);
    HIP_FAILS(hipMemset(pointer + 500, 0, 501), hipErrorInvalidValue);
    HIP_FAILS(hipFree(host), hipErrorInvalidValue);
    HIP_OK(hipFree(pointer));
    HIP_FAILS(hipFree(pointer), hipErrorInvalidValue);
    check_still_usable();
}

CASE(stale_stream) {
    auto stream = HIP_GET(hipStream_t, hipStreamCreate(&out));
    HIP_OK(hipStreamDestroy(stream));
    HIP_REFUSES(hipStreamSynchronize(stream));
    HIP_REFUSES(hipStreamDestroy(stream));
    count<<<1, 1, 0, stream>>>(nullptr);
    HIP_REFUSES(hipGetLastError());
    check_still_usable();
}

ISOLATED_CASE(stale_event) {
    auto event = HIP_GET(hipEvent_t, hipEventCreate(&out));
    HIP_OK(hipEventDestroy(event));
    HIP_REFUSES(hipEventDestroy(event));
    HIP_REFUSES(hipEventRecord(event, nullptr));
    check_still_usable();
}

ISOLATED_CASE(stale_module_and_function) {
    hipModule_t module = LOAD_FILE("scale.co");
    hipFunction_t function = FUNCTION_OF(module, "scale");
    HIP_OK(hipModuleUnload(module));
    HIP_REFUSES(launch(function, 1, 1, 0L, 0L, 0L));
    HIP_REFUSES(hipModuleGetFunction(&function, module, "scale"));
    HIP_REFUSES(hipModuleUnload(module));
    check_still_usable();
}

CASE(bad_launch_shapes) {
    struct Shape {
        dim3 grid, block;
        size_t lds;
    };
    DeviceArray<int> counter(1);
    for (auto [grid, block, lds] :
         {Shape{0, 1, 0}, {1, 0, 0}, {{1, 1, 0}, 1, 0}, {1, 1025, 0}, {1, {32, 32, 2}, 0}, {1, 1, 1 << 20}}) {
        count<<<grid, block, lds>>>(counter);
        hipError_t error = hipGetLastError();
        CHECK(error == hipErrorInvalidConfiguration || error == hipErrorInvalidValue);
    }
    CHECK_EQ(counter.read()[0], 0);
    check_still_usable();
}

ISOLATED_CASE(exhausted_memory) {
    size_t available, total;
    HIP_OK(hipMemGetInfo(&available, &total));
    void *pointer;
    HIP_FAILS(hipMalloc(&pointer, size_t(1) << 50), hipErrorOutOfMemory);
    std::vector<void *> held;
    hipError_t error;
    while ((error = hipMalloc(&pointer, total / 5)) == hipSuccess) {
        held.push_back(pointer);
        CHECK(held.size() <= 5);
    }
    HIP_FAILS(error, hipErrorOutOfMemory);
    for (void *block : held) HIP_OK(hipFree(block));
    check_still_usable();
}

ISOLATED_CASE(truncated_code_object) {
    std::string whole = read_file("scale.co");
    hipModule_t module;
    for (size_t size : {size_t(0), size_t(3), size_t(40), size_t(200), whole.size() / 2, whole.size() - 1}) {
        FILE *file = fopen("truncated.co", "wb");
        CHECK(file && fwrite(whole.data(), 1, size, file) == size && fclose(file) == 0);
        HIP_REFUSES(hipModuleLoad(&module, "truncated.co"));
    }
    HIP_REFUSES(hipModuleLoadData(&module, std::string(4096, 'x').data()));
    check_still_usable();
}

CASE(module_for_another_gpu) {
    hipModule_t module;
    HIP_REFUSES(hipModuleLoad(&module, "foreign.bundle"));
    check_still_usable();
}
