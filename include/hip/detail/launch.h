/* Modules, kernels and launches. */

/* Keys of a module launch's `extra` list. */
#define HIP_LAUNCH_PARAM_BUFFER_POINTER ((void *)1)
#define HIP_LAUNCH_PARAM_BUFFER_SIZE ((void *)2)
#define HIP_LAUNCH_PARAM_END ((void *)3)

#define hipOccupancyDefault 0x00
#define hipOccupancyDisableCachingOverride 0x01
#define hipCooperativeLaunchMultiDeviceNoPreSync 0x01
#define hipCooperativeLaunchMultiDeviceNoPostSync 0x02
#define hipExtAnyOrderLaunch 0x01

/* Compiler options. Loading machine code compiles nothing, so they have no effect. */
typedef unsigned int hipJitOption;

typedef struct hipFuncAttributes {
    int binaryVersion, cacheModeCA;
    size_t constSizeBytes, localSizeBytes;
    int maxDynamicSharedSizeBytes, maxThreadsPerBlock, numRegs, preferredShmemCarveout;
    int ptxVersion;
    size_t sharedSizeBytes;
} hipFuncAttributes;

typedef enum hipFuncAttribute {
    hipFuncAttributeMaxDynamicSharedMemorySize = 8,
    hipFuncAttributePreferredSharedMemoryCarveout = 9,
    hipFuncAttributeMax,
} hipFuncAttribute;

typedef enum hipFunction_attribute {
    HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
    HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
    HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES,
    HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
    HIP_FUNC_ATTRIBUTE_NUM_REGS,
    HIP_FUNC_ATTRIBUTE_PTX_VERSION,
    HIP_FUNC_ATTRIBUTE_BINARY_VERSION,
    HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA,
    HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
    HIP_FUNC_ATTRIBUTE_MAX,
} hipFunction_attribute;

typedef struct hipLaunchParams_t {
    void *func;
    dim3 gridDim, blockDim;
    void **args;
    size_t sharedMem;
    hipStream_t stream;
} hipLaunchParams;

typedef struct hipFunctionLaunchParams_t {
    hipFunction_t function;
    unsigned int gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    hipStream_t hStream;
    void **kernelParams;
} hipFunctionLaunchParams;

typedef enum hipLaunchAttributeID {
    hipLaunchAttributeAccessPolicyWindow = 1,
    hipLaunchAttributeCooperative = 2,
    hipLaunchAttributeSynchronizationPolicy = 3,
    hipLaunchAttributeClusterDimension = 4,
    hipLaunchAttributePriority = 8,
} hipLaunchAttributeID;

hipError_t hipModuleLoad(hipModule_t *module, const char *path);
hipError_t hipModuleLoadData(hipModule_t *module, const void *image);
hipError_t hipModuleLoadDataEx(hipModule_t *module, const void *image, unsigned int count,
    hipJitOption *options, void **values);
hipError_t hipModuleUnload(hipModule_t module);
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name);
hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *size, hipModule_t module,
    const char *name);
hipError_t hipGetSymbolAddress(void **address, const void *symbol);
hipError_t hipGetSymbolSize(size_t *size, const void *symbol);
hipError_t hipGetFuncBySymbol(hipFunction_t *function, const void *kernel);
hipError_t hipFuncGetAttributes(hipFuncAttributes *attributes, const void *kernel);
hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t function);
hipError_t hipFuncSetAttribute(const void *kernel, hipFuncAttribute attribute, int value);
hipError_t hipFuncSetCacheConfig(const void *kernel, hipFuncCache_t preference);
hipError_t hipFuncSetSharedMemConfig(const void *kernel, hipSharedMemConfig banks);
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, hipFunction_t kernel,
    int block_size, size_t dynamic_lds);
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel,
    int block_size, size_t dynamic_lds);
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks,
    hipFunction_t kernel, int block_size, size_t dynamic_lds, unsigned int flags);
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
    int block_size, size_t dynamic_lds, unsigned int flags WAVEHOST_DEFAULT(hipOccupancyDefault));
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int *blocks, int *block_size,
    hipFunction_t kernel, size_t dynamic_lds, int limit);
hipError_t hipOccupancyMaxPotentialBlockSize(int *blocks, int *block_size, const void *kernel,
    size_t dynamic_lds, int limit);
hipError_t hipModuleOccupancyMaxPotentialBlockSizeWithFlags(int *blocks, int *block_size,
    hipFunction_t kernel, size_t dynamic_lds, int limit, unsigned int flags);
const char *hipKernelNameRef(const hipFunction_t function);
const char *hipKernelNameRefByPtr(const void *kernel, hipStream_t stream);

hipError_t hipLaunchKernel(const void *kernel, dim3 blocks, dim3 block, void **arguments,
    size_t dynamic_lds WAVEHOST_DEFAULT(0), hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipLaunchKernel) hipLaunchKernel_spt;
hipError_t hipExtLaunchKernel(const void *kernel, dim3 blocks, dim3 block, void **arguments,
    size_t dynamic_lds, hipStream_t stream, hipEvent_t start, hipEvent_t end, int flags);
hipError_t hipLaunchCooperativeKernel(const void *kernel, dim3 blocks, dim3 block, void **arguments,
    unsigned int dynamic_lds, hipStream_t stream);
hipError_t hipLaunchCooperativeKernel_spt(const void *kernel, dim3 blocks, dim3 block,
    void **arguments, uint32_t dynamic_lds, hipStream_t stream);
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned int blocks_x,
    unsigned int blocks_y, unsigned int blocks_z, unsigned int block_x, unsigned int block_y,
    unsigned int block_z, unsigned int dynamic_lds, hipStream_t stream, void **arguments,
    void **extra);
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned int blocks_x,
    unsigned int blocks_y, unsigned int blocks_z, unsigned int block_x, unsigned int block_y,
    unsigned int block_z, unsigned int dynamic_lds, hipStream_t stream, void **arguments);
hipError_t hipExtLaunchMultiKernelMultiDevice(hipLaunchParams *grids, int count,
    unsigned int flags);
hipError_t hipLaunchCooperativeKernelMultiDevice(hipLaunchParams *grids, int count,
    unsigned int flags);
hipError_t hipModuleLaunchCooperativeKernelMultiDevice(hipFunctionLaunchParams *grids,
    unsigned int count, unsigned int flags);
hipError_t hipConfigureCall(dim3 blocks, dim3 block, size_t dynamic_lds WAVEHOST_DEFAULT(0),
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipSetupArgument(const void *value, size_t size, size_t offset);
hipError_t hipLaunchByPtr(const void *kernel);
