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
    hipDeviceAttributePciChipId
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
/* Options and attributes that have no effect. */
typedef unsigned int hipLibraryOption;
typedef struct hipMemcpyAttributes hipMemcpyAttributes;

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
