/* Device, pinned, registered and managed memory, and what a pointer points to. */

/* Flags of hipExtMallocWithFlags. */
#define hipDeviceMallocDefault 0x0
#define hipDeviceMallocFinegrained 0x1
#define hipMallocSignalMemory 0x2
#define hipDeviceMallocUncached 0x3
#define hipDeviceMallocContiguous 0x4

/* Flags of hipHostMalloc and hipHostAlloc. */
#define hipHostMallocDefault 0x0
#define hipHostMallocPortable 0x1
#define hipHostMallocMapped 0x2
#define hipHostMallocWriteCombined 0x4
#define hipHostMallocNumaUser 0x20000000
#define hipHostMallocCoherent 0x40000000
#define hipHostMallocNonCoherent 0x80000000
#define hipHostAllocDefault 0x0
#define hipHostAllocPortable 0x1
#define hipHostAllocMapped 0x2
#define hipHostAllocWriteCombined 0x4

/* Flags of hipHostRegister. */
#define hipHostRegisterDefault 0x0
#define hipHostRegisterPortable 0x1
#define hipHostRegisterMapped 0x2
#define hipHostRegisterIoMemory 0x4
#define hipHostRegisterReadOnly 0x08
#define hipExtHostRegisterCoarseGrained 0x8

/* Flags of hipMallocManaged and hipStreamAttachMemAsync. */
#define hipMemAttachGlobal 0x01
#define hipMemAttachHost 0x02
#define hipMemAttachSingle 0x04

#define hipIpcMemLazyEnablePeerAccess 0x01
#define HIP_IPC_HANDLE_SIZE 64

typedef struct hipIpcMemHandle_st {
    char reserved[HIP_IPC_HANDLE_SIZE];
} hipIpcMemHandle_t;

/* Widths and x count bytes, except in an array, where they count elements. */
typedef struct hipExtent {
    size_t width, height, depth;
} hipExtent;

typedef struct hipPos {
    size_t x, y, z;
} hipPos;

typedef struct hipPitchedPtr {
    void *ptr;
    size_t pitch, xsize, ysize;
} hipPitchedPtr;

static inline hipExtent make_hipExtent(size_t width, size_t height, size_t depth) {
    const hipExtent extent = {width, height, depth};
    return extent;
}

static inline hipPos make_hipPos(size_t x, size_t y, size_t z) {
    const hipPos position = {x, y, z};
    return position;
}

static inline hipPitchedPtr make_hipPitchedPtr(void *start, size_t pitch, size_t width, size_t height) {
    const hipPitchedPtr pointer = {start, pitch, width, height};
    return pointer;
}

typedef enum hipMemoryType {
    hipMemoryTypeUnregistered = 0,
    hipMemoryTypeHost = 1,
    hipMemoryTypeDevice = 2,
    hipMemoryTypeManaged = 3,
    hipMemoryTypeArray = 10,
    hipMemoryTypeUnified = 11,
} hipMemoryType;

typedef struct hipPointerAttribute_t {
    hipMemoryType type;
    int device;
    void *devicePointer, *hostPointer;
    int isManaged;
    unsigned allocationFlags;
} hipPointerAttribute_t;

typedef enum hipPointer_attribute {
    HIP_POINTER_ATTRIBUTE_CONTEXT = 1,
    HIP_POINTER_ATTRIBUTE_MEMORY_TYPE,
    HIP_POINTER_ATTRIBUTE_DEVICE_POINTER,
    HIP_POINTER_ATTRIBUTE_HOST_POINTER,
    HIP_POINTER_ATTRIBUTE_P2P_TOKENS,
    HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS,
    HIP_POINTER_ATTRIBUTE_BUFFER_ID,
    HIP_POINTER_ATTRIBUTE_IS_MANAGED,
    HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE,
    HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR,
    HIP_POINTER_ATTRIBUTE_RANGE_SIZE,
    HIP_POINTER_ATTRIBUTE_MAPPED,
    HIP_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES,
    HIP_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
    HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS,
    HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
} hipPointer_attribute;

typedef enum hipMemLocationType {
    hipMemLocationTypeInvalid = 0,
    hipMemLocationTypeDevice = 1,
} hipMemLocationType;

typedef struct hipMemLocation {
    hipMemLocationType type;
    int id;
} hipMemLocation;

typedef enum hipMemoryAdvise {
    hipMemAdviseSetReadMostly = 1,
    hipMemAdviseUnsetReadMostly = 2,
    hipMemAdviseSetPreferredLocation = 3,
    hipMemAdviseUnsetPreferredLocation = 4,
    hipMemAdviseSetAccessedBy = 5,
    hipMemAdviseUnsetAccessedBy = 6,
    hipMemAdviseSetCoarseGrain = 100,
    hipMemAdviseUnsetCoarseGrain = 101,
} hipMemoryAdvise;

typedef enum hipMemRangeAttribute {
    hipMemRangeAttributeReadMostly = 1,
    hipMemRangeAttributePreferredLocation = 2,
    hipMemRangeAttributeAccessedBy = 3,
    hipMemRangeAttributeLastPrefetchLocation = 4,
    hipMemRangeAttributeCoherencyMode = 100,
} hipMemRangeAttribute;

typedef enum hipMemRangeCoherencyMode {
    hipMemRangeCoherencyModeFineGrain = 0,
    hipMemRangeCoherencyModeCoarseGrain = 1,
    hipMemRangeCoherencyModeIndeterminate = 2,
} hipMemRangeCoherencyMode;

hipError_t hipMalloc(void **pointer, size_t size);
hipError_t hipExtMallocWithFlags(void **pointer, size_t size, unsigned int flags);
hipError_t hipMallocPitch(void **pointer, size_t *pitch, size_t width, size_t height);
hipError_t hipMemAllocPitch(hipDeviceptr_t *pointer, size_t *pitch, size_t width, size_t height,
    unsigned int element_size);
hipError_t hipMalloc3D(hipPitchedPtr *pointer, hipExtent extent);
hipError_t hipHostAlloc(void **pointer, size_t size, unsigned int flags);
hipError_t hipHostMalloc(void **pointer, size_t size, unsigned int flags);
hipError_t hipMallocHost(void **pointer, size_t size);
hipError_t hipMemAllocHost(void **pointer, size_t size);
hipError_t hipMallocManaged(void **pointer, size_t size,
    unsigned int flags WAVEHOST_DEFAULT(hipMemAttachGlobal));
hipError_t hipFree(void *pointer);
hipError_t hipFreeHost(void *pointer);
hipError_t hipHostFree(void *pointer);
hipError_t hipHostRegister(void *pointer, size_t size, unsigned int flags);
hipError_t hipHostUnregister(void *pointer);
hipError_t hipMemGetInfo(size_t *free, size_t *total);
hipError_t hipHostGetDevicePointer(void **on_device, void *on_host, unsigned int flags);
hipError_t hipHostGetFlags(unsigned int *flags, void *pointer);
hipError_t hipMemGetAddressRange(hipDeviceptr_t *start, size_t *size, hipDeviceptr_t pointer);
hipError_t hipMemPtrGetInfo(void *pointer, size_t *size);
hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *pointer);
hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute,
    hipDeviceptr_t pointer);
hipError_t hipDrvPointerGetAttributes(unsigned int count, hipPointer_attribute *attributes,
    void **values, hipDeviceptr_t pointer);
hipError_t hipPointerSetAttribute(const void *value, hipPointer_attribute attribute,
    hipDeviceptr_t pointer);
hipError_t hipMemAdvise(const void *start, size_t size, hipMemoryAdvise hint, int id);
hipError_t hipMemPrefetchAsync(const void *start, size_t size, int id,
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipStreamAttachMemAsync(hipStream_t stream, void *start, size_t size WAVEHOST_DEFAULT(0),
    unsigned int flags WAVEHOST_DEFAULT(hipMemAttachSingle));
hipError_t hipMemRangeGetAttribute(void *value, size_t value_size, hipMemRangeAttribute attribute,
    const void *start, size_t size);
hipError_t hipMemRangeGetAttributes(void **values, size_t *value_sizes,
    hipMemRangeAttribute *attributes, size_t count, const void *start, size_t size);
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *ticket, void *pointer);
hipError_t hipIpcOpenMemHandle(void **pointer, hipIpcMemHandle_t ticket, unsigned int flags);
hipError_t hipIpcCloseMemHandle(void *pointer);
