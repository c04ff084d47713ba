// gpus: 2
// env: WAVEHOST_VRAM=1G
// So that no two streams share a hardware queue, and seem to wait for each other.
// env: GPU_MAX_HW_QUEUES=16
// The virtual driver shares memory as dma-bufs only.
// env: HSA_ENABLE_IPC_MODE_LEGACY=0
// Else AMD's HIP 7 lives on after a fault of its own, and fails every later sequence.
// env: HIP_SKIP_ABORT_ON_GPU_ERROR=0
// flags: -O1

#include "support.h"

extern const void *const wait_for_gate_kernel;

namespace {

// With more, some would share hardware queues.
constexpr size_t most_streams = 4;

const char *kind_name(Memory kind) {
    const char *const names[] = {"pageable", "pinned", "registered", "managed", "device", "fine", "far"};
    return names[__builtin_ctz(kind)];
}

void release(const Buffer &buffer) {
    if (buffer.kind == registered) (void)hipHostUnregister(buffer.start);
    if (buffer.kind & (pageable | registered)) free(buffer.start);
    else (void)(buffer.kind == pinned ? hipHostFree(buffer.start) : hipFree(buffer.start));
}

struct World {
    std::list<Buffer> buffers;
    std::vector<hipStream_t> streams;
    std::vector<hipEvent_t> events;
    int *gate = nullptr;

    World() { name(hipStreamPerThread, "per-thread"); }

    ~World() {
        (void)hipDeviceSynchronize();
        for (hipEvent_t event : events) (void)hipEventDestroy(event);
        for (hipStream_t stream : streams) (void)hipStreamDestroy(stream);
        for (const Buffer &buffer : buffers) release(buffer);
        (void)hipHostFree(gate);
        (void)hipGetLastError();
    }
};

World &world() { return per_sequence<World>(); }

int *shut_gate(hipStream_t stream) {
    int *&gate = world().gate;
    if (!gate) MUST(hipHostMalloc(&gate, sizeof *gate, hipHostMallocCoherent));
    *gate = 0;
    void *arguments[] = {&gate};
    MUST(hipLaunchKernel(wait_for_gate_kernel, 1, 1, arguments, 0, stream));
    return gate;
}

// Mostly small, and now and then past the sizes at which runtimes change their ways.
size_t some_size() {
    if (one_in(40)) return one_of<size_t>({(1 << 20) + 4000, (2 << 20) + 100});
    return one_of<size_t>({1, 24, 200, 1000, 4000, 5000, 20000, 70000});
}

} // namespace

void start_runtime() {
    // The first use of each device, and of the kernels, is too slow to tell from waiting.
    for (int device = device_count; device--;) {
        MUST(hipSetDevice(device));
        MUST(Mix(nullptr, 0, 0).launch(nullptr, 1));
    }
    settle();
}

void settle() {
    const int current = current_device();
    for (int device = 0; device < device_count; device++) {
        MUST(hipSetDevice(device));
        MUST(hipDeviceSynchronize());
    }
    MUST(hipSetDevice(current));
}

void Buffer::scramble() {
    seed = draw();
    if (kind & host_memory) return write_pattern(start, size, seed);
    std::vector<char> bytes(size);
    write_pattern(bytes.data(), size, seed);
    MUST(hipMemcpy(start, bytes.data(), size, hipMemcpyHostToDevice));
}

std::vector<char> Buffer::read() const {
    if (kind & host_memory) return {start, start + size};
    std::vector<char> bytes(size);
    MUST(hipMemcpy(bytes.data(), start, size, hipMemcpyDeviceToHost));
    return bytes;
}

std::string Buffer::changes() const {
    std::vector<char> before(size), now = read();
    write_pattern(before.data(), size, seed);
    if (now == before) return "unchanged";
    size_t first = std::mismatch(now.begin(), now.end(), before.begin()).first - now.begin();
    size_t end = now.rend() - std::mismatch(now.rbegin(), now.rend(), before.rbegin()).first;
    return text(first) + ".." + text(end) + " " + digest(&now[first], end - first);
}

char *Buffer::somewhere(size_t wanted, size_t alignment) const {
    if (wanted >= size || one_in(2)) return start;
    size_t room = size - std::max<size_t>(wanted, 1);
    return start + (one_in(4) ? room : draw_below(room + 1)) / alignment * alignment;
}

Buffer &some_buffer(unsigned kinds, size_t size) {
    std::vector<Memory> allowed;
    for (unsigned kind = 1; kind <= kinds; kind <<= 1)
        if (kinds & kind) allowed.insert(allowed.end(), kind == on_device ? 3 : 1, Memory(kind));
    Memory kind = allowed[draw_below(allowed.size())];
    // Drawn whether or not they are needed, so that what follows is the same either way.
    size_t new_size = std::max(size, some_size());
    uint64_t choice = draw();
    std::vector<Buffer *> fitting;
    for (Buffer &buffer : world().buffers)
        if (buffer.kind == kind && buffer.size >= size) fitting.push_back(&buffer);
    return fitting.empty() || choice % 3 == 0 ? new_buffer(kind, new_size) : *fitting[choice / 3 % fitting.size()];
}

Buffer &new_buffer(Memory kind, size_t size) {
    void *start;
    if (kind & (pageable | registered)) start = aligned_alloc(page_size, (size / page_size + 1) * page_size);
    if (kind == registered) MUST(hipHostRegister(start, size, hipHostRegisterDefault));
    if (kind == pinned) MUST(hipHostMalloc(&start, size, hipHostMallocDefault));
    if (kind == managed) MUST(hipMallocManaged(&start, size, hipMemAttachGlobal));
    if (kind == on_device) MUST(hipMalloc(&start, size));
    if (kind == fine_grained) MUST(hipExtMallocWithFlags(&start, size, hipDeviceMallocFinegrained));
    if (kind == on_other_device) OnDevice(1), MUST(hipMalloc(&start, size));
    return adopt(start, size, kind);
}

Buffer &adopt(void *start, size_t size, Memory kind) {
    name(start, size, kind_name(kind) + ("[" + text(size) + "]"));
    return world().buffers.emplace_back(Buffer{static_cast<char *>(start), size, kind});
}

void disown(Buffer &buffer) {
    forget(buffer.start);
    world().buffers.remove_if([&](const Buffer &other) { return &other == &buffer; });
}

hipStream_t new_stream(bool is_blocking) {
    hipStream_t stream = FETCH(hipStream_t, hipStreamCreateWithFlags(&got, is_blocking ? hipStreamDefault : hipStreamNonBlocking));
    name(stream, is_blocking ? "blocking" : "non-blocking");
    return stream;
}

hipStream_t some_created_stream() {
    std::vector<hipStream_t> &streams = world().streams;
    bool is_blocking = one_in(2);
    uint64_t choice = draw();
    if (!streams.empty() && (streams.size() >= most_streams || choice % 3)) return streams[choice / 3 % streams.size()];
    return streams.emplace_back(new_stream(is_blocking));
}

hipStream_t some_stream() {
    world();
    return one_in(3) ? usually<hipStream_t>(nullptr, {hipStreamPerThread}) : some_created_stream();
}

hipEvent_t some_event() {
    std::vector<hipEvent_t> &events = world().events;
    bool is_timed = !one_in(3);
    uint64_t choice = draw();
    if (!events.empty() && choice % 3) return events[choice / 3 % events.size()];
    hipEvent_t event = FETCH(hipEvent_t, hipEventCreateWithFlags(&got, is_timed ? hipEventDefault : hipEventDisableTiming));
    adopt(event, is_timed ? "timed" : "untimed");
    return event;
}

void adopt(hipEvent_t event, const std::string &kind) { name(event, kind), world().events.push_back(event); }
void disown(hipStream_t stream) { forget(stream), std::erase(world().streams, stream); }
void disown(hipEvent_t event) { forget(event), std::erase(world().events, event); }

Busy::Busy(hipStream_t stream) : keeper_(shut_gate(stream)) {}

Busy Busy::other_device() {
    OnDevice other(1);
    note("behind device 1");
    return Busy(nullptr);
}

Busy::~Busy() {
    __atomic_store_n(world().gate, 1, __ATOMIC_RELEASE);
    for (int device = device_count; device--;) (void)hipSetDevice(device), (void)hipDeviceSynchronize();
}

Scene::Scene(hipStream_t own, bool may_capture) {
    enum { busy, capture, kinds = 6 };
    uint64_t kind = draw_below(kinds);
    bool uses_own = !one_in(3);
    if (current_device() != 0) return;
    if (kind == busy) {
        hipStream_t stream = uses_own ? own : some_stream();
        note("behind busy", stream);
        busy_ = new Busy(stream);
    } else if (kind == capture && may_capture) {
        capturing_ = uses_own && own && own != hipStreamPerThread ? own : some_created_stream();
        bool is_relaxed = one_in(3);
        note((is_relaxed ? "capturing relaxed " : "capturing ") + text(capturing_));
        MUST(hipStreamBeginCapture(capturing_, is_relaxed ? hipStreamCaptureModeRelaxed : hipStreamCaptureModeGlobal));
    }
}

void Scene::finish(const Call &call) {
    if (busy_) call.fact("blocking", busy_->verdict());
    delete busy_;
    if (capturing_) finish_capture(call);
    settle();
}

void Scene::finish_capture(const Call &call) {
    hipGraph_t graph = nullptr;
    hipError_t ending = hipStreamEndCapture(capturing_, &graph);
    call.fact("end of the capture", ending);
    if (ending == hipSuccess && FETCH(size_t, hipGraphGetNodes(graph, nullptr, &got)) && call) {
        hipGraphExec_t executable = FETCH(hipGraphExec_t, hipGraphInstantiate(&got, graph, nullptr, nullptr, 0));
        MUST(hipGraphLaunch(executable, capturing_));
        MUST(hipStreamSynchronize(capturing_));
        MUST(hipGraphExecDestroy(executable));
    }
    if (ending == hipSuccess) MUST(hipGraphDestroy(graph));
    // Some releases leave a stream invalidated for good, so none outlives its capture.
    disown(capturing_);
    MUST(hipStreamDestroy(capturing_));
}
