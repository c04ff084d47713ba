// Odd things that AMD's runtime lets a program do, and which programs so have come to do.
// code: scale.co kernels/scale.hip
// gpus: 2
// env: HSA_ENABLE_IPC_MODE_LEGACY=0

#include <sys/mman.h>

#include "../child.h"
#include "graph.h"
#include "module.h"

constexpr size_t page = 4096;

static char *new_pages(size_t count) {
    return static_cast<char *>(mmap(nullptr, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static void check_is_usable(char *host, int *address) {
    *(int *)host = 41;
    RUN_KERNEL(add_one<<<1, 1>>>(address));
    CHECK_EQ(*(int *)host, 42);
}

CASE(registered_ranges_may_overlap) {
    char *first = new_pages(4), *second = first + page;
    HIP_OK(hipHostRegister(first, 2 * page, 0));
    int *from_before = ON_DEVICE(int, second);
    HIP_OK(hipHostRegister(second, 3 * page, 0));
    check_is_usable(second, from_before);
    HIP_OK(hipHostUnregister(first));
    check_is_usable(second, ON_DEVICE(int, second));
    HIP_OK(hipHostUnregister(second));
    HIP_FAILS(hipHostUnregister(second), hipErrorHostMemoryNotRegistered);
}

CASE(a_range_goes_on_past_one_within_it) {
    char *outer = new_pages(4), *inner = outer + page, *beyond = outer + 3 * page;
    HIP_OK(hipHostRegister(outer, 4 * page, 0));
    HIP_OK(hipHostRegister(inner, page, 0));
    check_is_usable(beyond, ON_DEVICE(int, beyond));
    HIP_OK(hipHostUnregister(inner));
    HIP_OK(hipHostUnregister(outer));
}

CASE(registering_more_keeps_the_first_address_good) {
    char *start = new_pages(4);
    HIP_OK(hipHostRegister(start, page, 0));
    int *from_before = ON_DEVICE(int, start);
    HIP_OK(hipHostRegister(start, 4 * page, 0));
    check_is_usable(start, from_before);
    HIP_OK(hipHostUnregister(start));
}

CASE(any_address_in_an_allocation_frees_it) {
    size_t size;
    char *start = HIP_GET(char *, hipMalloc(&out, 1000));
    HIP_OK(hipFree(start + 500));
    HIP_FAILS(hipMemPtrGetInfo(start, &size), hipErrorInvalidValue);
}

CASE(a_node_that_fills_one_row_has_any_pitch) {
    for (size_t pitch : {0, 1, 7}) {
        DeviceArray<int> words(10);
        hipMemsetParams fill = {words.data(), sizeof(int), 1, pitch, 7, 9};
        Graph graph;
        HIP_GET(hipGraphNode_t, hipGraphAddMemsetNode(&out, graph, nullptr, 0, &fill));
        Executable executable = HIP_GET(hipGraphExec_t, hipGraphInstantiate(&out, graph, nullptr, nullptr, 0));
        HIP_OK(hipGraphLaunch(executable, nullptr));
        CHECK(words.read() == std::vector<int>({7, 7, 7, 7, 7, 7, 7, 7, 7, 0}));
    }
}

CASE(values_need_not_be_aligned) {
    Pinned<char> bytes(12);
    memcpy(bytes, "............", 12);
    HIP_OK(hipMemsetD32(bytes + 1, 'a' | 'b' << 8 | 'c' << 16 | 'd' << 24, 2));
    CHECK(std::string(&bytes[0], 12) == ".abcdabcd...");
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
    hipModule_t module = LOAD_FILE("scale.co");
    hipFunction_t function = FUNCTION_OF(module, "scale");
    unsigned most = device_attribute(hipDeviceAttributeMaxGridDimY);
    HIP_FAILS(launch(function, {1, most + 1, 1}, 1, 0L, 0L, 0L), hipErrorInvalidValue);
    HIP_FAILS(launch(function, {1, 1, most + 1}, 1, 0L, 0L, 0L), hipErrorInvalidValue);
    HIP_OK(hipModuleUnload(module));
    HIP_FAILS(hipModuleUnload(module), hipErrorNotFound);
}

IMAGE_CASE(an_array_is_memory_of_its_own_type) {
    hipChannelFormatDesc channels = hipCreateChannelDesc<float>();
    auto array = HIP_GET(hipArray_t, hipMallocArray(&out, &channels, 16, 16));
    unsigned type = HIP_GET(unsigned, hipPointerGetAttribute(&out, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, array));
    CHECK_EQ(type, hipMemoryTypeArray);
    HIP_OK(hipFreeArray(array));
}

ISOLATED_CASE(a_handle_opens_at_its_allocations_start_and_outlasts_one_of_two_closes) {
    hipIpcMemHandle_t handle;
    if (fork_child()) {
        RECEIVE(handle);
        void *first = HIP_GET(void *, hipIpcOpenMemHandle(&out, handle, hipIpcMemLazyEnablePeerAccess));
        void *second = HIP_GET(void *, hipIpcOpenMemHandle(&out, handle, hipIpcMemLazyEnablePeerAccess));
        HIP_OK(hipIpcCloseMemHandle(first));
        CHECK_EQ(READ_INT(second), 42);
        HIP_OK(hipIpcCloseMemHandle(second));
        exit(0);
    }
    std::vector<int> values(1 << 20);
    values[0] = 42;
    DeviceArray<int> shared(values);
    HIP_OK(hipIpcGetMemHandle(&handle, shared + 1000));
    SEND(handle);
    check_child_succeeds();
}

CASE(a_library_runs_on_a_device_that_was_not_current_when_it_was_loaded) {
#if HIP_VERSION >= 70200000
    hipLibrary_t library;
    hipJitOption *no_options = nullptr;
    HIP_OK(hipLibraryLoadFromFile(&library, "scale.co", no_options, nullptr, 0, nullptr, nullptr, 0));
    HIP_OK(hipSetDevice(1));
    auto kernel = HIP_GET(hipKernel_t, hipLibraryGetKernel(&out, library, "scale"));
    CHECK_EQ(scale_seven((hipFunction_t)kernel), 121);
    CHECK_EQ(HIP_GET(hipLibrary_t, hipKernelGetLibrary(&out, kernel)), library);
    HIP_OK(hipLibraryUnload(library));
#else
    SKIP("libraries came with HIP 7.2");
#endif
}
