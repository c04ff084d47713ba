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
        call.effect("byte " + text(at), static_cast<const int *>(structure)[at / sizeof(int)]);
}

template <class T> std::string describe(const T &field) {
    if constexpr (std::is_class_v<T>) return digest(&field, sizeof field);
    else return text(field);
}

template <size_t count> std::string describe(const int (&field)[count]) {
    std::string numbers;
    for (int number : field) numbers += text(number) + " ";
    return numbers;
}

hipCtx_t context_of(int device) {
    hipCtx_t context = FETCH(hipCtx_t, hipDevicePrimaryCtxRetain(&got, device));
    name(context, "context of " + text(device));
    return context;
}

hipError_t some_error() { return hipError_t(one_of({draw_below(10), 100 * draw_below(11) + draw_below(20), 900 + draw_below(12), 999ul})); }
void judge_release(const Call &call, int version) { call.effect("release", version / 100000); }

} // namespace

OPERATION(identity, 2) {
    CALL(hipInit, usually(0u, {1})).effect("device", current_device());
    CALL(hipGetDeviceCount, or_null(Out<int>()));
    CALL(hipDeviceGet, or_null(Out<int>()), some_device());
    CALL(hipDeviceTotalMem, or_null(Out<size_t>()), some_device());
    CALL(hipDeviceComputeCapability, or_null(Out<int>("major")), or_null(Out<int>("minor")), some_device());
    CALL(hipRuntimeGetVersion, or_null(Out(judge_release)));
    CALL(hipDriverGetVersion, or_null(Out(judge_release)));
    hipUUID uuid = {};
    CALL(hipDeviceGetUuid, or_null(&uuid), some_device()).effect("uuid", digest(&uuid, sizeof uuid));
}

OPERATION(names, 2) {
    char name[64] = "", bus[64] = "";
    CALL(hipDeviceGetName, or_null(name), usually(64, {0, 1, 5}), some_device()).effect("name", name);
    CALL(hipDeviceGetPCIBusId, or_null(bus), usually(64, {1, 12, 13}), some_device()).effect("bus", bus);
    CALL(hipDeviceGetByPCIBusId, or_null(Out("device", -1)), usually<const char *>(bus, {nullptr, "", "0000:ff:00.0", "0:3"}));
}

OPERATION(hipDeviceGetAttribute, 12) {
    int ordinary = draw_below(hipDeviceAttributeMemoryPoolSupportedHandleTypes + 6);
    auto attribute = hipDeviceAttribute_t(one_in(4) ? hipDeviceAttributeAmdSpecificBegin + draw_below(24) : ordinary);
    // These give addresses.
    if (attribute == hipDeviceAttributeHdpMemFlushCntl || attribute == hipDeviceAttributeHdpRegFlushCntl) return;
    int answer[2] = {-7, -7};
    CALL(hipDeviceGetAttribute, or_null(answer), attribute, some_device()).effect(phrase("attribute", attribute), answer[0]);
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
    CALL(hipChooseDeviceR0600, or_null(Out<int>()), or_null(&wanted));
}

OPERATION(old_properties, 1) {
    // The name, then the sizes and limits, up to the first address.
    constexpr size_t compared = 392;
    alignas(8) char properties[1024] = {};
    judge_words(CALL(hipGetDeviceProperties, or_null(properties), some_device()), properties, compared);
    judge_words(CALL(hipGetDevicePropertiesR0000, or_null(properties), some_device()), properties, compared);
    CALL(hipChooseDevice, or_null(Out<int>()), or_null(properties));
    CALL(hipChooseDeviceR0000, or_null(Out<int>()), or_null(properties));
}

OPERATION(hipSetDevice, 1) {
    OnDevice restores(0);
    CALL(hipSetDevice, some_device()).effect("device", current_device());
    CALL(hipGetDevice, or_null(Out<int>()));
    CALL(hipCtxGetDevice, or_null(Out<int>()));
    int devices[] = {some_device(), some_device()};
    CALL(hipSetValidDevices, or_null(devices), usually(2, {-1, 0, 3})).effect("device", current_device());
}

OPERATION(flags, 1) {
    unsigned flags = usually<unsigned>(one_of({0, 1, 2, 4}) | draw_below(4) << 3, {3, 0x100});
    CALL(hipSetDeviceFlags, flags).effect("flags", FETCH(unsigned, hipGetDeviceFlags(&got)));
    CALL(hipGetDeviceFlags, or_null(Out<unsigned>()));
    MUST(hipSetDeviceFlags(hipDeviceScheduleSpin));
}

OPERATION(limits, 2) {
    auto limit = hipLimit_t(usually<int>(draw_below(3), {3, 0x1000, 0x1001, 0x1003}));
    size_t before = 0;
    Call call = CALL(hipDeviceGetLimit, or_null(&before), limit);
    call.effect("limit", before);
    if (!call) return;
    call = TRY(hipDeviceSetLimit, limit, usually<size_t>(1 + draw_below(100000), {0, 131057, 262072, 262073, size_t(1) << 40}));
    call.effect("limit", FETCH(size_t, hipDeviceGetLimit(&got, limit)));
    if (call) MUST(hipDeviceSetLimit(limit, before));
}

OPERATION(hints, 1) {
    TRY(hipDeviceSetCacheConfig, hipFuncCache_t(draw_below(5)))
        .effect("preference", FETCH(hipFuncCache_t, hipDeviceGetCacheConfig(&got)));
    MUST(hipDeviceSetCacheConfig(hipFuncCachePreferNone));
    TRY(hipDeviceSetSharedMemConfig, hipSharedMemConfig(draw_below(4)))
        .effect("banks", FETCH(hipSharedMemConfig, hipDeviceGetSharedMemConfig(&got)));
    CALL(hipDeviceGetCacheConfig, or_null(Out<hipFuncCache_t>()));
    CALL(hipDeviceGetSharedMemConfig, or_null(Out<hipSharedMemConfig>()));
    CALL(hipCtxGetSharedMemConfig, Out<hipSharedMemConfig>());
}

OPERATION(links, 2) {
    CALL(hipDeviceCanAccessPeer, or_null(Out<int>()), some_device(), some_device());
    CALL(hipDeviceGetP2PAttribute, or_null(Out<int>()), hipDeviceP2PAttr(draw_below(4)), some_device(), some_device());
    CALL(hipDeviceGetP2PAttribute, or_null(Out<int>()), hipDeviceP2PAttr(4), 0, 1);
    CALL(hipExtGetLinkTypeAndHopCount, some_device(), some_device(), or_null(Out<uint32_t>("kind")), or_null(Out<uint32_t>("hops")));
}

OPERATION(peer_access, 2) {
    Buffer &far = scrambled(some_buffer(on_other_device, 4));
    Call call = CALL(hipDeviceEnablePeerAccess, usually(1, {some_device()}), usually(0u, {1}));
    if (call) mix(far.start, 1), settle();
    call.effect("data", far.changes());
    if (call) CALL(hipDeviceEnablePeerAccess, 1, 0);
    CALL(hipDeviceDisablePeerAccess, usually(1, {some_device()})).effect("again", hipDeviceDisablePeerAccess(1));
    (void)hipDeviceDisablePeerAccess(1);
}

OPERATION(context_stack, 2) {
    OnDevice restores(0);
    hipCtx_t contexts[] = {context_of(0), context_of(1)}, made = nullptr, found = nullptr;
    auto top = [&] { return MUST(hipCtxGetCurrent(&found)), found; };
    CALL(hipCtxPushCurrent, or_null(contexts[draw_below(2)])).effect("current", top());
    CALL(hipCtxSetCurrent, contexts[draw_below(2)]).effect("current", top());
    CALL(hipCtxGetCurrent, Out<hipCtx_t>());
    CALL(hipCtxPopCurrent, or_null(Out<hipCtx_t>()));
    CALL(hipCtxPopCurrent, &found);
    CALL(hipCtxCreate, &made, hipDeviceScheduleSpin, some_device()).effect("context", made);
    CALL(hipCtxDestroy, made).effect("the stack", hipCtxPopCurrent(&found));
}

OPERATION(primary_contexts, 1) {
    context_of(0), context_of(1);
    CALL(hipDevicePrimaryCtxRetain, or_null(Out<hipCtx_t>()), some_device());
    Buffer &buffer = scrambled(some_buffer(on_device));
    CALL(hipDevicePrimaryCtxRelease, some_device()).effect("data", buffer.changes());
    CALL(hipDevicePrimaryCtxReset, some_device()).effect("data", buffer.changes());
    unsigned flags;
    CALL(hipDevicePrimaryCtxGetState, usually(0, {2}), &flags, Out<int>());
}

OPERATION(error_texts, 6) {
    hipError_t error = some_error();
    const char *answer = "";
    CALL(hipGetErrorName, error), CALL(hipGetErrorString, error);
    CALL(hipDrvGetErrorName, error, or_null(&answer)).effect("text", answer);
    CALL(hipDrvGetErrorString, error, or_null(&answer)).effect("text", answer);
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
    CALL(hipGetDriverEntryPoint, symbol, or_null(&found), draw_below(4), nullptr).effect("function", owner());
    note(symbol);
    CALL(hipGetDriverEntryPoint_spt, symbol, or_null(&found), draw_below(4), nullptr).effect("function", owner());
#endif
}

OPERATION(half_floats, 1) {
    CALL(__gnu_h2f_ieee, (unsigned short)draw_below(0x7c00));
    CALL(__gnu_f2h_ieee, float(draw_below(100000)) / 7);
}
