/* The calls that the library answers and hip_runtime_api.h leaves out. No program includes this
 * file: it gives the exports their signatures. */
#pragma once

/* Run-time compilation, and calls of HIP 5's layout, of launches and of debuggers. */

typedef unsigned int hiprtcResult, hipJitInputType;
typedef struct _hiprtcProgram *hiprtcProgram;
typedef struct ihiprtcLinkState *hiprtcLinkState;
typedef struct ihipLinkState_t *hipLinkState_t;

const char *hiprtcGetErrorString(hiprtcResult status);
hiprtcResult hiprtcVersion(int *major, int *minor);
hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *name,
    int header_count, const char **headers, const char **header_names);
hiprtcResult hiprtcDestroyProgram(hiprtcProgram *program);
hiprtcResult hiprtcAddNameExpression(hiprtcProgram program, const char *expression);
hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int option_count, const char **options);
hiprtcResult hiprtcGetLoweredName(hiprtcProgram program, const char *expression, const char **name);
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log);
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *size);
hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code);
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *size);
hiprtcResult hiprtcGetBitcode(hiprtcProgram program, char *code);
hiprtcResult hiprtcGetBitcodeSize(hiprtcProgram program, size_t *size);
hiprtcResult hiprtcLinkCreate(unsigned int count, hipJitOption *options, void **values,
    hiprtcLinkState *link);
hiprtcResult hiprtcLinkAddData(hiprtcLinkState link, hipJitInputType type, void *image, size_t size,
    const char *name, unsigned int count, hipJitOption *options, void **values);
hiprtcResult hiprtcLinkAddFile(hiprtcLinkState link, hipJitInputType type, const char *path,
    unsigned int count, hipJitOption *options, void **values);
hiprtcResult hiprtcLinkComplete(hiprtcLinkState link, void **code, size_t *size);
hiprtcResult hiprtcLinkDestroy(hiprtcLinkState link);
hipError_t hipLinkCreate(unsigned int count, hipJitOption *options, void **values,
    hipLinkState_t *link);
hipError_t hipLinkAddData(hipLinkState_t link, hipJitInputType type, void *image, size_t size,
    const char *name, unsigned int count, hipJitOption *options, void **values);
hipError_t hipLinkAddFile(hipLinkState_t link, hipJitInputType type, const char *path,
    unsigned int count, hipJitOption *options, void **values);
hipError_t hipLinkComplete(hipLinkState_t link, void **code, size_t *size);
hipError_t hipLinkDestroy(hipLinkState_t link);

hipError_t hipChooseDeviceR0000(int *id, const hipDeviceProp_tR0000 *wanted);
hipError_t hipGetDevicePropertiesR0000(hipDeviceProp_tR0000 *properties, int id);
hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t items_x, uint32_t items_y,
    uint32_t items_z, uint32_t block_x, uint32_t block_y, uint32_t block_z, size_t dynamic_lds,
    hipStream_t stream, void **arguments, void **extra, hipEvent_t start, hipEvent_t end,
    uint32_t flags);
hipError_t hipHccModuleLaunchKernel(hipFunction_t function, uint32_t items_x, uint32_t items_y,
    uint32_t items_z, uint32_t block_x, uint32_t block_y, uint32_t block_z, size_t dynamic_lds,
    hipStream_t stream, void **arguments, void **extra, hipEvent_t start, hipEvent_t end);
hipError_t __hipPushCallConfiguration(dim3 blocks, dim3 block, size_t dynamic_lds,
    hipStream_t stream);
hipError_t __hipPopCallConfiguration(dim3 *blocks, dim3 *block, size_t *dynamic_lds,
    hipStream_t *stream);
const char *amd_dbgapi_get_build_name(void);

/* The rest of texture references. */

hipError_t hipDeviceGetTexture1DLinearMaxWidth(size_t *width, const hipChannelFormatDesc *channels,
    int id);
hipError_t hipGetTextureReference(const textureReference **reference, const void *symbol);
hipError_t hipBindTexture(size_t *offset, const textureReference *reference, const void *start,
    const hipChannelFormatDesc *channels, size_t size);
hipError_t hipBindTexture2D(size_t *offset, const textureReference *reference, const void *start,
    const hipChannelFormatDesc *channels, size_t width, size_t height, size_t pitch);
hipError_t hipBindTextureToArray(const textureReference *reference, hipArray_const_t array,
    const hipChannelFormatDesc *channels);
hipError_t hipGetTextureAlignmentOffset(size_t *offset, const textureReference *reference);
hipError_t hipTexRefGetAddress(hipDeviceptr_t *start, const textureReference *reference);
hipError_t hipTexRefGetArray(hipArray_t *array, const textureReference *reference);
hipError_t hipTexRefGetAddressMode(hipTextureAddressMode *mode, const textureReference *reference,
    int axis);
hipError_t hipTexRefGetBorderColor(float *colour, const textureReference *reference);
hipError_t hipTexRefSetBorderColor(textureReference *reference, float *colour);
hipError_t hipTexRefGetFilterMode(hipTextureFilterMode *mode, const textureReference *reference);
hipError_t hipTexRefGetFlags(unsigned int *flags, const textureReference *reference);
hipError_t hipTexRefGetFormat(hipArray_Format *format, int *channels,
    const textureReference *reference);
hipError_t hipTexRefGetMaxAnisotropy(int *ratio, const textureReference *reference);
hipError_t hipTexRefSetMaxAnisotropy(textureReference *reference, unsigned int ratio);
hipError_t hipTexRefGetMipmapFilterMode(hipTextureFilterMode *mode,
    const textureReference *reference);
hipError_t hipTexRefSetMipmapFilterMode(textureReference *reference, hipTextureFilterMode mode);
hipError_t hipTexRefGetMipmapLevelBias(float *bias, const textureReference *reference);
hipError_t hipTexRefSetMipmapLevelBias(textureReference *reference, float bias);
hipError_t hipTexRefGetMipmapLevelClamp(float *low, float *high, const textureReference *reference);
hipError_t hipTexRefSetMipmapLevelClamp(textureReference *reference, float low, float high);

/* These are not built, but look at an argument or return no status. */

typedef const struct hipMipmappedArray *hipMipmappedArray_const_t;
typedef void *hipExternalSemaphore_t;
typedef struct hipExternalSemaphoreSignalParams_st hipExternalSemaphoreSignalParams;
typedef struct hipExternalSemaphoreWaitParams_st hipExternalSemaphoreWaitParams;

hipError_t hipMallocMipmappedArray(hipMipmappedArray_t *array, const hipChannelFormatDesc *channels,
    hipExtent size, unsigned int levels, unsigned int flags);
hipError_t hipFreeMipmappedArray(hipMipmappedArray_t array);
hipError_t hipMipmappedArrayDestroy(hipMipmappedArray_t array);
hipError_t hipGetMipmappedArrayLevel(hipArray_t *level, hipMipmappedArray_const_t array,
    unsigned int number);
hipError_t hipMipmappedArrayGetLevel(hipArray_t *level, hipMipmappedArray_t array,
    unsigned int number);
hipError_t hipBindTextureToMipmappedArray(const textureReference *reference,
    hipMipmappedArray_const_t array, const hipChannelFormatDesc *channels);
hipError_t hipTexRefSetMipmappedArray(textureReference *reference, struct hipMipmappedArray *array,
    unsigned int flags);
hipError_t hipTexRefGetMipMappedArray(hipMipmappedArray_t *out, const textureReference *reference);
hipError_t hipSignalExternalSemaphoresAsync(const hipExternalSemaphore_t *semaphores,
    const hipExternalSemaphoreSignalParams *values, unsigned int count, hipStream_t stream);
hipError_t hipWaitExternalSemaphoresAsync(const hipExternalSemaphore_t *semaphores,
    const hipExternalSemaphoreWaitParams *values, unsigned int count, hipStream_t stream);
const char *hipApiName(uint32_t id);
const char *hipGetCmdName(uint32_t id);
const char *amd_dbgapi_get_git_hash(void);
size_t amd_dbgapi_get_build_id(void);

/* AMD declares these nowhere. Only code that a compiler generates calls them. */

void **__hipRegisterFatBinary(const void *wrapper);
void __hipUnregisterFatBinary(void **binary);
void __hipRegisterFunction(void **binary, const void *key, char *name, const char *name_again,
    unsigned int limit, void *thread, void *group, dim3 *block, dim3 *blocks, int *wave_size);
void __hipRegisterVar(void **binary, void *key, char *name, char *name_again, int is_extern,
    size_t size, int is_constant, int is_global);
void __hipRegisterManagedVar(void **binary, void **pointer, void *first_value, const char *name,
    size_t size, unsigned int alignment);
void __hipRegisterSurface(void **binary, void *key, char *name, char *name_again, int type,
    int is_extern);
void __hipRegisterTexture(void **binary, void *key, char *name, char *name_again, int type,
    int is_normalized, int is_extern);
float __gnu_h2f_ieee(unsigned short bits);
unsigned short __gnu_f2h_ieee(float value);
