// Devices, their contexts, and the runtime's words about itself.

#include <dlfcn.h>

#include "support.h"

// HIP 5's calls, whose names the headers have given to later ones.
#undef hipGetDeviceProperties
#undef hipChooseDevice
extern "C" hipError_t hipGetDeviceProperties(void *, int), hipGetDevicePropertiesR0000(void *, int);
extern "C" hipError_t hipChooseDevice(int *, const void *), hipChooseDeviceR0000(int *, const void *);
extern "C" float __gnu_h2f_ieee(unsigned short);
extern "C" unsigned short __gnu_f2h_ieee(float);

namespace {

// One word at a time, so that a difference says where it is.
void judge_words(const Call &call, const void *structure, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(int))
        call.effect(("byte " + text(at)).c_str(), *reinterpret_cast<const int *>(static_cast<const char *>(structure) + at));
}

template <class T> std::string describe(const T &field) {
    if constexpr (std::is_same_v<std::remove_extent_t<T>, int> && std::is_array_v<T>) {
        std::string numbers;
        for (int number : field) numbers += text(number) + " ";
        return numbers;
    } else {
        return std::is_class_v<T> ? digest(&field, sizeof field) : text(field);
    }
}

hipCtx_t context_of(int device) {
    hipCtx_t context;
    MUST(hipDevicePrimaryCtxRetain(&context, device));
    name(context, "context of " + text(device));
    return context;
}

int current_device() {
    int device;
    MUST(hipGetDevice(&device));
    return device;
}

hipError_t some_error() { return hipError_t(one_of({draw_below(10), 100 * draw_below(11) + draw_below(20), 900 + draw_below(12), 999ul})); }

} // namespace

// ASK(int, hipFoo, ANSWER, 1) compares what the call writes.
#define ANSWER or_null(&answer)
#define ASK(Answer, function, ...) \
    { \
        Answer answer = Answer(); \
        Call call = CALL(function, __VA_ARGS__); \
        call.effect("answer", answer); \
    }

OPERATION(identity, 2) {
    CALL(hipInit, usually(0u, {1})).effect("device", current_device());
    ASK(int, hipGetDeviceCount, ANSWER)
    ASK(int, hipDeviceGet, ANSWER, some_device())
    ASK(size_t, hipDeviceTotalMem, ANSWER, some_device())
    int major = 0, minor = 0, version = 0;
    Call call = CALL(hipDeviceComputeCapability, or_null(&major), or_null(&minor), some_device());
    call.effect("major", major), call.effect("minor", minor);
    call = CALL(hipRuntimeGetVersion, or_null(&version));
    call.effect("release", version / 100000);
    call = CALL(hipDriverGetVersion, or_null(&version));
    call.effect("release", version / 100000);
    hipUUID uuid = {};
    call = CALL(hipDeviceGetUuid, or_null(&uuid), some_device());
    call.effect("uuid", digest(&uuid, sizeof uuid));
}

OPERATION(names, 2) {
    char name[64] = "", bus[64] = "";
    int device = -1;
    Call call = CALL(hipDeviceGetName, or_null(name), usually(64, {0, 1, 5}), some_device());
    call.effect("name", name);
    call = CALL(hipDeviceGetPCIBusId, or_null(bus), usually(64, {1, 12, 13}), some_device());
    call.effect("bus", bus);
    call = CALL(hipDeviceGetByPCIBusId, or_null(&device), usually<const char *>(bus, {nullptr, "", "0000:ff:00.0", "0:3"}));
    call.effect("device", device);
}

OPERATION(hipDeviceGetAttribute, 12) {
    int ordinary = draw_below(hipDeviceAttributeMemoryPoolSupportedHandleTypes + 6);
    auto attribute = hipDeviceAttribute_t(one_in(4) ? hipDeviceAttributeAmdSpecificBegin + draw_below(24) : ordinary);
    // These give addresses.
    if (attribute == hipDeviceAttributeHdpMemFlushCntl || attribute == hipDeviceAttributeHdpRegFlushCntl) return;
    int answer[2] = {-7, -7};
    Call call = CALL(hipDeviceGetAttribute, or_null(answer), attribute, some_device());
    call.effect(("attribute " + text(attribute)).c_str(), answer[0]);
}

OPERATION(properties, 1) {
    hipDeviceProp_tR0600 properties = {};
    Call call = CALL(hipGetDevicePropertiesR0600, or_null(&properties), some_device());
#define FIELD(field) call.effect(#field, describe(properties.field));
    FIELD(name) FIELD(uuid) FIELD(luidDeviceNodeMask) FIELD(totalGlobalMem) FIELD(sharedMemPerBlock)
    FIELD(regsPerBlock) FIELD(warpSize) FIELD(memPitch) FIELD(maxThreadsPerBlock) FIELD(maxThreadsDim)
    FIELD(maxGridSize) FIELD(clockRate) FIELD(totalConstMem) FIELD(major) FIELD(minor) FIELD(textureAlignment)
    FIELD(texturePitchAlignment) FIELD(deviceOverlap) FIELD(multiProcessorCount) FIELD(kernelExecTimeoutEnabled)
    FIELD(integrated) FIELD(canMapHostMemory) FIELD(computeMode) FIELD(maxTexture1D) FIELD(maxTexture1DMipmap)
    FIELD(maxTexture1DLinear) FIELD(maxTexture2D) FIELD(maxTexture2DMipmap) FIELD(maxTexture2DLinear)
    FIELD(maxTexture2DGather) FIELD(maxTexture3D) FIELD(maxTexture3DAlt) FIELD(maxTextureCubemap)
    FIELD(maxTexture1DLayered) FIELD(maxTexture2DLayered) FIELD(maxTextureCubemapLayered) FIELD(maxSurface1D)
    FIELD(maxSurface2D) FIELD(maxSurface3D) FIELD(maxSurface1DLayered) FIELD(maxSurface2DLayered)
    FIELD(maxSurfaceCubemap) FIELD(maxSurfaceCubemapLayered) FIELD(surfaceAlignment) FIELD(concurrentKernels)
    FIELD(ECCEnabled) FIELD(pciBusID) FIELD(pciDeviceID) FIELD(pciDomainID) FIELD(tccDriver)
    FIELD(asyncEngineCount) FIELD(unifiedAddressing) FIELD(memoryClockRate) FIELD(memoryBusWidth)
    FIELD(l2CacheSize) FIELD(persistingL2CacheMaxSize) FIELD(maxThreadsPerMultiProcessor)
    FIELD(streamPrioritiesSupported) FIELD(globalL1CacheSupported) FIELD(localL1CacheSupported)
    FIELD(sharedMemPerMultiprocessor) FIELD(regsPerMultiprocessor) FIELD(managedMemory) FIELD(isMultiGpuBoard)
    FIELD(multiGpuBoardGroupID) FIELD(hostNativeAtomicSupported) FIELD(singleToDoublePrecisionPerfRatio)
    FIELD(pageableMemoryAccess) FIELD(concurrentManagedAccess) FIELD(computePreemptionSupported)
    FIELD(canUseHostPointerForRegisteredMem) FIELD(cooperativeLaunch) FIELD(cooperativeMultiDeviceLaunch)
    FIELD(sharedMemPerBlockOptin) FIELD(pageableMemoryAccessUsesHostPageTables)
    FIELD(directManagedMemAccessFromHost) FIELD(maxBlocksPerMultiProcessor) FIELD(accessPolicyMaxWindowSize)
    FIELD(reservedSharedMemPerBlock) FIELD(hostRegisterSupported) FIELD(sparseHipArraySupported)
    FIELD(hostRegisterReadOnlySupported) FIELD(timelineSemaphoreInteropSupported) FIELD(memoryPoolsSupported)
    FIELD(gpuDirectRDMASupported) FIELD(gpuDirectRDMAFlushWritesOptions) FIELD(gpuDirectRDMAWritesOrdering)
    FIELD(memoryPoolSupportedHandleTypes) FIELD(deferredMappingHipArraySupported) FIELD(ipcEventSupported)
    FIELD(clusterLaunch) FIELD(unifiedFunctionPointers) FIELD(gcnArchName) FIELD(maxSharedMemoryPerMultiProcessor)
    FIELD(clockInstructionRate) FIELD(arch) FIELD(cooperativeMultiDeviceUnmatchedFunc)
    FIELD(cooperativeMultiDeviceUnmatchedGridDim) FIELD(cooperativeMultiDeviceUnmatchedBlockDim)
    FIELD(cooperativeMultiDeviceUnmatchedSharedMem) FIELD(isLargeBar) FIELD(asicRevision)
    hipDeviceProp_tR0600 wanted = {};
    wanted.major = one_of({0, 11, 99}), wanted.totalGlobalMem = one_of<size_t>({0, SIZE_MAX});
    ASK(int, hipChooseDeviceR0600, ANSWER, or_null(&wanted))
}

OPERATION(old_properties, 1) {
    // The name, then the sizes and limits, up to the first address.
    constexpr size_t compared = 392;
    alignas(8) char properties[1024] = {};
    judge_words(CALL(hipGetDeviceProperties, or_null(properties), some_device()), properties, compared);
    judge_words(CALL(hipGetDevicePropertiesR0000, or_null(properties), some_device()), properties, compared);
    ASK(int, hipChooseDevice, ANSWER, or_null(properties))
    ASK(int, hipChooseDeviceR0000, ANSWER, or_null(properties))
}

OPERATION(hipSetDevice, 1) {
    OnDevice restores(0);
    CALL(hipSetDevice, some_device()).effect("device", current_device());
    ASK(int, hipGetDevice, ANSWER)
    ASK(int, hipCtxGetDevice, ANSWER)
    int devices[] = {some_device(), some_device()};
    CALL(hipSetValidDevices, or_null(devices), usually(2, {-1, 0, 3})).effect("device", current_device());
}

OPERATION(flags, 1) {
    unsigned flags = 0;
    Call call = CALL(hipSetDeviceFlags, usually<unsigned>(one_of({0, 1, 2, 4}) | draw_below(4) << 3, {3, 0x100}));
    MUST(hipGetDeviceFlags(&flags));
    call.effect("flags", flags);
    ASK(unsigned, hipGetDeviceFlags, ANSWER)
    MUST(hipSetDeviceFlags(hipDeviceScheduleSpin));
}

OPERATION(limits, 2) {
    auto limit = hipLimit_t(usually<int>(draw_below(3), {3, 0x1000, 0x1001, 0x1003}));
    size_t before = 0, after = 0;
    Call call = CALL(hipDeviceGetLimit, or_null(&before), limit);
    call.effect("limit", before);
    if (!call) return;
    call = TRY(hipDeviceSetLimit, limit, usually<size_t>(1 + draw_below(100000), {0, 131057, 262072, 262073, size_t(1) << 40}));
    MUST(hipDeviceGetLimit(&after, limit));
    call.effect("limit", after);
    if (call) MUST(hipDeviceSetLimit(limit, before));
}

OPERATION(hints, 1) {
    hipFuncCache_t preference;
    hipSharedMemConfig banks;
    Call call = TRY(hipDeviceSetCacheConfig, hipFuncCache_t(draw_below(5)));
    MUST(hipDeviceGetCacheConfig(&preference));
    call.effect("preference", preference);
    MUST(hipDeviceSetCacheConfig(hipFuncCachePreferNone));
    call = TRY(hipDeviceSetSharedMemConfig, hipSharedMemConfig(draw_below(4)));
    MUST(hipDeviceGetSharedMemConfig(&banks));
    call.effect("banks", banks);
    ASK(hipFuncCache_t, hipDeviceGetCacheConfig, ANSWER)
    ASK(hipSharedMemConfig, hipDeviceGetSharedMemConfig, ANSWER)
    ASK(hipSharedMemConfig, hipCtxGetSharedMemConfig, &answer)
}

OPERATION(links, 2) {
    ASK(int, hipDeviceCanAccessPeer, ANSWER, some_device(), some_device())
    ASK(int, hipDeviceGetP2PAttribute, ANSWER, hipDeviceP2PAttr(draw_below(4)), some_device(), some_device())
    ASK(int, hipDeviceGetP2PAttribute, ANSWER, hipDeviceP2PAttr(4), 0, 1)
    uint32_t kind = 0, hops = 0;
    Call call = CALL(hipExtGetLinkTypeAndHopCount, some_device(), some_device(), or_null(&kind), or_null(&hops));
    call.effect("kind", kind), call.effect("hops", hops);
}

OPERATION(peer_access, 2) {
    Buffer &far = some_buffer(on_other_device, 4);
    far.scramble();
    MixArguments mix = {reinterpret_cast<unsigned *>(far.start), 1, 5};
    void *arguments[] = {&mix.words, &mix.count, &mix.addend};
    Call call = CALL(hipDeviceEnablePeerAccess, usually(1, {some_device()}), usually(0u, {1}));
    if (call) MUST(hipLaunchKernel(mix_kernel, 1, 1, arguments, 0, nullptr)), settle();
    call.effect("data", far.changes());
    if (call) CALL(hipDeviceEnablePeerAccess, 1, 0);
    call = CALL(hipDeviceDisablePeerAccess, usually(1, {some_device()}));
    call.effect("again", hipDeviceDisablePeerAccess(1));
    (void)hipDeviceDisablePeerAccess(1);
}

OPERATION(context_stack, 2) {
    OnDevice restores(0);
    hipCtx_t contexts[] = {context_of(0), context_of(1)}, made = nullptr, found = nullptr;
    auto top = [&] { return MUST(hipCtxGetCurrent(&found)), found; };
    CALL(hipCtxPushCurrent, or_null(contexts[draw_below(2)])).effect("current", top());
    CALL(hipCtxSetCurrent, contexts[draw_below(2)]).effect("current", top());
    ASK(hipCtx_t, hipCtxGetCurrent, &answer)
    ASK(hipCtx_t, hipCtxPopCurrent, ANSWER)
    CALL(hipCtxPopCurrent, &found);
    Call call = CALL(hipCtxCreate, &made, hipDeviceScheduleSpin, some_device());
    call.effect("context", made);
    CALL(hipCtxDestroy, made).effect("the stack", hipCtxPopCurrent(&found));
}

OPERATION(primary_contexts, 1) {
    context_of(0), context_of(1);
    ASK(hipCtx_t, hipDevicePrimaryCtxRetain, ANSWER, some_device())
    Buffer &buffer = some_buffer(on_device);
    buffer.scramble();
    CALL(hipDevicePrimaryCtxRelease, some_device()).effect("data", buffer.changes());
    CALL(hipDevicePrimaryCtxReset, some_device()).effect("data", buffer.changes());
    unsigned flags;
    ASK(int, hipDevicePrimaryCtxGetState, usually(0, {2}), &flags, &answer)
}

OPERATION(error_texts, 6) {
    hipError_t error = some_error();
    const char *answer = "";
    CALL(hipGetErrorName, error), CALL(hipGetErrorString, error);
    Call call = CALL(hipDrvGetErrorName, error, ANSWER);
    call.effect("text", std::string(answer));
    call = CALL(hipDrvGetErrorString, error, ANSWER);
    call.effect("text", std::string(answer));
}

// The calls that return a status which is not their own.
static int peek() { return hipPeekAtLastError(); }
static int take() { return hipGetLastError(); }
static int take_latest() { return hipExtGetLastError(); }

OPERATION(last_error, 3) {
    (void)hipGetLastError();
    hipStream_t stream = some_created_stream();
    Busy busy(stream);
    for (int calls = 0; calls < 6; calls++) {
        switch (draw_below(6)) {
        case 0: CALL(hipSetDevice, 7); break;
        case 1: CALL(hipInit, usually(0u, {1})); break;
        case 2: CALL(hipStreamQuery, stream); break;
        case 3: Call::make("hipPeekAtLastError", peek); break;
        case 4: Call::make("hipGetLastError", take); break;
        default: Call::make("hipExtGetLastError", take_latest);
        }
    }
}

OPERATION(entry_points, 2) {
    const char *symbol = one_of({"hipMalloc", "hipMemcpy", "hipGetDeviceProperties", "hipNoSuchCall", ""});
    void *found = nullptr;
    auto owner = [&] {
        for (const char *suffix : {"", "_spt", "R0600"})
            if (found == dlsym(RTLD_DEFAULT, (symbol + std::string(suffix)).c_str())) return symbol + std::string(suffix);
        return std::string("unknown");
    };
    hipDriverProcAddressQueryResult outcome = HIP_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    note(symbol);
    Call call = CALL(hipGetProcAddress, symbol, or_null(&found), one_of({500, 600, 700}), usually<uint64_t>(0, {1, 2, 3}), or_null(&outcome));
    call.effect("function", owner()), call.fact("outcome", outcome);
#if HIP_VERSION_MAJOR >= 7
    note(symbol);
    call = CALL(hipGetDriverEntryPoint, symbol, or_null(&found), draw_below(4), nullptr);
    call.effect("function", owner());
    note(symbol);
    call = CALL(hipGetDriverEntryPoint_spt, symbol, or_null(&found), draw_below(4), nullptr);
    call.effect("function", owner());
#endif
}

OPERATION(half_floats, 1) {
    CALL(__gnu_h2f_ieee, (unsigned short)draw_below(0x7c00));
    CALL(__gnu_f2h_ieee, float(draw_below(100000)) / 7);
}
