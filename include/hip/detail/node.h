/* The kinds of node in a graph. Every parameter is copied, kernel arguments included. */

#define hipKernelNodeAttrID hipLaunchAttributeID
#define hipKernelNodeAttrValue hipLaunchAttributeValue
#define hipKernelNodeAttributeAccessPolicyWindow hipLaunchAttributeAccessPolicyWindow
#define hipKernelNodeAttributeCooperative hipLaunchAttributeCooperative
#define hipKernelNodeAttributePriority hipLaunchAttributePriority

/* HIP 5 counted from 1. */
typedef enum hipGraphNodeType {
    hipGraphNodeTypeKernel,
    hipGraphNodeTypeMemcpy,
    hipGraphNodeTypeMemset,
    hipGraphNodeTypeHost,
    hipGraphNodeTypeGraph,
    hipGraphNodeTypeEmpty,
    hipGraphNodeTypeWaitEvent,
    hipGraphNodeTypeEventRecord,
    hipGraphNodeTypeExtSemaphoreSignal,
    hipGraphNodeTypeExtSemaphoreWait,
    hipGraphNodeTypeMemAlloc,
    hipGraphNodeTypeMemFree,
    hipGraphNodeTypeMemcpyFromSymbol,
    hipGraphNodeTypeMemcpyToSymbol,
    hipGraphNodeTypeBatchMemOp,
    hipGraphNodeTypeCount,
} hipGraphNodeType;

typedef enum hipAccessProperty {
    hipAccessPropertyNormal,
    hipAccessPropertyStreaming,
    hipAccessPropertyPersisting,
} hipAccessProperty;

typedef struct hipAccessPolicyWindow {
    void *base_ptr;
    hipAccessProperty hitProp;
    float hitRatio;
    hipAccessProperty missProp;
    size_t num_bytes;
} hipAccessPolicyWindow;

typedef union hipLaunchAttributeValue {
    hipAccessPolicyWindow accessPolicyWindow;
    int cooperative, priority;
} hipLaunchAttributeValue;

typedef struct hipKernelNodeParams {
    dim3 blockDim;
    void **extra;
    void *func;
    dim3 gridDim;
    void **kernelParams;
    unsigned int sharedMemBytes;
} hipKernelNodeParams;

/* The width counts elements. */
typedef struct hipMemsetParams {
    void *dst;
    unsigned int elementSize;
    size_t height, pitch;
    unsigned int value;
    size_t width;
} hipMemsetParams;

/* HIP 7's driver-style calls take hipMemsetParams instead. */
typedef struct HIP_MEMSET_NODE_PARAMS {
    hipDeviceptr_t dst;
    size_t pitch;
    unsigned int value, elementSize;
    size_t width, height;
} HIP_MEMSET_NODE_PARAMS;

typedef struct hipHostNodeParams {
    hipHostFn_t fn;
    void *userData;
} hipHostNodeParams;

typedef struct hipMemAllocNodeParams {
    hipMemPoolProps poolProps;
    const hipMemAccessDesc *accessDescs;
    size_t accessDescCount, bytesize;
    void *dptr; /* A result: the address, which is the same in every launch. */
} hipMemAllocNodeParams;

typedef struct hipBatchMemOpNodeParams {
    hipCtx_t ctx;
    unsigned int count;
    hipStreamBatchMemOpParams *paramArray;
    unsigned int flags;
} hipBatchMemOpNodeParams;

typedef struct hipMemcpyNodeParams {
    int flags, reserved[3];
    hipMemcpy3DParms copyParams;
} hipMemcpyNodeParams;

typedef struct hipChildGraphNodeParams { hipGraph_t graph; } hipChildGraphNodeParams;
typedef struct hipEventWaitNodeParams { hipEvent_t event; } hipEventWaitNodeParams;
typedef struct hipEventRecordNodeParams { hipEvent_t event; } hipEventRecordNodeParams;
typedef struct hipMemFreeNodeParams { void *dptr; } hipMemFreeNodeParams;

typedef struct hipGraphNodeParams {
    hipGraphNodeType type;
    int reserved0[3];
    union {
        long long reserved1[29];
        hipKernelNodeParams kernel;
        hipMemcpyNodeParams memcpy;
        hipMemsetParams memset;
        hipHostNodeParams host;
        hipChildGraphNodeParams graph;
        hipEventWaitNodeParams eventWait;
        hipEventRecordNodeParams eventRecord;
        hipMemAllocNodeParams alloc;
        hipMemFreeNodeParams free;
    };
    long long reserved2;
} hipGraphNodeParams;

hipError_t hipGraphNodeGetType(hipGraphNode_t node, hipGraphNodeType *type);
hipError_t hipGraphNodeGetEnabled(hipGraphExec_t executable, hipGraphNode_t node,
    unsigned int *enabled);
hipError_t hipGraphNodeSetEnabled(hipGraphExec_t executable, hipGraphNode_t node,
    unsigned int enabled);
hipError_t hipGraphAddEmptyNode(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after,
    size_t after_count);
hipError_t hipGraphAddNode(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after,
    size_t after_count, hipGraphNodeParams *parameters);
hipError_t hipGraphNodeSetParams(hipGraphNode_t node, hipGraphNodeParams *parameters);
hipError_t hipGraphExecNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    hipGraphNodeParams *parameters);

hipError_t hipGraphAddKernelNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, const hipKernelNodeParams *parameters);
hipError_t hipGraphKernelNodeSetParams(hipGraphNode_t node, const hipKernelNodeParams *parameters);
hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    const hipKernelNodeParams *parameters);
hipError_t hipGraphKernelNodeGetParams(hipGraphNode_t node, hipKernelNodeParams *parameters);
hipError_t hipGraphKernelNodeGetAttribute(hipGraphNode_t node, hipLaunchAttributeID attribute,
    hipLaunchAttributeValue *value);
hipError_t hipGraphKernelNodeSetAttribute(hipGraphNode_t node, hipLaunchAttributeID attribute,
    const hipLaunchAttributeValue *value);
hipError_t hipGraphKernelNodeCopyAttributes(hipGraphNode_t from, hipGraphNode_t to);

hipError_t hipGraphAddMemcpyNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, const hipMemcpy3DParms *parameters);
hipError_t hipGraphMemcpyNodeSetParams(hipGraphNode_t node, const hipMemcpy3DParms *parameters);
hipError_t hipGraphExecMemcpyNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    hipMemcpy3DParms *parameters);
hipError_t hipGraphMemcpyNodeGetParams(hipGraphNode_t node, hipMemcpy3DParms *parameters);
hipError_t hipGraphAddMemcpyNode1D(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, void *to, const void *from, size_t size,
    hipMemcpyKind kind);
hipError_t hipGraphMemcpyNodeSetParams1D(hipGraphNode_t node, void *to, const void *from,
    size_t size, hipMemcpyKind kind);
hipError_t hipGraphExecMemcpyNodeSetParams1D(hipGraphExec_t executable, hipGraphNode_t node,
    void *to, const void *from, size_t size, hipMemcpyKind kind);
hipError_t hipGraphAddMemcpyNodeToSymbol(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, const void *symbol, const void *from,
    size_t size, size_t offset, hipMemcpyKind kind);
hipError_t hipGraphMemcpyNodeSetParamsToSymbol(hipGraphNode_t node, const void *symbol,
    const void *from, size_t size, size_t offset, hipMemcpyKind kind);
hipError_t hipGraphExecMemcpyNodeSetParamsToSymbol(hipGraphExec_t executable, hipGraphNode_t node,
    const void *symbol, const void *from, size_t size, size_t offset, hipMemcpyKind kind);
hipError_t hipGraphAddMemcpyNodeFromSymbol(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, void *to, const void *symbol, size_t size,
    size_t offset, hipMemcpyKind kind);
hipError_t hipGraphMemcpyNodeSetParamsFromSymbol(hipGraphNode_t node, void *to, const void *symbol,
    size_t size, size_t offset, hipMemcpyKind kind);
hipError_t hipGraphExecMemcpyNodeSetParamsFromSymbol(hipGraphExec_t executable, hipGraphNode_t node,
    void *to, const void *symbol, size_t size, size_t offset, hipMemcpyKind kind);
hipError_t hipDrvGraphAddMemcpyNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, const HIP_MEMCPY3D *parameters,
    hipCtx_t context);
hipError_t hipDrvGraphMemcpyNodeSetParams(hipGraphNode_t node, const HIP_MEMCPY3D *parameters);
hipError_t hipDrvGraphExecMemcpyNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    const HIP_MEMCPY3D *parameters, hipCtx_t context);
hipError_t hipDrvGraphMemcpyNodeGetParams(hipGraphNode_t node, HIP_MEMCPY3D *parameters);

hipError_t hipGraphAddMemsetNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, const hipMemsetParams *parameters);
hipError_t hipGraphMemsetNodeSetParams(hipGraphNode_t node, const hipMemsetParams *parameters);
hipError_t hipGraphExecMemsetNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    const hipMemsetParams *parameters);
hipError_t hipGraphMemsetNodeGetParams(hipGraphNode_t node, hipMemsetParams *parameters);
hipError_t hipDrvGraphAddMemsetNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, const HIP_MEMSET_NODE_PARAMS *parameters,
    hipCtx_t context);
hipError_t hipDrvGraphExecMemsetNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    const HIP_MEMSET_NODE_PARAMS *parameters, hipCtx_t context);

hipError_t hipGraphAddHostNode(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *after,
    size_t after_count, const hipHostNodeParams *parameters);
hipError_t hipGraphHostNodeSetParams(hipGraphNode_t node, const hipHostNodeParams *parameters);
hipError_t hipGraphExecHostNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    const hipHostNodeParams *parameters);
hipError_t hipGraphHostNodeGetParams(hipGraphNode_t node, hipHostNodeParams *parameters);

hipError_t hipGraphAddBatchMemOpNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, const hipBatchMemOpNodeParams *parameters);
hipError_t hipGraphBatchMemOpNodeSetParams(hipGraphNode_t node,
    hipBatchMemOpNodeParams *parameters);
hipError_t hipGraphExecBatchMemOpNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    const hipBatchMemOpNodeParams *parameters);
hipError_t hipGraphBatchMemOpNodeGetParams(hipGraphNode_t node,
    hipBatchMemOpNodeParams *parameters);

hipError_t hipGraphAddEventRecordNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, hipEvent_t event);
hipError_t hipGraphEventRecordNodeSetEvent(hipGraphNode_t node, hipEvent_t event);
hipError_t hipGraphExecEventRecordNodeSetEvent(hipGraphExec_t executable, hipGraphNode_t node,
    hipEvent_t event);
hipError_t hipGraphEventRecordNodeGetEvent(hipGraphNode_t node, hipEvent_t *event);
hipError_t hipGraphAddEventWaitNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, hipEvent_t event);
hipError_t hipGraphEventWaitNodeSetEvent(hipGraphNode_t node, hipEvent_t event);
hipError_t hipGraphExecEventWaitNodeSetEvent(hipGraphExec_t executable, hipGraphNode_t node,
    hipEvent_t event);
hipError_t hipGraphEventWaitNodeGetEvent(hipGraphNode_t node, hipEvent_t *event);

hipError_t hipGraphAddChildGraphNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, hipGraph_t child);
hipError_t hipGraphExecChildGraphNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
    hipGraph_t child);
hipError_t hipGraphChildGraphNodeGetGraph(hipGraphNode_t node, hipGraph_t *child);

hipError_t hipGraphAddMemAllocNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, hipMemAllocNodeParams *parameters);
hipError_t hipGraphMemAllocNodeGetParams(hipGraphNode_t node, hipMemAllocNodeParams *parameters);
hipError_t hipGraphAddMemFreeNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, void *pointer);
hipError_t hipDrvGraphAddMemFreeNode(hipGraphNode_t *node, hipGraph_t graph,
    const hipGraphNode_t *after, size_t after_count, hipDeviceptr_t pointer);
hipError_t hipGraphMemFreeNodeGetParams(hipGraphNode_t node, void *pointer);
