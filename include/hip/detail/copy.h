/* Copies and fills. */

typedef enum hipMemcpyKind {
    hipMemcpyHostToHost = 0,
    hipMemcpyHostToDevice = 1,
    hipMemcpyDeviceToHost = 2,
    hipMemcpyDeviceToDevice = 3,
    hipMemcpyDefault = 4,
    hipMemcpyDeviceToDeviceNoCU = 1024,
} hipMemcpyKind;

typedef struct hipMemcpy3DParms {
    hipArray_t srcArray;
    hipPos srcPos;
    hipPitchedPtr srcPtr;
    hipArray_t dstArray;
    hipPos dstPos;
    hipPitchedPtr dstPtr;
    hipExtent extent;
    hipMemcpyKind kind;
} hipMemcpy3DParms;

/* Each side's memory type says which of its three pointers counts. */
typedef struct hip_Memcpy2D {
    size_t srcXInBytes, srcY;
    hipMemoryType srcMemoryType;
    const void *srcHost;
    hipDeviceptr_t srcDevice;
    hipArray_t srcArray;
    size_t srcPitch;
    size_t dstXInBytes, dstY;
    hipMemoryType dstMemoryType;
    void *dstHost;
    hipDeviceptr_t dstDevice;
    hipArray_t dstArray;
    size_t dstPitch, WidthInBytes, Height;
} hip_Memcpy2D;

typedef struct HIP_MEMCPY3D {
    size_t srcXInBytes, srcY, srcZ, srcLOD;
    hipMemoryType srcMemoryType;
    const void *srcHost;
    hipDeviceptr_t srcDevice;
    hipArray_t srcArray;
    size_t srcPitch, srcHeight;
    size_t dstXInBytes, dstY, dstZ, dstLOD;
    hipMemoryType dstMemoryType;
    void *dstHost;
    hipDeviceptr_t dstDevice;
    hipArray_t dstArray;
    size_t dstPitch, dstHeight, WidthInBytes, Height, Depth;
} HIP_MEMCPY3D;

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind);
__typeof__(hipMemcpy) hipMemcpy_spt;
hipError_t hipMemcpyWithStream(void *to, const void *from, size_t size, hipMemcpyKind kind,
    hipStream_t stream);
hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
    hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipMemcpyAsync) hipMemcpyAsync_spt;
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, void *from, size_t size);
hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size);
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t size);
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t size, hipStream_t stream);
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t stream);
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size,
    hipStream_t stream);
hipError_t hipMemcpyPeer(void *to, int to_id, const void *from, int from_id, size_t size);
hipError_t hipMemcpyPeerAsync(void *to, int to_id, const void *from, int from_id, size_t size,
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipMemcpyToSymbol(const void *symbol, const void *from, size_t size,
    size_t offset WAVEHOST_DEFAULT(0), hipMemcpyKind kind WAVEHOST_DEFAULT(hipMemcpyHostToDevice));
__typeof__(hipMemcpyToSymbol) hipMemcpyToSymbol_spt;
hipError_t hipMemcpyToSymbolAsync(const void *symbol, const void *from, size_t size, size_t offset,
    hipMemcpyKind kind, hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipMemcpyToSymbolAsync) hipMemcpyToSymbolAsync_spt;
hipError_t hipMemcpyFromSymbol(void *to, const void *symbol, size_t size,
    size_t offset WAVEHOST_DEFAULT(0), hipMemcpyKind kind WAVEHOST_DEFAULT(hipMemcpyDeviceToHost));
__typeof__(hipMemcpyFromSymbol) hipMemcpyFromSymbol_spt;
hipError_t hipMemcpyFromSymbolAsync(void *to, const void *symbol, size_t size, size_t offset,
    hipMemcpyKind kind, hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipMemcpyFromSymbolAsync) hipMemcpyFromSymbolAsync_spt;
hipError_t hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
    size_t height, hipMemcpyKind kind);
__typeof__(hipMemcpy2D) hipMemcpy2D_spt;
hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
    size_t width, size_t height, hipMemcpyKind kind, hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipMemcpy2DAsync) hipMemcpy2DAsync_spt;
hipError_t hipDrvMemcpy2DUnaligned(const hip_Memcpy2D *description);
hipError_t hipMemcpyParam2D(const hip_Memcpy2D *description);
hipError_t hipMemcpyParam2DAsync(const hip_Memcpy2D *description,
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipMemcpy3D(const hipMemcpy3DParms *description);
__typeof__(hipMemcpy3D) hipMemcpy3D_spt;
hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms *description,
    hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipMemcpy3DAsync) hipMemcpy3DAsync_spt;
hipError_t hipDrvMemcpy3D(const HIP_MEMCPY3D *description);
hipError_t hipDrvMemcpy3DAsync(const HIP_MEMCPY3D *description, hipStream_t stream);
hipError_t hipMemset(void *to, int value, size_t size);
__typeof__(hipMemset) hipMemset_spt;
hipError_t hipMemsetAsync(void *to, int value, size_t size, hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipMemsetAsync) hipMemsetAsync_spt;
hipError_t hipMemsetD8(hipDeviceptr_t to, unsigned char value, size_t count);
hipError_t hipMemsetD16(hipDeviceptr_t to, unsigned short value, size_t count);
hipError_t hipMemsetD32(hipDeviceptr_t to, int value, size_t count);
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count,
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipMemsetD16Async(hipDeviceptr_t to, unsigned short value, size_t count,
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count,
    hipStream_t stream WAVEHOST_DEFAULT(0));
hipError_t hipMemset2D(void *to, size_t pitch, int value, size_t width, size_t height);
__typeof__(hipMemset2D) hipMemset2D_spt;
hipError_t hipMemset2DAsync(void *to, size_t pitch, int value, size_t width, size_t height,
    hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipMemset2DAsync) hipMemset2DAsync_spt;
hipError_t hipMemset3D(hipPitchedPtr to, int value, hipExtent extent);
__typeof__(hipMemset3D) hipMemset3D_spt;
hipError_t hipMemset3DAsync(hipPitchedPtr to, int value, hipExtent extent,
    hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipMemset3DAsync) hipMemset3DAsync_spt;
