/* Memory that is allocated and freed in a stream's order. */

typedef struct ihipMemPoolHandle_t *hipMemPool_t;

/* The first three are ints, and the rest uint64_t. */
typedef enum hipMemPoolAttr {
    hipMemPoolReuseFollowEventDependencies = 1,
    hipMemPoolReuseAllowOpportunistic,
    hipMemPoolReuseAllowInternalDependencies,
    hipMemPoolAttrReleaseThreshold,
    hipMemPoolAttrReservedMemCurrent,
    hipMemPoolAttrReservedMemHigh,
    hipMemPoolAttrUsedMemCurrent,
    hipMemPoolAttrUsedMemHigh,
} hipMemPoolAttr;

typedef struct hipMemPoolProps {
    hipMemAllocationType allocType;
    hipMemAllocationHandleType handleTypes;
    hipMemLocation location;
    void *win32SecurityAttributes;
    size_t maxSize; /* Zero for no limit. */
    unsigned char reserved[56];
} hipMemPoolProps;

typedef struct hipMemPoolPtrExportData {
    unsigned char reserved[64];
} hipMemPoolPtrExportData;

hipError_t hipMallocAsync(void **pointer, size_t size, hipStream_t stream);
hipError_t hipMallocFromPoolAsync(void **pointer, size_t size, hipMemPool_t pool,
    hipStream_t stream);
hipError_t hipFreeAsync(void *pointer, hipStream_t stream);
hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t *pool, int id);
hipError_t hipDeviceGetMemPool(hipMemPool_t *pool, int id);
hipError_t hipDeviceSetMemPool(int id, hipMemPool_t pool);
hipError_t hipMemPoolCreate(hipMemPool_t *pool, const hipMemPoolProps *properties);
hipError_t hipMemPoolDestroy(hipMemPool_t pool);
hipError_t hipMemPoolTrimTo(hipMemPool_t pool, size_t bytes_to_keep);
hipError_t hipMemPoolGetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *value);
hipError_t hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *value);
hipError_t hipMemPoolGetAccess(hipMemAccessFlags *access, hipMemPool_t pool,
    hipMemLocation *location);
hipError_t hipMemPoolSetAccess(hipMemPool_t pool, const hipMemAccessDesc *grants, size_t count);
hipError_t hipMemPoolExportToShareableHandle(void *file, hipMemPool_t pool,
    hipMemAllocationHandleType type, unsigned int flags);
hipError_t hipMemPoolImportFromShareableHandle(hipMemPool_t *pool, void *file,
    hipMemAllocationHandleType type, unsigned int flags);
hipError_t hipMemPoolExportPointer(hipMemPoolPtrExportData *ticket, void *pointer);
hipError_t hipMemPoolImportPointer(void **pointer, hipMemPool_t pool,
    hipMemPoolPtrExportData *ticket);
