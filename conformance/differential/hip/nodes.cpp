// Each kind of node: added, read back, changed in its graph and in an executable, and run.

#include "graph.h"

#include <memory>

namespace {

// The kinds of memory in a step's copies. AMD's runtime loses a change from one to another.
Memory to_kind, from_kind;

// A kind is a class whose constructor draws a node's parameters. It has the calls that take them,
// and says what has become of the memory that they name.
template <class Kind> void exercise() {
    Graph graph;
    for (Memory *kind : {&to_kind, &from_kind}) *kind = one_of({pageable, pinned, on_device, on_device});
    // All that outlasts the step is made first, since an allowed difference may cut it short.
    Kind first;
    const auto second = one_in(2) ? std::make_unique<Kind>() : nullptr, third = one_in(2) ? std::make_unique<Kind>() : nullptr;
    hipStream_t stream = some_stream();
    hipGraphNode_t node;
    std::vector<Call> calls = {first.add(or_null(&node), or_null(graph.handle))};
    if (!calls[0]) return;
    // AMD's runtime adds some copies with a wrong direction, and then cannot run them.
    if constexpr (requires { first.direction; })
        if (!first.direction.is_right) return;
    if (second) calls.push_back(second->set(or_null(node)));
    CALL(hipGraphNodeGetType, node, Out<hipGraphNodeType>("type"));
    Kind::get(or_null(node));
    Executable executable(graph.handle);
    if (third) calls.push_back(third->set_in(or_null(executable.handle), or_null(node)));
    executable.run(stream);
    joint_effect(calls, "data", first.outcome() + (second ? second->outcome() : "") + (third ? third->outcome() : ""));
}

// The three calls, which have the same arguments after their handles. `remark()` describes those.
#define CALLS(adder, setter, executable_setter, ...) \
    Call add(hipGraphNode_t *node, hipGraph_t graph) { return remark(), CALL(adder, node, graph, nullptr, 0, __VA_ARGS__); } \
    Call set(hipGraphNode_t node) { return remark(), CALL(setter, node, __VA_ARGS__); } \
    Call set_in(hipGraphExec_t executable, hipGraphNode_t node) { return remark(), CALL(executable_setter, executable, node, __VA_ARGS__); }

#define GETTER(getter, Parameters, ...) \
    static void get(hipGraphNode_t node) { \
        Parameters it = {}; \
        if (Call call = CALL(getter, node, or_null(&it))) call.effect("parameters", __VA_ARGS__); \
    }

hipCtx_t context() { return FETCH(hipCtx_t, hipCtxGetCurrent(&got)); }

struct Kernel {
    Buffer &buffer = some_words();
    Mix mix = Mix(buffer.start, 1 + draw_below(32));
    size_t size = sizeof mix.values;
    void *extra[5] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &mix.values, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    hipKernelNodeParams &parameters = mix.parameters;

    Kernel() {
        parameters.gridDim = dim3(1 + draw_below(2)), parameters.blockDim = dim3(one_of({16, 32}));
        parameters.sharedMemBytes = one_of({0, 100});
        if (one_in(4)) parameters.extra = extra, parameters.kernelParams = nullptr;
        switch (draw_below(20)) {
        case 0: parameters.func = nullptr; break;
        case 1: parameters.gridDim = one_of({dim3(0), dim3(1, 1, 0)}); break;
        case 2: parameters.blockDim = one_of({dim3(0), dim3(1025)}); break;
        case 3: parameters.sharedMemBytes = 1 << 20; break;
        case 4: parameters.kernelParams = parameters.extra ? mix.arguments : nullptr; break;
        }
    }

    static std::string describe(const hipKernelNodeParams &it) {
        const void *addend = it.kernelParams ? it.kernelParams[2] : it.extra ? &static_cast<MixArguments *>(it.extra[1])->addend : nullptr;
        return text(it.func == mix_kernel) + " " + text(it.gridDim) + " " + text(it.blockDim) + " " + text(it.sharedMemBytes) +
               (it.kernelParams ? " list" : "") + (it.extra ? " extra" : "") + (addend ? " " + digest(addend, 4) : "");
    }

    void remark() const { note(describe(parameters)); }
    std::string outcome() const { return buffer.changes(); }
    CALLS(hipGraphAddKernelNode, hipGraphKernelNodeSetParams, hipGraphExecKernelNodeSetParams, or_null(&parameters))
    GETTER(hipGraphKernelNodeGetParams, hipKernelNodeParams, describe(it))
};

struct Direction {
    hipMemcpyKind kind;
    bool is_right;

    Direction(Memory to, Memory from, bool has_symbol = false) {
        const hipMemcpyKind exact = true_kind(to, from);
        kind = usually(one_in(2) ? exact : hipMemcpyDefault, {hipMemcpyKind(draw_below(4)), hipMemcpyKind(9)});
        is_right = kind == exact || kind == hipMemcpyDefault;
        // AMD's runtime crashes if it must work out the direction between a symbol and pageable memory.
        if (has_symbol && (to | from) & pageable && is_right) kind = exact;
    }
};

// Two buffers that no other copy of the step has.
struct Sides {
    size_t size;
    Buffer &to, &from;
    Direction direction = {to.kind, from.kind};

    Sides(size_t bytes, Memory source) : size(bytes), to(fresh(to_kind)), from(fresh(source)) {}

    Buffer &fresh(Memory memory) const { return scrambled(new_buffer(memory, size + 16)); }
    void remark() const {}
    std::string outcome() const { return to.changes(); }
};

struct LinearCopy : Sides {
    LinearCopy() : Sides(1 + draw_below(300), from_kind) {}

    char *start(const Buffer &buffer) const { return or_null(buffer.somewhere(size)); }
    size_t count() const { return usually(size, {0}); }
    CALLS(hipGraphAddMemcpyNode1D, hipGraphMemcpyNodeSetParams1D, hipGraphExecMemcpyNodeSetParams1D, start(to), start(from), count(), direction.kind)
    static void get(hipGraphNode_t) {}
};

struct Box : Sides {
    static constexpr size_t pitch = 64, rows = 4, slices = 3;
    hipExtent extent = {usually<size_t>(1 + draw_below(40), {pitch, pitch + 1}), 1 + draw_below(rows - 1), 1 + draw_below(slices - 1)};
    hipPos to_place = place(), from_place = place();

    // AMD's runtime ignores the pitches between two pageable buffers, and crashes on unaligned rows.
    Box() : Sides(pitch * rows * slices, to_kind & from_kind & pageable ? pinned : from_kind) {}
    static hipPos place() { return one_in(2) ? hipPos{} : hipPos{4 * draw_below(5), draw_below(2), draw_below(2)}; }
};

struct SolidCopy : Box {
    hipMemcpy3DParms parameters = {};

    SolidCopy() {
        parameters.dstPtr = {or_null(to.start), pitch, pitch, rows}, parameters.dstPos = to_place;
        parameters.srcPtr = {or_null(from.start), pitch, usually(pitch, {pitch + 1}), rows}, parameters.srcPos = from_place;
        parameters.extent = extent, parameters.kind = direction.kind;
    }

    static std::string describe(const hipMemcpy3DParms &it) {
        return phrase(it.extent, "to", it.dstPtr, it.dstPos, "from", it.srcPtr, it.srcPos, "kind", it.kind);
    }

    void remark() const { note(describe(parameters)); }
    CALLS(hipGraphAddMemcpyNode, hipGraphMemcpyNodeSetParams, hipGraphExecMemcpyNodeSetParams, or_null(&parameters))
    GETTER(hipGraphMemcpyNodeGetParams, hipMemcpy3DParms, describe(it))
};

struct DriverCopy : Box {
    HIP_MEMCPY3D parameters = {};

    DriverCopy() {
        auto &it = parameters;
        auto type = [](const Buffer &buffer) { return buffer.kind == on_device ? hipMemoryTypeDevice : hipMemoryTypeHost; };
        it.dstMemoryType = type(to), it.srcMemoryType = type(from);
        (to.kind == on_device ? it.dstDevice : it.dstHost) = or_null(to.start);
        from.kind == on_device ? it.srcDevice = from.start : it.srcHost = from.start;
        it.dstPitch = it.srcPitch = pitch, it.dstHeight = it.srcHeight = rows;
        it.dstXInBytes = to_place.x, it.dstY = to_place.y, it.dstZ = to_place.z;
        it.srcXInBytes = from_place.x, it.srcY = from_place.y, it.srcZ = from_place.z;
        it.WidthInBytes = extent.width, it.Height = extent.height, it.Depth = extent.depth;
    }

    static std::string describe(const HIP_MEMCPY3D &it) {
        return phrase(hipExtent{it.WidthInBytes, it.Height, it.Depth}, "to", it.dstHost ? it.dstHost : it.dstDevice,
                      hipPos{it.dstXInBytes, it.dstY, it.dstZ}, "from", it.srcHost ? it.srcHost : it.srcDevice,
                      hipPos{it.srcXInBytes, it.srcY, it.srcZ});
    }

    void remark() const { note(describe(parameters)); }
    Call add(hipGraphNode_t *node, hipGraph_t graph) { return remark(), CALL(hipDrvGraphAddMemcpyNode, node, graph, nullptr, 0, or_null(&parameters), or_null(context())); }
    Call set(hipGraphNode_t node) { return remark(), CALL(hipDrvGraphMemcpyNodeSetParams, node, or_null(&parameters)); }
    Call set_in(hipGraphExec_t executable, hipGraphNode_t node) { return remark(), CALL(hipDrvGraphExecMemcpyNodeSetParams, executable, node, &parameters, context()); }
    GETTER(hipDrvGraphMemcpyNodeGetParams, HIP_MEMCPY3D, describe(it))
};

struct Symbol {
    // How much of the variable is used.
    static constexpr size_t part = 64;
    size_t size = 1 + draw_below(part / 2), offset = usually(draw_below(part / 2), {1 << 20});
    Buffer &buffer = scrambled(new_buffer(to_kind, size));

    Symbol() {
        char bytes[part];
        write_pattern(bytes, sizeof bytes, draw());
        MUST(hipMemcpyToSymbol(device_variable, bytes, sizeof bytes, 0, hipMemcpyHostToDevice));
    }

    void remark() const {}
    size_t count() const { return usually(size, {0}); }
    static void get(hipGraphNode_t) {}

    std::string outcome() const {
        char bytes[part];
        MUST(hipMemcpyFromSymbol(bytes, device_variable, sizeof bytes, 0, hipMemcpyDeviceToHost));
        return buffer.changes() + digest(bytes, sizeof bytes);
    }
};

struct ToSymbol : Symbol {
    Direction direction = {on_device, buffer.kind, true};

    CALLS(hipGraphAddMemcpyNodeToSymbol, hipGraphMemcpyNodeSetParamsToSymbol, hipGraphExecMemcpyNodeSetParamsToSymbol,
          or_null(device_variable), static_cast<const void *>(or_null(buffer.start)), count(), offset, direction.kind)
};

struct FromSymbol : Symbol {
    Direction direction = {buffer.kind, on_device, true};

    CALLS(hipGraphAddMemcpyNodeFromSymbol, hipGraphMemcpyNodeSetParamsFromSymbol, hipGraphExecMemcpyNodeSetParamsFromSymbol,
          or_null(buffer.start), or_null(device_variable), count(), offset, direction.kind)
};

template <class Parameters> struct FillOf {
    Parameters parameters = {};
    // 6.4 fills what the host can reach while it instantiates, and only the first row.
    Buffer &buffer = scrambled(some_buffer(usually<unsigned>(HIP_VERSION_MAJOR < 7 ? on_device : kernel_memory, {pageable}), 1000));

    FillOf() {
        auto &it = parameters;
        it.elementSize = usually(one_of({1u, 2u, 4u}), {0, 3}), it.value = draw();
        it.width = usually<size_t>(one_of({8, 16}), {0}), it.height = usually<size_t>(one_of({1, 1, 3}), {0});
        // AMD's runtime writes past shorter rows of wide elements.
        if (it.width && it.height > 1 && it.elementSize > 1) it.width = 16;
        it.pitch = usually<size_t>(64, {0, 4});
        it.dst = or_null(buffer.somewhere(200, 4));
    }

    template <class Any> static std::string describe(const Any &it) {
        return text(it.width) + "x" + text(it.height) + " of " + text(it.elementSize) + " pitch " + text(it.pitch) + " at " + text(it.dst) + " value " + text(it.value);
    }

    void remark() const { note(describe(parameters)); }
    std::string outcome() const { return buffer.changes(); }
    GETTER(hipGraphMemsetNodeGetParams, hipMemsetParams, describe(it))
};

struct Fill : FillOf<hipMemsetParams> {
    CALLS(hipGraphAddMemsetNode, hipGraphMemsetNodeSetParams, hipGraphExecMemsetNodeSetParams, or_null(&parameters))
};

#if HIP_VERSION_MAJOR >= 7
struct DriverFill : FillOf<hipMemsetParams> {
#else
struct DriverFill : FillOf<HIP_MEMSET_NODE_PARAMS> {
#endif
    Call add(hipGraphNode_t *node, hipGraph_t graph) { return remark(), CALL(hipDrvGraphAddMemsetNode, node, graph, nullptr, 0, or_null(&parameters), context()); }
    Call set(hipGraphNode_t node) { return CALL(hipGraphMemsetNodeSetParams, node, nullptr); }
    Call set_in(hipGraphExec_t executable, hipGraphNode_t node) { return remark(), CALL(hipDrvGraphExecMemsetNodeSetParams, executable, node, or_null(&parameters), context()); }
};

struct Host {
    Buffer &buffer = scrambled(some_buffer(pageable, sizeof(unsigned)));
    hipHostNodeParams parameters = {or_null(mix_on_host), buffer.start};

    void remark() const { note(parameters.fn ? "function" : "no function"); }
    std::string outcome() const { return buffer.changes(); }
    CALLS(hipGraphAddHostNode, hipGraphHostNodeSetParams, hipGraphExecHostNodeSetParams, or_null(&parameters))
    GETTER(hipGraphHostNodeGetParams, hipHostNodeParams, text(it.fn == mix_on_host) + text(it.userData))
};

// A new event, so that its time shows whether it has been recorded.
struct Marker {
    hipEvent_t event = FETCH(hipEvent_t, hipEventCreate(&got));

    Marker() { adopt(event, "timed"); }
    void remark() const {}

    std::string outcome() const {
        float time;
        return text(hipEventElapsedTime(&time, event, event));
    }
};

struct Record : Marker {
    CALLS(hipGraphAddEventRecordNode, hipGraphEventRecordNodeSetEvent, hipGraphExecEventRecordNodeSetEvent, or_null(event))
    GETTER(hipGraphEventRecordNodeGetEvent, hipEvent_t, it)
};

struct Wait : Marker {
    Wait() { MUST(hipEventRecord(event, some_stream())); }
    CALLS(hipGraphAddEventWaitNode, hipGraphEventWaitNodeSetEvent, hipGraphExecEventWaitNodeSetEvent, or_null(event))
    GETTER(hipGraphEventWaitNodeGetEvent, hipEvent_t, it)
};

struct Values {
    Buffer &buffer = some_words();
    hipStreamBatchMemOpParams entries[2] = {};
    hipBatchMemOpNodeParams parameters = {context(), one_of({1u, 2u}), entries, usually(0u, {1})};

    Values() {
        for (int index : {0, 1}) {
            auto &write = entries[index].writeValue;
            write.operation = one_of({hipStreamMemOpWriteValue32, hipStreamMemOpWriteValue64});
            write.address = buffer.start + 8 * index, write.value64 = draw();
        }
    }

    void remark() const { note("flags", parameters.flags); }
    std::string outcome() const { return buffer.changes(); }
    CALLS(hipGraphAddBatchMemOpNode, hipGraphBatchMemOpNodeSetParams, hipGraphExecBatchMemOpNodeSetParams, or_null(&parameters))
    GETTER(hipGraphBatchMemOpNodeGetParams, hipBatchMemOpNodeParams, text(it.count) + " " + text(it.flags) + " " + text(it.paramArray->writeValue.address))
};

struct Child {
    Buffer &buffer = some_words();
    Graph graph;
    hipGraphNode_t first = Mix(buffer.start, 32).add_to(graph.handle);

    Child() { if (one_in(5)) Mix(buffer.start, 8).add_to(graph.handle, {first}); }

    std::string outcome() const { return buffer.changes(); }
    Call add(hipGraphNode_t *node, hipGraph_t parent) { return CALL(hipGraphAddChildGraphNode, node, parent, nullptr, 0, or_null(graph.handle)); }
    Call set_in(hipGraphExec_t executable, hipGraphNode_t node) { return CALL(hipGraphExecChildGraphNodeSetParams, executable, node, or_null(graph.handle)); }
    GETTER(hipGraphChildGraphNodeGetGraph, hipGraph_t, shape_of(it))

    // A child is changed through its own graph.
    Call set(hipGraphNode_t node) {
        hipGraph_t own;
        Call call = CALL(hipGraphChildGraphNodeGetGraph, node, &own);
        Mix mix(buffer.start, 4);
        if (call) MUST(hipGraphKernelNodeSetParams(nodes_of(own)[0], &mix.parameters));
        return call;
    }
};

// The same parameters, through the calls that take any kind. AMD's do not survive a change to no function.
template <class Kind, hipGraphNodeType type> struct Generic : Kind {
    hipGraphNodeParams any = {};

    Generic() {
        any.type = type;
        if constexpr (type == hipGraphNodeTypeKernel) any.kernel = this->parameters, any.kernel.func = const_cast<void *>(mix_kernel);
        if constexpr (type == hipGraphNodeTypeMemcpy) any.memcpy.copyParams = this->parameters;
        if constexpr (type == hipGraphNodeTypeMemset) any.memset = this->parameters;
        if constexpr (type == hipGraphNodeTypeHost) any.host = this->parameters, any.host.fn = mix_on_host;
        if constexpr (type == hipGraphNodeTypeEventRecord) any.eventRecord.event = this->event;
    }

    void remark() const { note("type", type), Kind::remark(); }
    CALLS(hipGraphAddNode, hipGraphNodeSetParams, hipGraphExecNodeSetParams, or_null(&any))
};

hipKernelNodeAttrID some_attribute() {
    return usually(one_of({hipKernelNodeAttributeAccessPolicyWindow, hipKernelNodeAttributeCooperative}), {hipLaunchAttributePriority, hipKernelNodeAttrID(0)});
}

Call set_attribute(hipGraphNode_t node, hipKernelNodeAttrID which) {
    hipKernelNodeAttrValue value = {};
    if (which == hipKernelNodeAttributeAccessPolicyWindow)
        value.accessPolicyWindow = {nullptr, hipAccessPropertyStreaming, usually(0.5f, {0, 2}),
                                    usually(hipAccessPropertyNormal, {hipAccessPropertyPersisting}), usually<size_t>(0, {64})};
    else value.cooperative = draw_below(2);
    return CALL(hipGraphKernelNodeSetAttribute, node, which, or_null(&value));
}

} // namespace

#define KIND(Kind, weight) OPERATION(Kind, weight) { exercise<Kind>(); }
#define ANY(name, Kind, type) OPERATION(Any##name, 1) { exercise<Generic<Kind, hipGraphNodeType##type>>(); }

KIND(Kernel, 2)
KIND(LinearCopy, 2)
KIND(SolidCopy, 2)
KIND(DriverCopy, 1)
KIND(ToSymbol, 1)
KIND(FromSymbol, 1)
KIND(Fill, 2)
KIND(DriverFill, 1)
KIND(Host, 1)
KIND(Record, 1)
KIND(Wait, 1)
KIND(Values, 1)
KIND(Child, 1)
ANY(Kernel, Kernel, Kernel)
ANY(Copy, SolidCopy, Memcpy)
ANY(Fill, Fill, Memset)
ANY(Host, Host, Host)
ANY(Record, Record, EventRecord)

OPERATION(other_types, 1) {
    Graph graph;
    hipGraphNode_t node;
    hipGraphNodeParams any = {};
    any.type = one_of({hipGraphNodeTypeEmpty, hipGraphNodeTypeKernel, hipGraphNodeTypeGraph, hipGraphNodeTypeWaitEvent, hipGraphNodeTypeExtSemaphoreWait,
                       hipGraphNodeTypeMemAlloc, hipGraphNodeTypeMemFree, hipGraphNodeTypeCount});
    note("type", any.type);
    CALL(hipGraphAddNode, &node, graph.handle, nullptr, 0, &any);
}

OPERATION(a_wait_node_waits, 1) {
    Graph graph;
    hipGraphNode_t node;
    Marker marker;
    hipStream_t stream = some_created_stream(), other = some_created_stream();
    Call call = CALL(hipGraphAddEventWaitNode, &node, graph.handle, nullptr, 0, marker.event);
    Executable executable(graph.handle);
    Busy busy(other);
    MUST(hipEventRecord(marker.event, other));
    MUST(hipGraphLaunch(executable.handle, stream));
    call.effect("the stream", hipStreamQuery(stream));
}

OPERATION(attributes, 2) {
    Graph graph;
    hipGraphNode_t node = Mix().add_to(graph.handle), other = Mix().add_to(graph.handle);
    const hipKernelNodeAttrID which = some_attribute();
    std::vector<Call> calls = {set_attribute(or_null(node), which)};
    if (one_in(4)) set_attribute(other, some_attribute());
    if (one_in(2)) calls.push_back(CALL(hipGraphKernelNodeCopyAttributes, or_null(node), or_null(other))), node = other;
    hipKernelNodeAttrValue value = {};
    calls.push_back(CALL(hipGraphKernelNodeGetAttribute, or_null(node), usually(which, {some_attribute()}), or_null(&value)));
    const auto &window = value.accessPolicyWindow;
    joint_effect(calls, "value", phrase(value.cooperative, window.hitRatio, window.hitProp));
}
