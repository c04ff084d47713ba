/* What HIP 5 laid out differently, and what HIP 7 added. */

typedef struct hipDeviceProp_tR0000 {
    char name[256];
    size_t totalGlobalMem, sharedMemPerBlock;
    int regsPerBlock, warpSize, maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3];
    int clockRate, memoryClockRate, memoryBusWidth;
    size_t totalConstMem;
    int major, minor, multiProcessorCount, l2CacheSize, maxThreadsPerMultiProcessor;
    int computeMode, clockInstructionRate;
    hipDeviceArch_t arch;
    int concurrentKernels, pciDomainID, pciBusID, pciDeviceID;
    size_t maxSharedMemoryPerMultiProcessor;
    int isMultiGpuBoard, canMapHostMemory, gcnArch;
    char gcnArchName[256];
    int integrated, cooperativeLaunch, cooperativeMultiDeviceLaunch, maxTexture1DLinear;
    int maxTexture1D, maxTexture2D[2], maxTexture3D[3];
    unsigned int *hdpMemFlushCntl, *hdpRegFlushCntl;
    size_t memPitch, textureAlignment, texturePitchAlignment;
    int kernelExecTimeoutEnabled, ECCEnabled, tccDriver, cooperativeMultiDeviceUnmatchedFunc;
    int cooperativeMultiDeviceUnmatchedGridDim, cooperativeMultiDeviceUnmatchedBlockDim;
    int cooperativeMultiDeviceUnmatchedSharedMem, isLargeBar, asicRevision, managedMemory;
    int directManagedMemAccessFromHost, concurrentManagedAccess, pageableMemoryAccess;
    int pageableMemoryAccessUsesHostPageTables;
} hipDeviceProp_tR0000;

/* HIP 5's hipMemoryType. */
enum { hip5MemoryTypeHost, hip5MemoryTypeDevice, hip5MemoryTypeArray, hip5MemoryTypeUnified };

/* HIP 5's HIP_MEMCPY3D. */
typedef struct hip5Memcpy3D {
    unsigned int srcXInBytes, srcY, srcZ, srcLOD;
    hipMemoryType srcMemoryType;
    const void *srcHost;
    hipDeviceptr_t srcDevice;
    hipArray_t srcArray;
    unsigned int srcPitch, srcHeight;
    unsigned int dstXInBytes, dstY, dstZ, dstLOD;
    hipMemoryType dstMemoryType;
    void *dstHost;
    hipDeviceptr_t dstDevice;
    hipArray_t dstArray;
    unsigned int dstPitch, dstHeight;
    unsigned int WidthInBytes, Height, Depth;
} hip5Memcpy3D;

/* The rest is HIP 7's. */

#define hipHostMallocUncached 0x10000000
#define hipExtHostRegisterUncached 0x80000000
#define hipInitDeviceFlagsAreValid 0x1
#define hipExtStreamWriteValueIncrement 0x1000
#define hipExtStreamWriteValueDecrement 0x1001

/* Flags of hipGetProcAddress and hipGetDriverEntryPoint. */
#define hipEnableDefault 0x0
#define hipEnableLegacyStream 0x1
#define hipEnablePerThreadDefaultStream 0x2

/* It has the values of hipDriverProcAddressQueryResult. */
typedef unsigned int hipDriverEntryPointQueryResult;

typedef enum hipMemRangeHandleType { hipMemRangeHandleTypeDmaBufFd = 1 } hipMemRangeHandleType;

enum { hipMemLocationTypeHost = 2, hipMemLocationTypeHostNuma, hipMemLocationTypeHostNumaCurrent };

enum {
    hipDeviceAttributeNumberOfXccs = hipDeviceAttributeWallClockRate + 1,
    hipDeviceAttributeMaxAvailableVgprsPerThread,
    hipDeviceAttributePciChipId,
    hipDeviceAttributeExpertSchedMode,
    hipDeviceAttributeMaxDynDataPrefetchRegions
};

typedef struct hipMemcpy3DPeerParms {
    hipArray_t srcArray;
    hipPos srcPos;
    hipPitchedPtr srcPtr;
    int srcDevice;
    hipArray_t dstArray;
    hipPos dstPos;
    hipPitchedPtr dstPtr;
    int dstDevice;
    hipExtent extent;
} hipMemcpy3DPeerParms;

typedef struct hipLaunchAttribute_st {
    hipLaunchAttributeID id;
    union __attribute__((aligned(8))) {
        char pad[64];
        int cooperative;
        int priority;
        struct { unsigned int x, y, z; } clusterDim;
    } val;
} hipLaunchAttribute;

typedef struct hipLaunchConfig_st {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    hipStream_t stream;
    hipLaunchAttribute *attrs;
    unsigned int numAttrs;
} hipLaunchConfig_t;

typedef struct HIP_LAUNCH_CONFIG_st {
    unsigned int gridDimX, gridDimY, gridDimZ;
    unsigned int blockDimX, blockDimY, blockDimZ;
    unsigned int sharedMemBytes;
    hipStream_t hStream;
    hipLaunchAttribute *attrs;
    unsigned int numAttrs;
} HIP_LAUNCH_CONFIG;

typedef struct ihipLibrary_t *hipLibrary_t;
typedef struct ihipKernel_t *hipKernel_t;
/* Options that have no effect. */
typedef unsigned int hipLibraryOption;

typedef enum hipSynchronizationPolicy {
    hipSyncPolicyAuto = 1,
    hipSyncPolicySpin,
    hipSyncPolicyYield,
    hipSyncPolicyBlockingSync,
} hipSynchronizationPolicy;

#define hipStreamAttrID hipLaunchAttributeID
#define hipStreamAttributeSynchronizationPolicy hipLaunchAttributeSynchronizationPolicy
#define hipStreamAttributePriority hipLaunchAttributePriority

typedef union __attribute__((aligned(8))) hipStreamAttrValue {
    char pad[64];
    int priority;
    hipSynchronizationPolicy syncPolicy;
} hipStreamAttrValue;

/* When a batch may read a copy's source. */
typedef enum hipMemcpySrcAccessOrder {
    hipMemcpySrcAccessOrderStream = 1,
    hipMemcpySrcAccessOrderDuringApiCall,
    hipMemcpySrcAccessOrderAny,
} hipMemcpySrcAccessOrder;

typedef enum hipMemcpyFlags {
    hipMemcpyFlagDefault = 0,
    hipMemcpyFlagPreferOverlapWithCompute = 1,
    hipMemcpyFlagExtOpSwap = 0x200,
    hipMemcpyFlagExtOpIndirectSrc = 0x400,
    hipMemcpyFlagExtOpIndirectDst = 0x800,
} hipMemcpyFlags;

typedef struct hipMemcpyAttributes {
    hipMemcpySrcAccessOrder srcAccessOrder;
    hipMemLocation srcLocHint, dstLocHint;
    unsigned int flags;
} hipMemcpyAttributes;

typedef struct hipExtMemcpyAttributes {
    hipMemcpySrcAccessOrder srcAccessOrder;
    hipMemLocation srcLocHint, dstLocHint;
    unsigned int flags;
    uint32_t reserved[8];
} hipExtMemcpyAttributes;

/* AMD has reserved these two. */
typedef struct hipExtMemcpyWait hipExtMemcpyWait;
typedef struct hipExtMemcpySignal hipExtMemcpySignal;

typedef enum hipMemcpy3DOperandType {
    hipMemcpyOperandTypePointer = 1,
    hipMemcpyOperandTypeArray,
} hipMemcpy3DOperandType;

typedef struct hipOffset3D { size_t x, y, z; } hipOffset3D;

/* Lengths count the texels of the copy's array, or else bytes. Zero means no padding. */
typedef struct hipMemcpy3DOperand {
    hipMemcpy3DOperandType type;
    union {
        struct { void *ptr; size_t rowLength, layerHeight; hipMemLocation locHint; } ptr;
        struct { hipArray_t array; hipOffset3D offset; } array;
    } op;
} hipMemcpy3DOperand;

typedef struct hipMemcpy3DBatchOp {
    hipMemcpy3DOperand src, dst;
    hipExtent extent;
    hipMemcpySrcAccessOrder srcAccessOrder;
    unsigned int flags;
} hipMemcpy3DBatchOp;

hipError_t hipGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
    hipDriverEntryPointQueryResult *outcome);
hipError_t hipLibraryLoadData(hipLibrary_t *library, const void *image, hipJitOption *jit_options,
    void **jit_values, unsigned int jit_count, hipLibraryOption *options, void **values,
    unsigned int count);
hipError_t hipLibraryLoadFromFile(hipLibrary_t *library, const char *path,
    hipJitOption *jit_options, void **jit_values, unsigned int jit_count, hipLibraryOption *options,
    void **values, unsigned int count);
hipError_t hipLibraryUnload(hipLibrary_t library);
hipError_t hipLibraryGetKernel(hipKernel_t *kernel, hipLibrary_t library, const char *name);
hipError_t hipLibraryGetKernelCount(unsigned int *count, hipLibrary_t library);
hipError_t hipLibraryEnumerateKernels(hipKernel_t *kernels, unsigned int capacity,
    hipLibrary_t library);
hipError_t hipKernelGetLibrary(hipLibrary_t *library, hipKernel_t kernel);
hipError_t hipKernelGetName(const char **name, hipKernel_t kernel);
hipError_t hipLibraryGetGlobal(void **address, size_t *size, hipLibrary_t library, const char *name);
hipError_t hipLibraryGetManaged(void **address, size_t *size, hipLibrary_t library,
    const char *name);
hipError_t hipLibraryGetModule(hipModule_t *module, hipLibrary_t library);
hipError_t hipKernelGetFunction(hipFunction_t *function, hipKernel_t kernel);
hipError_t hipKernelGetParamInfo(hipKernel_t kernel, size_t index, size_t *offset, size_t *size);
hipError_t hipKernelGetAttribute(int *value, hipFunction_attribute attribute, hipKernel_t kernel,
    hipDevice_t id);
hipError_t hipKernelSetAttribute(hipFunction_attribute attribute, int value, hipKernel_t kernel,
    hipDevice_t id);
hipError_t hipKernelSetAttributeForDevice(hipKernel_t kernel, hipFuncAttribute attribute, int value,
    int id);
hipError_t hipKernelSetCacheConfig(hipKernel_t kernel, hipFuncCache_t preference, hipDevice_t id);
hipError_t hipModuleEnumerateFunctions(hipFunction_t *functions, unsigned int capacity,
    hipModule_t module);
hipError_t hipInitDevice(int id, unsigned int device_flags, unsigned int flags);
hipError_t hipStreamGetAttribute(hipStream_t stream, hipStreamAttrID attribute,
    hipStreamAttrValue *value);
hipError_t hipStreamSetAttribute(hipStream_t stream, hipStreamAttrID attribute,
    const hipStreamAttrValue *value);
hipError_t hipStreamCopyAttributes(hipStream_t to, hipStream_t from);
hipError_t hipGraphGetId(hipGraph_t graph, unsigned int *id);
hipError_t hipGraphExecGetId(hipGraphExec_t executable, unsigned int *id);
hipError_t hipGraphNodeGetLocalId(hipGraphNode_t node, unsigned int *id);
hipError_t hipGraphNodeGetToolsId(hipGraphNode_t node, unsigned long long *id);
hipError_t hipMemGetDefaultMemPool(hipMemPool_t *pool, hipMemLocation *location,
    hipMemAllocationType type);
hipError_t hipMemGetMemPool(hipMemPool_t *pool, hipMemLocation *location, hipMemAllocationType type);
hipError_t hipMemSetMemPool(hipMemLocation *location, hipMemAllocationType type, hipMemPool_t pool);
hipError_t hipMemPrefetchBatchAsync(void **starts, size_t *sizes, size_t count,
    hipMemLocation *locations, size_t *location_starts, size_t location_count,
    unsigned long long flags, hipStream_t stream);
hipError_t hipMemDiscardBatchAsync(void **starts, size_t *sizes, size_t count,
    unsigned long long flags, hipStream_t stream);
hipError_t hipDrvMemDiscardBatchAsync(hipDeviceptr_t *starts, size_t *sizes, size_t count,
    unsigned long long flags, hipStream_t stream);
hipError_t hipMemDiscardAndPrefetchBatchAsync(void **starts, size_t *sizes, size_t count,
    hipMemLocation *locations, size_t *location_starts, size_t location_count,
    unsigned long long flags, hipStream_t stream);
hipError_t hipDrvMemDiscardAndPrefetchBatchAsync(hipDeviceptr_t *starts, size_t *sizes,
    size_t count, hipMemLocation *locations, size_t *location_starts, size_t location_count,
    unsigned long long flags, hipStream_t stream);
hipError_t hipMemcpy3DBatchAsync(size_t count, hipMemcpy3DBatchOp *copies, size_t *failed,
    unsigned long long flags, hipStream_t stream);
hipError_t hipExtMemcpyBatchAsync(void **to, void **from, size_t *sizes, size_t *swapped_sizes,
    hipExtMemcpyWait *waits, hipExtMemcpySignal *signals, size_t count,
    hipExtMemcpyAttributes *attributes, size_t *attribute_starts, size_t attribute_count,
    hipStream_t stream);
hipError_t hipMemcpyBatchAsync(void **to, void **from, size_t *sizes, size_t count,
    hipMemcpyAttributes *attributes, size_t *attribute_starts, size_t attribute_count,
    size_t *failed, hipStream_t stream);
hipError_t hipMemGetHandleForAddressRange(void *file, hipDeviceptr_t start, size_t size,
    hipMemRangeHandleType type, unsigned long long flags);
hipError_t hipStreamGetId(hipStream_t stream, unsigned long long *id);
hipError_t hipMemAdvise_v2(const void *start, size_t size, hipMemoryAdvise hint,
    hipMemLocation location);
hipError_t hipMemPrefetchAsync_v2(const void *start, size_t size, hipMemLocation location,
    unsigned int flags, hipStream_t stream);
hipError_t hipMemcpy3DPeer(hipMemcpy3DPeerParms *description);
hipError_t hipMemcpy3DPeerAsync(hipMemcpy3DPeerParms *description, hipStream_t stream);
hipError_t hipMemsetD2D8(hipDeviceptr_t to, size_t pitch, unsigned char value, size_t width,
    size_t height);
hipError_t hipMemsetD2D16(hipDeviceptr_t to, size_t pitch, unsigned short value, size_t width,
    size_t height);
hipError_t hipMemsetD2D32(hipDeviceptr_t to, size_t pitch, unsigned int value, size_t width,
    size_t height);
hipError_t hipMemsetD2D8Async(hipDeviceptr_t to, size_t pitch, unsigned char value, size_t width,
    size_t height, hipStream_t stream);
hipError_t hipMemsetD2D16Async(hipDeviceptr_t to, size_t pitch, unsigned short value, size_t width,
    size_t height, hipStream_t stream);
hipError_t hipMemsetD2D32Async(hipDeviceptr_t to, size_t pitch, unsigned int value, size_t width,
    size_t height, hipStream_t stream);
hipError_t hipModuleLoadFatBinary(hipModule_t *module, const void *image);
hipError_t hipModuleGetFunctionCount(unsigned int *count, hipModule_t module);
hipError_t hipOccupancyAvailableDynamicSMemPerBlock(size_t *dynamic_lds, const void *kernel,
    int blocks, int block_size);
hipError_t hipLaunchKernelExC(const hipLaunchConfig_t *config, const void *kernel,
    void **arguments);
hipError_t hipDrvLaunchKernelEx(const HIP_LAUNCH_CONFIG *config, hipFunction_t function,
    void **arguments, void **extra);
