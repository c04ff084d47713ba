/* Addresses and physical memory, obtained separately and mapped to each other. */

typedef struct ihipMemGenericAllocationHandle *hipMemGenericAllocationHandle_t;

typedef enum hipMemAccessFlags {
    hipMemAccessFlagsProtNone = 0,
    hipMemAccessFlagsProtRead = 1,
    hipMemAccessFlagsProtReadWrite = 3,
} hipMemAccessFlags;

typedef struct hipMemAccessDesc {
    hipMemLocation location;
    hipMemAccessFlags flags;
} hipMemAccessDesc;

typedef enum hipMemAllocationType {
    hipMemAllocationTypeInvalid = 0,
    hipMemAllocationTypePinned = 1,
    hipMemAllocationTypeManaged = 2,
    hipMemAllocationTypeMax = 0x7fffffff,
} hipMemAllocationType;

typedef enum hipMemAllocationHandleType {
    hipMemHandleTypeNone = 0,
    hipMemHandleTypePosixFileDescriptor = 1,
    hipMemHandleTypeWin32 = 2,
    hipMemHandleTypeWin32Kmt = 4,
} hipMemAllocationHandleType;

typedef enum hipMemAllocationGranularity_flags {
    hipMemAllocationGranularityMinimum,
    hipMemAllocationGranularityRecommended,
} hipMemAllocationGranularity_flags;

typedef struct hipMemAllocationProp {
    hipMemAllocationType type;
    hipMemAllocationHandleType requestedHandleType;
    hipMemLocation location;
    void *win32HandleMetaData;
    struct {
        unsigned char compressionType, gpuDirectRDMACapable;
        unsigned short usage;
    } allocFlags;
} hipMemAllocationProp;

/* HIP 5's hipMemAllocationProp. */
typedef struct hip5MemAllocationProp {
    unsigned char compressionType;
    hipMemLocation location;
    hipMemAllocationHandleType requestedHandleType;
    hipMemAllocationType type;
    unsigned short usage;
    void *win32HandleMetaData;
} hip5MemAllocationProp;

hipError_t hipMemGetAllocationGranularity(size_t *granularity,
    const hipMemAllocationProp *properties, hipMemAllocationGranularity_flags which);
hipError_t hipMemAddressReserve(void **start, size_t size, size_t alignment, void *hint,
    unsigned long long flags);
hipError_t hipMemAddressFree(void *start, size_t size);
hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *memory, size_t size,
    const hipMemAllocationProp *properties, unsigned long long flags);
hipError_t hipMemRelease(hipMemGenericAllocationHandle_t memory);
hipError_t hipMemRetainAllocationHandle(hipMemGenericAllocationHandle_t *memory, void *address);
hipError_t hipMemGetAllocationPropertiesFromHandle(hipMemAllocationProp *properties,
    hipMemGenericAllocationHandle_t memory);
hipError_t hipMemMap(void *start, size_t size, size_t offset,
    hipMemGenericAllocationHandle_t memory, unsigned long long flags);
hipError_t hipMemUnmap(void *start, size_t size);
hipError_t hipMemSetAccess(void *start, size_t size, const hipMemAccessDesc *grants, size_t count);
hipError_t hipMemGetAccess(unsigned long long *access, const hipMemLocation *location,
    void *address);
hipError_t hipMemExportToShareableHandle(void *file, hipMemGenericAllocationHandle_t memory,
    hipMemAllocationHandleType type, unsigned long long flags);
hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t *memory, void *file,
    hipMemAllocationHandleType type);
