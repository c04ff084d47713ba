/* Arrays: device memory that holds an image. */

#define hipArrayDefault 0x00
#define hipArrayLayered 0x01
#define hipArraySurfaceLoadStore 0x02
#define hipArrayCubemap 0x04
#define hipArrayTextureGather 0x08

typedef const struct hipArray *hipArray_const_t;

typedef enum hipChannelFormatKind {
    hipChannelFormatKindSigned,
    hipChannelFormatKindUnsigned,
    hipChannelFormatKindFloat,
    hipChannelFormatKindNone,
} hipChannelFormatKind;

/* The bits in each channel of a texel. */
typedef struct hipChannelFormatDesc {
    int x, y, z, w;
    hipChannelFormatKind f;
} hipChannelFormatDesc;

typedef enum hipArray_Format {
    HIP_AD_FORMAT_UNSIGNED_INT8 = 0x01,
    HIP_AD_FORMAT_UNSIGNED_INT16 = 0x02,
    HIP_AD_FORMAT_UNSIGNED_INT32 = 0x03,
    HIP_AD_FORMAT_SIGNED_INT8 = 0x08,
    HIP_AD_FORMAT_SIGNED_INT16 = 0x09,
    HIP_AD_FORMAT_SIGNED_INT32 = 0x0a,
    HIP_AD_FORMAT_HALF = 0x10,
    HIP_AD_FORMAT_FLOAT = 0x20,
} hipArray_Format;

/* Sizes count texels, and are zero along an axis that the array lacks. Depth also counts layers. */
typedef struct HIP_ARRAY_DESCRIPTOR {
    size_t Width, Height;
    hipArray_Format Format;
    unsigned int NumChannels;
} HIP_ARRAY_DESCRIPTOR;

typedef struct HIP_ARRAY3D_DESCRIPTOR {
    size_t Width, Height, Depth;
    hipArray_Format Format;
    unsigned int NumChannels, Flags;
} HIP_ARRAY3D_DESCRIPTOR;

hipChannelFormatDesc hipCreateChannelDesc(int x, int y, int z, int w, hipChannelFormatKind kind);
hipError_t hipMallocArray(hipArray_t *array, const hipChannelFormatDesc *channels, size_t width,
    size_t height WAVEHOST_DEFAULT(0), unsigned int flags WAVEHOST_DEFAULT(hipArrayDefault));
hipError_t hipMalloc3DArray(hipArray_t *array, const hipChannelFormatDesc *channels, hipExtent size,
    unsigned int flags);
hipError_t hipArrayCreate(hipArray_t *array, const HIP_ARRAY_DESCRIPTOR *description);
hipError_t hipArray3DCreate(hipArray_t *array, const HIP_ARRAY3D_DESCRIPTOR *description);
hipError_t hipFreeArray(hipArray_t array);
hipError_t hipArrayDestroy(hipArray_t array);
hipError_t hipGetChannelDesc(hipChannelFormatDesc *channels, hipArray_const_t array);
hipError_t hipArrayGetInfo(hipChannelFormatDesc *channels, hipExtent *size, unsigned int *flags,
    hipArray_t array);
hipError_t hipArrayGetDescriptor(HIP_ARRAY_DESCRIPTOR *description, hipArray_t array);
hipError_t hipArray3DGetDescriptor(HIP_ARRAY3D_DESCRIPTOR *description, hipArray_t array);

/* In these copies, x, widths and sizes count bytes. */
hipError_t hipMemcpy2DToArray(hipArray_t to, size_t x, size_t y, const void *from, size_t pitch,
    size_t width, size_t height, hipMemcpyKind kind);
hipError_t hipMemcpy2DToArrayAsync(hipArray_t to, size_t x, size_t y, const void *from,
    size_t pitch, size_t width, size_t height, hipMemcpyKind kind,
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipMemcpy2DFromArray(void *to, size_t pitch, hipArray_const_t from, size_t x, size_t y,
    size_t width, size_t height, hipMemcpyKind kind);
hipError_t hipMemcpy2DFromArrayAsync(void *to, size_t pitch, hipArray_const_t from, size_t x,
    size_t y, size_t width, size_t height, hipMemcpyKind kind,
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipMemcpy2DArrayToArray(hipArray_t to, size_t to_x, size_t to_y, hipArray_const_t from,
    size_t from_x, size_t from_y, size_t width, size_t height, hipMemcpyKind kind);
hipError_t hipMemcpyToArray(hipArray_t to, size_t x, size_t y, const void *from, size_t size,
    hipMemcpyKind kind);
hipError_t hipMemcpyFromArray(void *to, hipArray_const_t from, size_t x, size_t y, size_t size,
    hipMemcpyKind kind);
hipError_t hipMemcpyHtoA(hipArray_t to, size_t x, const void *from, size_t size);
hipError_t hipMemcpyHtoAAsync(hipArray_t to, size_t x, const void *from, size_t size,
    hipStream_t stream);
hipError_t hipMemcpyDtoA(hipArray_t to, size_t x, hipDeviceptr_t from, size_t size);
hipError_t hipMemcpyAtoH(void *to, hipArray_t from, size_t x, size_t size);
hipError_t hipMemcpyAtoHAsync(void *to, hipArray_t from, size_t x, size_t size,
    hipStream_t stream);
hipError_t hipMemcpyAtoD(hipDeviceptr_t to, hipArray_t from, size_t x, size_t size);
hipError_t hipMemcpyAtoA(hipArray_t to, size_t to_x, hipArray_t from, size_t from_x, size_t size);
