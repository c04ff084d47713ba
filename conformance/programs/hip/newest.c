// The calls that came after HIP 6.4, which the toolchain's headers lack.
// gpus: 2
// code: scale.co kernels/scale.hip
// code: stateful.co kernels/stateful.hip -fgpu-allow-device-init

#include <hip/hip_runtime_api.h>

#include "../harness.h"

#define FAILS(call, status) CHECK_EQ((int)(call), (int)(status))
#define OK(call) FAILS(call, hipSuccess)
#define REFUSED(call) FAILS(call, hipErrorInvalidValue)
#define GET(Type, call) HARNESS_GET(OK, Type, call)
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { PAGE = 4096, NO_DEVICE = 99 };

static void use_first_device(void) { OK(hipSetDevice(0)); }

BEFORE_EACH_CASE(use_first_device)

static hipStream_t new_stream(void) { return GET(hipStream_t, hipStreamCreateWithFlags(&out, hipStreamNonBlocking)); }
static void *on_device(size_t size) { return GET(void *, hipMalloc(&out, size)); }
static void *pinned(size_t size) { return GET(void *, hipHostMalloc(&out, size, hipHostMallocDefault)); }
static int read_int(const void *at) { return GET(int, hipMemcpy(&out, at, sizeof out, hipMemcpyDefault)); }
static void write_int(void *at, int value) { OK(hipMemcpy(at, &value, sizeof value, hipMemcpyDefault)); }
static hipMemLocation device_at(int id) { return (hipMemLocation){hipMemLocationTypeDevice, id}; }

// Versions and devices

CASE(the_version_is_no_older_than_the_imports) {
    CHECK(GET(int, hipRuntimeGetVersion(&out)) >= 71800000);
    CHECK_EQ(GET(int, hipDriverGetVersion(&out)), GET(int, hipRuntimeGetVersion(&out)));
}

hipError_t hipGetProcAddress_spt(const char *, void **, int, uint64_t, hipDriverProcAddressQueryResult *);

CASE(a_per_thread_look_up_finds_per_thread_calls) {
    void *plain = GET(void *, hipGetProcAddress("hipMemcpy", &out, 700, hipEnableDefault, NULL));
    void *own = GET(void *, hipGetProcAddress("hipMemcpy_spt", &out, 700, hipEnableDefault, NULL));
    CHECK(plain != own);
    CHECK(GET(void *, hipGetProcAddress_spt("hipMemcpy", &out, 700, hipEnableDefault, NULL)) == own);
    CHECK(GET(void *, hipGetProcAddress_spt("hipMemcpy", &out, 700, hipEnableLegacyStream, NULL)) == plain);
}

ISOLATED_CASE(a_device_is_set_up_without_becoming_current) {
    OK(hipInitDevice(1, hipDeviceScheduleBlockingSync, hipInitDeviceFlagsAreValid));
    OK(hipInitDevice(1, hipDeviceScheduleSpin, 0));
    CHECK_EQ(GET(int, hipGetDevice(&out)), 0);
    REFUSED(hipInitDevice(1, 0, 2));
    REFUSED(hipInitDevice(1, hipDeviceScheduleSpin | hipDeviceScheduleYield, hipInitDeviceFlagsAreValid));
    FAILS(hipInitDevice(NO_DEVICE, 0, 0), hipErrorInvalidDevice);
    OK(hipSetDevice(1));
    CHECK_EQ(GET(unsigned, hipGetDeviceFlags(&out)), hipDeviceScheduleBlockingSync);
}

static int attribute(hipDeviceAttribute_t which) { return GET(int, hipDeviceGetAttribute(&out, which, 0)); }

CASE(direct_rdma_needs_dmabufs_and_virtual_memory) {
    CHECK_EQ(attribute(hipDeviceAttributeGPUDirectRDMAWithHipVMMSupported),
             attribute(hipDeviceAttributeDmaBufSupported) && attribute(hipDeviceAttributeVirtualMemoryManagementSupported));
    CHECK_EQ(attribute(hipDeviceAttributeHandleTypeFabricSupported), 0);
}

static hipStreamAttrValue stream_attribute(hipStream_t stream, hipStreamAttrID which) {
    return GET(hipStreamAttrValue, hipStreamGetAttribute(stream, which, &out));
}

CASE(a_streams_policy_can_be_set_and_copied) {
    const hipStreamAttrID policy = hipStreamAttributeSynchronizationPolicy;
    hipStream_t first = GET(hipStream_t, hipStreamCreateWithPriority(&out, 0, 1)), second = new_stream();
    CHECK_EQ(stream_attribute(first, hipStreamAttributePriority).priority, 1);
    OK(hipStreamSetAttribute(first, policy, &(hipStreamAttrValue){.syncPolicy = hipSyncPolicyYield}));
    CHECK_EQ(stream_attribute(second, policy).syncPolicy, hipSyncPolicyAuto);
    OK(hipStreamCopyAttributes(second, first));
    CHECK_EQ(stream_attribute(second, policy).syncPolicy, hipSyncPolicyYield);
    REFUSED(hipStreamSetAttribute(first, policy, &(hipStreamAttrValue){.syncPolicy = 5}));
    REFUSED(hipStreamSetAttribute(first, hipStreamAttributePriority, &(hipStreamAttrValue){.priority = 1}));
}

// Libraries and kernels

static hipLibrary_t open_library(const char *path) {
    return GET(hipLibrary_t, hipLibraryLoadFromFile(&out, path, NULL, NULL, 0, NULL, NULL, 0));
}

static hipKernel_t kernel_of(hipLibrary_t library, const char *name) {
    return GET(hipKernel_t, hipLibraryGetKernel(&out, library, name));
}

static hipFunction_t function_of(hipKernel_t kernel) { return GET(hipFunction_t, hipKernelGetFunction(&out, kernel)); }

static void launch(hipFunction_t function, void **arguments) {
    OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
    OK(hipDeviceSynchronize());
}

// What `scale` makes of 7, with a factor of 3.
static int scaled(hipFunction_t scale) {
    void *value = on_device(sizeof(int));
    write_int(value, 7);
    launch(scale, (void *[]){&value, &(char){3}, &(long){1}});
    return read_int(value);
}

CASE(a_kernel_sees_its_librarys_variable) {
    hipLibrary_t library = open_library("scale.co");
    size_t size;
    void *bias = GET(void *, hipLibraryGetGlobal(&out, &size, library, "bias"));
    CHECK(size == sizeof(int) && read_int(bias) == 100);
    write_int(bias, 1000);
    CHECK_EQ(scaled(function_of(kernel_of(library, "scale"))), 1021);
    FAILS(hipLibraryGetManaged(&bias, NULL, library, "bias"), hipErrorNotFound);
    REFUSED(hipLibraryGetGlobal(NULL, NULL, library, "bias"));
    FAILS(hipLibraryGetGlobal(&bias, NULL, NULL, "bias"), hipErrorInvalidHandle);
    OK(hipLibraryUnload(library));
}

CASE(a_kernel_runs_on_each_device_with_that_devices_variables) {
    hipLibrary_t library = open_library("scale.co");
    hipKernel_t scale = kernel_of(library, "scale");
    hipFunction_t first = function_of(scale);
    OK(hipSetDevice(1));
    write_int(GET(void *, hipLibraryGetGlobal(&out, NULL, library, "bias")), 1000);
    CHECK(function_of(scale) != first);
    CHECK_EQ(scaled(function_of(scale)), 1021);
    CHECK_EQ(scaled((hipFunction_t)scale), 1021);
    OK(hipSetDevice(0));
    CHECK_EQ(scaled(first), 121);
    OK(hipLibraryUnload(library));
}

CASE(a_librarys_managed_variable_is_one_for_all_devices) {
    hipLibrary_t library = open_library("stateful.co");
    hipKernel_t add = kernel_of(library, "add_to_tally");
    int *tally = GET(void *, hipLibraryGetManaged(&out, NULL, library, "tally"));
    for (int id = 0; id < 2; id++) {
        OK(hipSetDevice(id));
        launch(function_of(add), (void *[]){&(int){10}});
        CHECK_EQ(*tally, 15 + 10 * id);
    }
    OK(hipLibraryUnload(library));
}

CASE(a_librarys_module_lasts_as_long_as_the_library) {
    hipLibrary_t library = open_library("scale.co");
    hipModule_t module = GET(hipModule_t, hipLibraryGetModule(&out, library));
    CHECK(GET(hipModule_t, hipLibraryGetModule(&out, library)) == module);
    CHECK(hipModuleUnload(module) != hipSuccess);
    CHECK(GET(hipFunction_t, hipModuleGetFunction(&out, module, "scale")) == function_of(kernel_of(library, "scale")));
    OK(hipLibraryUnload(library));
    CHECK(hipModuleGetFunction(&(hipFunction_t){NULL}, module, "scale") != hipSuccess);
}

CASE(a_module_lists_no_more_functions_than_there_is_room_for) {
    hipModule_t module = GET(hipModule_t, hipModuleLoad(&out, "scale.co"));
    hipFunction_t functions[2] = {NULL, NULL};
    OK(hipModuleEnumerateFunctions(functions, 0, module));
    CHECK(!functions[0]);
    OK(hipModuleEnumerateFunctions(functions, 2, module));
    CHECK(scaled(functions[0]) == 121 && !functions[1]);
    REFUSED(hipModuleEnumerateFunctions(NULL, 1, module));
    OK(hipModuleUnload(module));
}

CASE(a_kernels_parameters_lie_as_in_a_structure) {
    struct parameters { int *values; char factor; long count; };
    const size_t offsets[] = {0, offsetof(struct parameters, factor), offsetof(struct parameters, count)};
    const size_t sizes[] = {sizeof(int *), sizeof(char), sizeof(long)};
    hipKernel_t scale = kernel_of(open_library("scale.co"), "scale");
    size_t size;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        CHECK_EQ(GET(size_t, hipKernelGetParamInfo(scale, i, &out, &size)), offsets[i]);
        CHECK_EQ(size, sizes[i]);
    }
    REFUSED(hipKernelGetParamInfo(scale, COUNT(sizes), &size, NULL));
}

static const hipFunction_attribute DYNAMIC_LDS = HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

static int dynamic_lds(hipKernel_t kernel, int id) { return GET(int, hipKernelGetAttribute(&out, DYNAMIC_LDS, kernel, id)); }

CASE(a_kernel_gives_back_the_attribute_that_was_set) {
    hipKernel_t scale = kernel_of(open_library("scale.co"), "scale");
    int all = attribute(hipDeviceAttributeMaxSharedMemoryPerBlock);
    CHECK_EQ(GET(int, hipKernelGetAttribute(&out, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, scale, 0)), 1024);
    CHECK_EQ(dynamic_lds(scale, 0), all);
    OK(hipKernelSetAttribute(DYNAMIC_LDS, 2048, scale, 0));
    CHECK_EQ(dynamic_lds(scale, 0), 2048);
    REFUSED(hipKernelSetAttribute(DYNAMIC_LDS, all + 1, scale, 0));
    REFUSED(hipKernelSetAttribute(HIP_FUNC_ATTRIBUTE_NUM_REGS, 8, scale, 0));
    FAILS(hipKernelSetAttribute(DYNAMIC_LDS, 0, scale, NO_DEVICE), hipErrorInvalidDevice);
}

CASE(a_kernel_has_attributes_for_each_device) {
    hipKernel_t scale = kernel_of(open_library("scale.co"), "scale");
    int all = dynamic_lds(scale, 0);
    OK(hipKernelSetAttributeForDevice(scale, hipFuncAttributeMaxDynamicSharedMemorySize, 1024, 1));
    CHECK(dynamic_lds(scale, 0) == all && dynamic_lds(scale, 1) == 1024);
    OK(hipKernelSetCacheConfig(scale, hipFuncCachePreferL1, 1));
    REFUSED(hipKernelSetCacheConfig(scale, hipFuncCachePreferEqual + 1, 1));
    FAILS(hipKernelSetAttributeForDevice(NULL, hipFuncAttributeMaxDynamicSharedMemorySize, 0, 0), hipErrorInvalidHandle);
}

// Pools

CASE(each_kind_of_pool_has_its_default_and_its_current_one) {
    hipMemLocation second = device_at(1);
    for (hipMemAllocationType kind = hipMemAllocationTypePinned; kind <= hipMemAllocationTypeManaged; kind++) {
        hipMemPool_t usual = GET(hipMemPool_t, hipMemGetMemPool(&out, &second, kind));
        hipMemPool_t own = GET(hipMemPool_t, hipMemPoolCreate(&out, &(hipMemPoolProps){.allocType = kind, .location = second}));
        REFUSED(hipMemSetMemPool(&(hipMemLocation){hipMemLocationTypeDevice, 0}, kind, own));
        REFUSED(hipMemSetMemPool(&second, hipMemAllocationTypePinned + hipMemAllocationTypeManaged - kind, own));
        OK(hipMemSetMemPool(&second, kind, own));
        CHECK(GET(hipMemPool_t, hipMemGetMemPool(&out, &second, kind)) == own);
        CHECK_EQ(GET(hipMemPool_t, hipDeviceGetMemPool(&out, 1)) == own, kind == hipMemAllocationTypePinned);
        OK(hipMemPoolDestroy(own));
        CHECK(GET(hipMemPool_t, hipMemGetMemPool(&out, &second, kind)) == usual);
    }
}

CASE(the_default_pool_is_the_devices) {
    hipMemLocation second = device_at(1), host = {hipMemLocationTypeHost, 0};
    hipMemPool_t pool = GET(hipMemPool_t, hipDeviceGetDefaultMemPool(&out, 1));
    CHECK(GET(hipMemPool_t, hipMemGetDefaultMemPool(&out, &second, hipMemAllocationTypePinned)) == pool);
    CHECK(GET(hipMemPool_t, hipMemGetDefaultMemPool(&out, &second, hipMemAllocationTypeManaged)) != pool);
    REFUSED(hipMemGetDefaultMemPool(&pool, &host, hipMemAllocationTypePinned));
    REFUSED(hipMemGetDefaultMemPool(&pool, &second, hipMemAllocationTypeInvalid));
}

// Batches

static const hipMemcpySrcAccessOrder IN_ORDER = hipMemcpySrcAccessOrderStream;

CASE(a_batch_copies_between_all_kinds_of_memory) {
    int pageable[] = {1, 0};
    int *host = pinned(2 * sizeof(int)), *device = on_device(6 * sizeof(int));
    host[0] = 2, write_int(device, 3);
    void *from[] = {pageable, host, device, device, device}, *to[] = {device + 1, device + 2, device + 3, host + 1, pageable + 1};
    size_t sizes[] = {4, 4, 4, 4, 4}, failed = 0;
    hipMemcpyAttributes attributes[] = {{IN_ORDER}, {hipMemcpySrcAccessOrderAny}};
    hipStream_t stream = new_stream();
    OK(hipMemcpyBatchAsync(to, from, sizes, COUNT(sizes), attributes, (size_t[]){0, 2}, 2, &failed, stream));
    OK(hipStreamSynchronize(stream));
    CHECK_EQ(failed, SIZE_MAX);
    for (size_t i = 0; i < COUNT(sizes); i++) CHECK_EQ(read_int(to[i]), i < 3 ? (int)i + 1 : 3);
}

CASE(a_batch_with_a_fault_copies_nothing) {
    int *device = on_device(2 * sizeof(int)), value = 9;
    write_int(device, 1);
    void *from[] = {&value, &value}, *to[] = {device, device + 1};
    size_t failed = 0, sizes[] = {4, 4};
    hipMemcpyAttributes attributes[] = {{IN_ORDER}, {IN_ORDER}}, unset = {0};
    REFUSED(hipMemcpyBatchAsync(to, from, (size_t[]){4, 0}, 2, NULL, NULL, 0, &failed, NULL));
    CHECK_EQ(failed, 1);
    REFUSED(hipMemcpyBatchAsync(to, from, sizes, 2, attributes, (size_t[]){1}, 1, NULL, NULL));
    REFUSED(hipMemcpyBatchAsync(to, from, sizes, 2, attributes, (size_t[]){0, 0}, 2, NULL, NULL));
    REFUSED(hipMemcpyBatchAsync(to, from, sizes, 2, attributes, (size_t[]){0, 2}, 2, NULL, NULL));
    REFUSED(hipMemcpyBatchAsync(to, from, sizes, 2, &unset, (size_t[]){0}, 1, NULL, NULL));
    attributes[1].flags = hipMemcpyFlagExtOpSwap;
    FAILS(hipMemcpyBatchAsync(to, from, sizes, 2, attributes, (size_t[]){0, 1}, 2, NULL, NULL), hipErrorNotSupported);
    CHECK_EQ(read_int(device), 1);
}

static void wait_for_flag(void *flag) { WAIT_UNTIL(__atomic_load_n((int *)flag, __ATOMIC_ACQUIRE)); }

CASE(a_source_can_be_read_during_the_call_while_the_stream_is_held_up) {
    void *source = pinned(sizeof(int)), *target = on_device(sizeof(int));
    hipExtMemcpyAttributes now = {hipMemcpySrcAccessOrderDuringApiCall};
    hipStream_t stream = new_stream();
    int is_open = 0;
    *(int *)source = 1;
    OK(hipLaunchHostFunc(stream, wait_for_flag, &is_open));
    OK(hipExtMemcpyBatchAsync(&target, &source, &(size_t){4}, NULL, NULL, NULL, 1, &now, &(size_t){0}, 1, stream));
    *(int *)source = 2;
    __atomic_store_n(&is_open, 1, __ATOMIC_RELEASE);
    OK(hipStreamSynchronize(stream));
    CHECK_EQ(read_int(target), 1);
}

static hipMemcpy3DOperand rows_at(void *start, size_t row, size_t layer) {
    return (hipMemcpy3DOperand){hipMemcpyOperandTypePointer, .op.ptr = {start, row, layer}};
}

CASE(a_batch_copies_boxes_with_and_without_padding) {
    char padded[2][3][8], packed[2][2][4];
    for (size_t i = 0; i < sizeof padded; i++) ((char *)padded)[i] = i;
    void *device = on_device(sizeof packed);
    hipMemcpy3DBatchOp copy = {rows_at(padded, 8, 3), rows_at(device, 0, 0), {4, 2, 2}, IN_ORDER};
    OK(hipMemcpy3DBatchAsync(1, &copy, &(size_t){0}, 0, NULL));
    OK(hipMemcpy(packed, device, sizeof packed, hipMemcpyDefault));
    for (int row = 0; row < 4; row++) CHECK(!memcmp(packed[row / 2][row % 2], padded[row / 2][row % 2], 4));
    REFUSED(hipMemcpy3DBatchAsync(1, &copy, &(size_t){0}, 1, NULL));
}

CASE(a_batch_counts_an_arrays_rows_in_texels) {
    if (!attribute(hipDeviceAttributeImageSupport)) SKIP("the GPU has no texture unit");
    int rows[2][3] = {{1, 2, 3}, {4, 5, 6}}, seen[4][4];
    hipChannelFormatDesc channels = {32, 0, 0, 0, hipChannelFormatKindSigned};
    hipArray_t array = GET(hipArray_t, hipMallocArray(&out, &channels, 4, 4, 0));
    hipMemcpy3DOperand part = {hipMemcpyOperandTypeArray, .op.array = {array, {1, 2, 0}}};
    OK(hipMemcpy3DBatchAsync(1, &(hipMemcpy3DBatchOp){rows_at(rows, 3, 0), part, {2, 2, 1}, IN_ORDER}, &(size_t){0}, 0, NULL));
    OK(hipMemcpy2DFromArray(seen, sizeof *seen, array, 0, 0, sizeof *seen, 4, hipMemcpyDeviceToHost));
    CHECK(seen[2][1] == 1 && seen[2][2] == 2 && seen[3][1] == 4 && seen[3][2] == 5);
}

static int last_prefetch(void *page) {
    return GET(int, hipMemRangeGetAttribute(&out, sizeof out, hipMemRangeAttributeLastPrefetchLocation, page, PAGE));
}

CASE(each_run_of_a_batch_is_prefetched_to_its_own_place) {
    char *pages = GET(void *, hipMallocManaged(&out, 3 * PAGE, hipMemAttachGlobal));
    void *starts[] = {pages, pages + PAGE, pages + 2 * PAGE}, *vram = on_device(PAGE);
    size_t sizes[] = {PAGE, PAGE, PAGE}, runs[] = {0, 2};
    hipMemLocation places[] = {device_at(1), {hipMemLocationTypeHost, 0}}, nowhere = device_at(NO_DEVICE);
    hipStream_t stream = new_stream();
    pages[PAGE] = 5;
    OK(hipMemPrefetchBatchAsync(starts, sizes, 3, places, runs, 2, 0, stream));
    OK(hipStreamSynchronize(stream));
    CHECK(last_prefetch(starts[0]) == 1 && last_prefetch(starts[1]) == 1 && last_prefetch(starts[2]) == hipCpuDeviceId);
    CHECK_EQ(pages[PAGE], 5);
    REFUSED(hipMemPrefetchBatchAsync(starts, sizes, 3, places, runs, 2, 0, NULL));
    REFUSED(hipMemPrefetchBatchAsync(starts, sizes, 3, places, runs, 0, 0, stream));
    REFUSED(hipMemPrefetchBatchAsync(starts, sizes, 3, &nowhere, runs, 1, 0, stream));
    REFUSED(hipMemPrefetchBatchAsync(&vram, sizes, 1, places, runs, 1, 0, stream));
}

CASE(discarded_memory_can_be_written_again_and_its_neighbours_are_kept) {
    char *pages = GET(void *, hipMallocManaged(&out, 2 * PAGE, hipMemAttachGlobal));
    void *second = pages + PAGE;
    size_t size = PAGE, first_run = 0;
    hipMemLocation places[] = {device_at(0), device_at(1)};
    hipStream_t stream = new_stream();
    pages[0] = 5;
    OK(hipMemDiscardBatchAsync(&second, &size, 1, 0, stream));
    OK(hipDrvMemDiscardBatchAsync(&second, &size, 1, 0, stream));
    OK(hipDrvMemDiscardAndPrefetchBatchAsync(&second, &size, 1, places, &first_run, 1, 0, stream));
    OK(hipMemDiscardAndPrefetchBatchAsync(&second, &size, 1, places + 1, &first_run, 1, 0, stream));
    OK(hipMemsetAsync(second, 6, PAGE, stream));
    OK(hipStreamSynchronize(stream));
    CHECK(last_prefetch(second) == 1 && pages[0] == 5 && pages[PAGE] == 6);
    REFUSED(hipMemDiscardBatchAsync(&second, &(size_t){2 * PAGE}, 1, 0, stream));
    REFUSED(hipMemDiscardBatchAsync(&second, &size, 1, 1, stream));
}

// Graphs

static unsigned id_of(hipGraph_t graph) { return GET(unsigned, hipGraphGetId(graph, &out)); }

CASE(a_nodes_id_is_its_graphs_and_its_own_number) {
    hipGraph_t graph = GET(hipGraph_t, hipGraphCreate(&out, 0));
    hipGraphNode_t node = NULL;
    for (unsigned number = 0; number < 4; number++) {
        node = GET(hipGraphNode_t, hipGraphAddEmptyNode(&out, graph, node ? &node : NULL, node ? 1 : 0));
        CHECK_EQ(GET(unsigned, hipGraphNodeGetLocalId(node, &out)), number);
        CHECK_EQ(GET(unsigned long long, hipGraphNodeGetToolsId(node, &out)), (unsigned long long)id_of(graph) << 32 | number);
    }
    CHECK(id_of(GET(hipGraph_t, hipGraphClone(&out, graph))) != id_of(graph));
    unsigned ids[2];
    for (int i = 0; i < 2; i++) OK(hipGraphExecGetId(GET(hipGraphExec_t, hipGraphInstantiate(&out, graph, NULL, NULL, 0)), ids + i));
    CHECK(ids[0] != ids[1]);
    REFUSED(hipGraphGetId(NULL, ids));
    REFUSED(hipGraphNodeGetLocalId(node, NULL));
}

// What is not built

hipError_t hipDeviceGetExecutionCtx(void **, int);

CASE(what_is_not_built_fails_and_does_nothing_else) {
    FAILS(hipDeviceGetExecutionCtx(&(void *){NULL}, 0), hipErrorNotSupported);
    void *word = on_device(sizeof(int));
    write_int(word, 7);
    FAILS(hipStreamWriteValue32(NULL, word, 1, hipExtStreamWriteValueIncrement), hipErrorNotSupported);
    hipLaunchAttribute cluster = {hipLaunchAttributeClusterDimension, .val.clusterDim = {2, 1, 1}};
    HIP_LAUNCH_CONFIG config = {2, 1, 1, 1, 1, 1, 0, NULL, &cluster, 1};
    hipFunction_t scale = function_of(kernel_of(open_library("scale.co"), "scale"));
    FAILS(hipDrvLaunchKernelEx(&config, scale, (void *[]){&word, &(char){3}, &(long){1}}, NULL), hipErrorNotSupported);
    CHECK_EQ(read_int(word), 7);
}
