// The shapes of graphs, executables, and user objects.

#include "graph.h"

#include <fstream>
#include <sstream>

namespace {

// A graph that is edited from step to step, and never launched.
struct Sketch : Graph {
    Nodes nodes;

    hipGraphNode_t some_node() { return nodes.empty() ? grow() : nodes[draw_below(nodes.size())]; }

    Nodes some_nodes() const {
        Nodes chosen;
        for (hipGraphNode_t node : nodes)
            if (one_in(3)) chosen.insert(chosen.begin() + draw_below(chosen.size() + 1), node);
        return chosen;
    }

    hipGraphNode_t grow() {
        const Nodes after = some_nodes();
        return nodes.emplace_back(one_in(2) ? add_empty(after) : Mix().add_to(handle, after));
    }

    // By the order of making, which a cycle leaves as it is.
    std::string edges() const {
        size_t count = FETCH(size_t, hipGraphGetEdges(handle, nullptr, nullptr, &got));
        Nodes from(count + 1), to(count + 1);
        MUST(hipGraphGetEdges(handle, from.data(), to.data(), &count));
        return positions(nodes, from) + "to " + positions(nodes, to) + shape_of(handle);
    }

    // A call that is refused may have changed some of them all the same.
    void judge_edges(const Call &call) const { call ? call.effect("edges", edges()) : call.fact("edges", edges()); }
};

Sketch &some_sketch() {
    auto &sketches = per_sequence<std::list<Sketch>>();
    if (sketches.empty() || one_in(4)) {
        Sketch &sketch = sketches.emplace_back();
        for (size_t count = draw_below(7); count--;) sketch.grow();
    }
    return *std::next(sketches.begin(), draw_below(sketches.size()));
}

// Room for a list of nodes: none, too little or too much.
struct Listing {
    size_t count = draw_below(9);
    Nodes nodes = Nodes(count + 1);
    hipGraphNode_t *room = one_in(4) ? nullptr : nodes.data();

    std::string among(const Nodes &all) const { return text(count) + ": " + positions(all, nodes); }
};

// Kernels one after another, or with a fork whose branches have halves of the words.
struct Arithmetic : Graph {
    Nodes kernels;

    Arithmetic(const Buffer &buffer, size_t length, bool forks) {
        for (Nodes last; kernels.size() < length; last = {kernels.back()}) kernels.push_back(Mix(buffer.start, 32).add_to(handle, last));
        if (!forks || kernels.empty()) return;
        const Nodes halves = {Mix(buffer.start, 16).add_to(handle, {kernels.back()}),
                              Mix(buffer.start + 64, 16).add_to(handle, {kernels.back()})};
        Mix(buffer.start, 32).add_to(handle, halves);
    }

    explicit Arithmetic(const Buffer &buffer) : Arithmetic(buffer, usually<size_t>(1 + draw_below(3), {0}), one_in(6)) {}
};

template <class Instantiate> void judge_instantiation(Instantiate instantiate) {
    Buffer &buffer = some_words();
    Arithmetic graph(buffer);
    Executable executable;
    Call call = instantiate(or_null(&executable.handle), or_null(graph.handle));
    // A call that fails may leave anything there.
    if (!call) return void(executable.handle = nullptr);
    CALL(hipGraphExecGetFlags, or_null(executable.handle), or_null(Out("flags", 99ull)));
    executable.run();
    call.effect("data", buffer.changes());
}

unsigned long long some_flags() { return usually<unsigned long long>(one_of({0, 1, 8}), {2, 4, 9, 16}); }
void judge_creation(const Call &call, hipGraph_t made) { call.effect("shape", shape_of(Graph(made).handle)); }

} // namespace

CALLED(hipGraphCreate, 1, or_null(Out(judge_creation)), usually(0u, {1}))

OPERATION(hipGraphAddEmptyNode, 2) {
    Sketch &sketch = some_sketch();
    const Nodes after = sketch.some_nodes();
    hipGraphNode_t node;
    Call call = CALL(hipGraphAddEmptyNode, or_null(&node), or_null(sketch.handle), or_null(after.data()), after.size());
    if (call) sketch.nodes.push_back(node);
    call.effect("edges", sketch.edges());
}

// AMD's runtime leaves the node in the graph, so the graph is not looked at again.
OPERATION(bad_dependencies, 1) {
    Sketch sketch, other;
    hipGraphNode_t node, own = sketch.grow();
    const Nodes after = {own, one_of<hipGraphNode_t>({own, other.grow(), nullptr})};
    CALL(hipGraphAddEmptyNode, &node, sketch.handle, after.data(), after.size());
}

OPERATION(hipGraphAddDependencies, 2) {
    Sketch &sketch = some_sketch(), other;
    Nodes from, to;
    for (size_t count = usually<size_t>(1 + draw_below(2), {0}); count--;)
        from.push_back(sketch.some_node()), to.push_back(usually(sketch.some_node(), {other.grow(), nullptr}));
    sketch.judge_edges(CALL(hipGraphAddDependencies, or_null(sketch.handle), or_null(from.data()), or_null(to.data()), from.size()));
}

OPERATION(hipGraphRemoveDependencies, 2) {
    Sketch &sketch = some_sketch();
    size_t count = 1 + draw_below(3);
    Nodes from(count), to(count);
    MUST(hipGraphGetEdges(sketch.handle, from.data(), to.data(), &count));
    if (count && one_in(5)) to[count - 1] = sketch.some_node();
    sketch.judge_edges(CALL(hipGraphRemoveDependencies, or_null(sketch.handle), or_null(from.data()), or_null(to.data()), count));
}

OPERATION(hipGraphDestroyNode, 2) {
    Sketch &sketch = some_sketch();
    hipGraphNode_t node = or_null(sketch.some_node());
    Call call = CALL(hipGraphDestroyNode, node);
    std::erase(sketch.nodes, node);
    call.effect("edges", sketch.edges());
}

#define LISTING(function, subject) \
    OPERATION(function, 1) { \
        Sketch &sketch = some_sketch(); \
        Listing listing; \
        CALL(function, or_null(subject), listing.room, or_null(&listing.count)).effect("nodes", listing.among(sketch.nodes)); \
    }

LISTING(hipGraphGetNodes, sketch.handle)
LISTING(hipGraphGetRootNodes, sketch.handle)
LISTING(hipGraphNodeGetDependencies, sketch.some_node())
LISTING(hipGraphNodeGetDependentNodes, sketch.some_node())

OPERATION(hipGraphGetEdges, 1) {
    Sketch &sketch = some_sketch();
    Listing from, to = from;
    to.room = from.room ? or_null(to.nodes.data()) : nullptr;
    Call call = CALL(hipGraphGetEdges, or_null(sketch.handle), from.room, to.room, or_null(&from.count));
    call.effect("edges", from.among(sketch.nodes) + to.among(sketch.nodes));
}

OPERATION(hipGraphClone, 2) {
    Sketch &sketch = some_sketch(), other;
    hipGraphNode_t found, original = usually(sketch.some_node(), {other.grow(), nullptr});
    Graph clone(nullptr);
    Call call = CALL(hipGraphClone, or_null(&clone.handle), or_null(sketch.handle));
    if (!call) return;
    const std::string shape = shape_of(clone.handle);
    call.effect("shape", shape);
    if (shape == "cyclic") return;
    if (Call finding = CALL(hipGraphNodeFindInClone, or_null(&found), original, usually(clone.handle, {sketch.handle, nullptr})))
        finding.effect("node", positions(nodes_of(clone.handle), {found}));
}

OPERATION(hipGraphDebugDotPrint, 1) {
    Sketch &sketch = some_sketch();
    const std::string path = "graph-" + text(getpid()) + ".dot";
    Call call = CALL(hipGraphDebugDotPrint, or_null(sketch.handle), usually(path.c_str(), {"missing/graph.dot", nullptr}), one_of({0u, 1u, 4u}));
    std::ostringstream drawing;
    drawing << std::ifstream(path).rdbuf();
    unlink(path.c_str());
    size_t arrows = 0;
    for (size_t at = 0; (at = drawing.str().find("->", at)) != std::string::npos; at++) arrows++;
    call.effect("arrows", arrows);
}

OPERATION(instantiate_any_shape, 1) {
    Executable executable;
    if (!CALL(hipGraphInstantiate, &executable.handle, some_sketch().handle, nullptr, nullptr, 0)) executable.handle = nullptr;
}

OPERATION(hipGraphInstantiate, 1) {
    judge_instantiation([](hipGraphExec_t *out, hipGraph_t graph) { return CALL(hipGraphInstantiate, out, graph, nullptr, nullptr, 0); });
}

OPERATION(hipGraphInstantiateWithFlags, 1) {
    judge_instantiation([](hipGraphExec_t *out, hipGraph_t graph) { return CALL(hipGraphInstantiateWithFlags, out, graph, some_flags()); });
}

OPERATION(hipGraphInstantiateWithParams, 1) {
    judge_instantiation([](hipGraphExec_t *out, hipGraph_t graph) {
        hipGraphInstantiateParams parameters = {nullptr, some_flags(), hipGraphInstantiateInvalidStructure, some_stream()};
        note("flags", parameters.flags);
        Call call = CALL(hipGraphInstantiateWithParams, out, graph, or_null(&parameters));
        call.fact("result", parameters.result_out);
        return call;
    });
}

#define LAUNCH(function) \
    OPERATION(function, 2) { \
        Buffer &buffer = some_words(); \
        Executable executable(Arithmetic(buffer).handle); \
        for (size_t launches = 1 + draw_below(2); launches--;) \
            TRY_UNCAPTURED(function, or_null(executable.handle), some_stream()).effect("data", buffer.changes()); \
    }

LAUNCH(hipGraphLaunch)
LAUNCH(hipGraphLaunch_spt)
LAUNCH(hipGraphUpload)

OPERATION(hipGraphExecUpdate, 3) {
    Buffer &buffer = some_words();
    const size_t length = 1 + draw_below(3);
    const bool forks = one_in(6);
    Arithmetic old(buffer, length, forks), recent(buffer, usually(length, {length + 1}), forks);
    // Each may get a last node, of any kind, that follows anything.
    if (one_in(3))
        for (Arithmetic *graph : {&old, &recent}) {
            hipGraphNode_t last = nodes_of(graph->handle).back();
            if (one_in(3)) graph->add_empty({last});
            else Mix().add_to(graph->handle, one_in(4) && last != graph->kernels[0] ? Nodes{last, graph->kernels[0]} : Nodes{last});
        }
    Executable executable(old.handle);
    hipGraphNode_t culprit = nullptr;
    hipGraphExecUpdateResult result = hipGraphExecUpdateError;
    Call call = CALL(hipGraphExecUpdate, or_null(executable.handle), or_null(recent.handle), or_null(&culprit), or_null(&result));
    call.fact("result", text(result) + " at " + positions(nodes_of(recent.handle), {culprit}));
    executable.run();
    call ? call.effect("data", buffer.changes()) : call.fact("data after the refusal", buffer.changes());
}

OPERATION(hipGraphNodeSetEnabled, 2) {
    Buffer &buffer = some_words();
    Arithmetic graph(buffer, 3, false);
    hipGraphNode_t node = graph.kernels[draw_below(3)], empty = graph.add_empty({graph.kernels[2]});
    Executable executable(graph.handle);
    node = usually(node, {empty, nullptr, Mix().add_to(graph.handle)});
    for (unsigned wanted : {0u, one_of({0u, 1u})}) {
        Call call = CALL(hipGraphNodeSetEnabled, or_null(executable.handle), node, wanted);
        CALL(hipGraphNodeGetEnabled, or_null(executable.handle), node, or_null(Out("enabled", 7u)));
        executable.run();
        call.effect("data", buffer.changes());
    }
}

// References come and go, and then all that holds any is destroyed.
OPERATION(user_objects, 3) {
    int &destructions = per_sequence<std::list<int>>().emplace_back();
    hipUserObject_t object;
    unsigned own = usually(2u + unsigned(draw_below(3)), {0, 1u << 31}), held = 0;
    const hipHostFn_t destructor = [](void *count) { ++*static_cast<int *>(count); };
    Call made = CALL(hipUserObjectCreate, or_null(&object), static_cast<void *>(&destructions), or_null(destructor), own, usually(1u, {0, 2}));
    if (!made) return;
    Graph graph;
    auto count = [] { return usually(1u, {0, 1u << 31}); };
    std::vector<Call> calls = {made};
    auto keep = [&](Call call) { return calls.push_back(call), bool(call); };
    if (one_in(2)) own += keep(CALL(hipUserObjectRetain, or_null(object), count()));
    for (size_t turns = draw_below(3); turns-- && own > 1;) {
        const unsigned flags = usually(one_of({0u, 1u}), {2});
        if (keep(CALL(hipGraphRetainUserObject, or_null(graph.handle), or_null(object), count(), flags))) held++, own -= flags;
    }
    if (held > 1 || (!held && one_in(2))) keep(CALL(hipGraphReleaseUserObject, or_null(graph.handle), or_null(object), count()));
    Executable executable(graph.handle);
    // One too many has no effect.
    if (one_in(8)) keep(CALL(hipUserObjectRelease, object, own + 10));
    keep(CALL(hipUserObjectRelease, object, own));
    std::string history = text(destructions);
    if (keep(CALL(hipGraphDestroy, or_null(graph.handle)))) graph.handle = nullptr;
    history += text(destructions);
    if (keep(CALL(hipGraphExecDestroy, or_null(executable.handle)))) executable.handle = nullptr;
    history += text(destructions);
    joint_effect(calls, "destructions", history);
}
