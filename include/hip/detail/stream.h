/* Streams and events. */

/* Like null, but also where a program was built to make null mean the thread's stream. */
#define hipStreamLegacy ((hipStream_t)1)
#define hipStreamPerThread ((hipStream_t)2)

#define hipStreamDefault 0x00
#define hipStreamNonBlocking 0x01

#define hipEventDefault 0x0
#define hipEventBlockingSync 0x1
#define hipEventDisableTiming 0x2
#define hipEventInterprocess 0x4
#define hipEventDisableSystemFence 0x20000000
#define hipEventReleaseToDevice 0x40000000
#define hipEventReleaseToSystem 0x80000000

#define hipEventRecordDefault 0x00
#define hipEventRecordExternal 0x01
#define hipEventWaitDefault 0x00
#define hipEventWaitExternal 0x01

/* How hipStreamWaitValue32 and 64 compare. */
#define hipStreamWaitValueGte 0x0
#define hipStreamWaitValueEq 0x1
#define hipStreamWaitValueAnd 0x2
#define hipStreamWaitValueNor 0x3

typedef void (*hipHostFn_t)(void *data);
typedef void (*hipStreamCallback_t)(hipStream_t stream, hipError_t status, void *data);

typedef struct hipIpcEventHandle_st {
    char reserved[64];
} hipIpcEventHandle_t;

typedef enum hipStreamBatchMemOpType {
    hipStreamMemOpWaitValue32 = 1,
    hipStreamMemOpWriteValue32 = 2,
    hipStreamMemOpWaitValue64 = 4,
    hipStreamMemOpWriteValue64 = 5,
    hipStreamMemOpBarrier = 6,
    hipStreamMemOpFlushRemoteWrites = 3,
} hipStreamBatchMemOpType;

typedef union hipStreamBatchMemOpParams_union {
    hipStreamBatchMemOpType operation;
    struct {
        hipStreamBatchMemOpType operation;
        hipDeviceptr_t address;
        union {
            uint32_t value;
            uint64_t value64;
        };
        unsigned int flags;
        hipDeviceptr_t alias;
    } waitValue, writeValue;
    uint64_t pad[6];
} hipStreamBatchMemOpParams;

hipError_t hipStreamCreate(hipStream_t *stream);
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned int flags);
hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned int flags, int priority);
hipError_t hipExtStreamCreateWithCUMask(hipStream_t *stream, uint32_t words, const uint32_t *mask);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipDeviceGetStreamPriorityRange(int *least, int *greatest);
hipError_t hipStreamGetFlags(hipStream_t stream, unsigned int *flags);
__typeof__(hipStreamGetFlags) hipStreamGetFlags_spt;
hipError_t hipStreamGetPriority(hipStream_t stream, int *priority);
__typeof__(hipStreamGetPriority) hipStreamGetPriority_spt;
hipError_t hipStreamGetDevice(hipStream_t stream, hipDevice_t *id);
hipError_t hipExtStreamGetCUMask(hipStream_t stream, uint32_t words, uint32_t *mask);
hipError_t hipStreamQuery(hipStream_t stream);
__typeof__(hipStreamQuery) hipStreamQuery_spt;
hipError_t hipStreamSynchronize(hipStream_t stream);
__typeof__(hipStreamSynchronize) hipStreamSynchronize_spt;
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event,
    unsigned int flags WAVEHOST_DEFAULT(0));
__typeof__(hipStreamWaitEvent) hipStreamWaitEvent_spt;
hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void *data);
__typeof__(hipLaunchHostFunc) hipLaunchHostFunc_spt;
hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void *data,
    unsigned int flags);
__typeof__(hipStreamAddCallback) hipStreamAddCallback_spt;
hipError_t hipStreamWaitValue32(hipStream_t stream, void *word, uint32_t value,
    unsigned int comparison, uint32_t mask WAVEHOST_DEFAULT(0xFFFFFFFF));
hipError_t hipStreamWaitValue64(hipStream_t stream, void *word, uint64_t value,
    unsigned int comparison, uint64_t mask WAVEHOST_DEFAULT(0xFFFFFFFFFFFFFFFF));
hipError_t hipStreamWriteValue32(hipStream_t stream, void *word, uint32_t value,
    unsigned int flags);
hipError_t hipStreamWriteValue64(hipStream_t stream, void *word, uint64_t value,
    unsigned int flags);
hipError_t hipStreamBatchMemOp(hipStream_t stream, unsigned int count,
    hipStreamBatchMemOpParams *operations, unsigned int flags);
hipError_t hipEventCreate(hipEvent_t *event);
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags);
hipError_t hipEventDestroy(hipEvent_t event);
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream WAVEHOST_DEFAULT(0));
__typeof__(hipEventRecord) hipEventRecord_spt;
hipError_t hipEventRecordWithFlags(hipEvent_t event, hipStream_t stream WAVEHOST_DEFAULT(0),
    unsigned int flags WAVEHOST_DEFAULT(0));
hipError_t hipIpcGetEventHandle(hipIpcEventHandle_t *ticket, hipEvent_t event);
hipError_t hipIpcOpenEventHandle(hipEvent_t *event, hipIpcEventHandle_t ticket);
hipError_t hipEventQuery(hipEvent_t event);
hipError_t hipEventSynchronize(hipEvent_t event);
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end);
int hipGetStreamDeviceId(hipStream_t stream);
