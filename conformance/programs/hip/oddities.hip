// Odd things that AMD's runtime lets a program do, and which programs so have come to do.
// code: scale.co kernels/scale.hip
// gpus: 2
// env: HSA_ENABLE_IPC_MODE_LEGACY=0

#include <sys/mman.h>

#include "child.h"
#include "module_files.h"
#include "ordering.h"

constexpr size_t page = 4096;

__global__ void add_one(int *word) { ++*word; }

static char *new_pages(size_t count) {
    return static_cast<char *>(mmap(nullptr, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static int *on_device(void *host) {
    int *address;
    HIP_OK(hipHostGetDevicePointer((void **)&address, host, 0));
    return address;
}

static void check_is_usable(char *host, int *address) {
    *(int *)host = 41;
    add_one<<<1, 1>>>(address);
    FINISH_LAUNCH();
    CHECK_EQ(*(int *)host, 42);
}

CASE(registered_ranges_may_overlap) {
    char *first = new_pages(4), *second = first + page;
    HIP_OK(hipHostRegister(first, 2 * page, 0));
    int *from_before = on_device(second);
    HIP_OK(hipHostRegister(second, 3 * page, 0));
    check_is_usable(second, from_before);
    HIP_OK(hipHostUnregister(first));
    check_is_usable(second, on_device(second));
    HIP_OK(hipHostUnregister(second));
    HIP_FAILS(hipHostUnregister(second), hipErrorHostMemoryNotRegistered);
}

CASE(a_range_goes_on_past_one_within_it) {
    char *outer = new_pages(4), *inner = outer + page, *beyond = outer + 3 * page;
    HIP_OK(hipHostRegister(outer, 4 * page, 0));
    HIP_OK(hipHostRegister(inner, page, 0));
    check_is_usable(beyond, on_device(beyond));
    HIP_OK(hipHostUnregister(inner));
    HIP_OK(hipHostUnregister(outer));
}

CASE(registering_more_keeps_the_first_address_good) {
    char *start = new_pages(4);
    HIP_OK(hipHostRegister(start, page, 0));
    int *from_before = on_device(start);
    HIP_OK(hipHostRegister(start, 4 * page, 0));
    check_is_usable(start, from_before);
    HIP_OK(hipHostUnregister(start));
}

CASE(any_address_in_an_allocation_frees_it) {
    char *start;
    size_t size;
    HIP_OK(hipMalloc(&start, 1000));
    HIP_OK(hipFree(start + 500));
    HIP_FAILS(hipMemPtrGetInfo(start, &size), hipErrorInvalidValue);
}

CASE(a_node_that_fills_one_row_has_any_pitch) {
    for (size_t pitch : {0, 1, 7}) {
        DeviceArray<int> words(10);
        hipMemsetParams fill = {words.data(), sizeof(int), 1, pitch, 7, 9};
        hipGraph_t graph;
        hipGraphNode_t node;
        hipGraphExec_t executable;
        HIP_OK(hipGraphCreate(&graph, 0));
        HIP_OK(hipGraphAddMemsetNode(&node, graph, nullptr, 0, &fill));
        HIP_OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
        HIP_OK(hipGraphLaunch(executable, nullptr));
        CHECK(words.read() == std::vector<int>({7, 7, 7, 7, 7, 7, 7, 7, 7, 0}));
        HIP_OK(hipGraphExecDestroy(executable));
        HIP_OK(hipGraphDestroy(graph));
    }
}

CASE(values_need_not_be_aligned) {
    char *bytes;
    HIP_OK(hipHostMalloc(&bytes, 12));
    memcpy(bytes, "............", 12);
    HIP_OK(hipMemsetD32(bytes + 1, 'a' | 'b' << 8 | 'c' << 16 | 'd' << 24, 2));
    CHECK(std::string(bytes, 12) == ".abcdabcd...");
    HIP_OK(hipHostFree(bytes));
}

CASE(an_origin_cannot_lead_out_of_its_allocation) {
    DeviceArray<char> small(64);
    char bytes[16];
    hipMemcpy3DParms copy = {};
    copy.srcPtr = {small.data(), 16, 0, 0}, copy.srcPos = {0, 100, 0};
    copy.dstPtr = {bytes, 16, 16, 1}, copy.extent = {16, 1, 1}, copy.kind = hipMemcpyDefault;
    HIP_FAILS(hipMemcpy3D(&copy), hipErrorInvalidValue);
}

CASE(a_modules_grid_keeps_to_the_stated_limit) {
    hipModule_t module;
    hipFunction_t function;
    HIP_OK(hipModuleLoad(&module, "scale.co"));
    HIP_OK(hipModuleGetFunction(&function, module, "scale"));
    long zero = 0;
    void *arguments[] = {&zero, &zero, &zero};
    unsigned most = device_attribute(hipDeviceAttributeMaxGridDimY);
    HIP_FAILS(hipModuleLaunchKernel(function, 1, most + 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr), hipErrorInvalidValue);
    HIP_FAILS(hipModuleLaunchKernel(function, 1, 1, most + 1, 1, 1, 1, 0, nullptr, arguments, nullptr), hipErrorInvalidValue);
    HIP_OK(hipModuleUnload(module));
    HIP_FAILS(hipModuleUnload(module), hipErrorNotFound);
}

CASE(an_array_is_memory_of_its_own_type) {
    if (!device_attribute(hipDeviceAttributeImageSupport)) SKIP("the GPU has no texture unit");
    hipArray_t array;
    hipChannelFormatDesc channels = hipCreateChannelDesc<float>();
    unsigned type;
    HIP_OK(hipMallocArray(&array, &channels, 16, 16));
    HIP_OK(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, array));
    CHECK_EQ(type, hipMemoryTypeArray);
    HIP_OK(hipFreeArray(array));
}

ISOLATED_CASE(a_handle_opens_at_its_allocations_start_and_outlasts_one_of_two_closes) {
    int ends[2];
    hipIpcMemHandle_t handle;
    CHECK_EQ(pipe(ends), 0);
    pid_t child = in_child([&] {
        int *first, *second, word;
        CHECK_EQ(read(ends[0], &handle, sizeof handle), sizeof handle);
        HIP_OK(hipIpcOpenMemHandle((void **)&first, handle, hipIpcMemLazyEnablePeerAccess));
        HIP_OK(hipIpcOpenMemHandle((void **)&second, handle, hipIpcMemLazyEnablePeerAccess));
        HIP_OK(hipIpcCloseMemHandle(first));
        HIP_OK(hipMemcpy(&word, second, sizeof word, hipMemcpyDeviceToHost));
        CHECK_EQ(word, 42);
        HIP_OK(hipIpcCloseMemHandle(second));
    });
    std::vector<int> values(1 << 20);
    values[0] = 42;
    DeviceArray<int> shared(values);
    HIP_OK(hipIpcGetMemHandle(&handle, shared + 1000));
    CHECK_EQ(write(ends[1], &handle, sizeof handle), sizeof handle);
    check_exits_cleanly(child);
}

CASE(a_library_runs_on_a_device_that_was_not_current_when_it_was_loaded) {
#if HIP_VERSION >= 70200000
    hipLibrary_t library, owner;
    hipKernel_t kernel;
    hipJitOption *no_options = nullptr;
    HIP_OK(hipLibraryLoadFromFile(&library, "scale.co", no_options, nullptr, 0, nullptr, nullptr, 0));
    HIP_OK(hipSetDevice(1));
    HIP_OK(hipLibraryGetKernel(&kernel, library, "scale"));
    CHECK_EQ(scale_seven((hipFunction_t)kernel), 121);
    HIP_OK(hipKernelGetLibrary(&owner, kernel));
    CHECK(owner == library);
    HIP_OK(hipLibraryUnload(library));
#else
    SKIP("libraries came with HIP 7.2");
#endif
}
