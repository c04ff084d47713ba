// A graph's independent branches make progress apart, and its edges hold across queues and GPUs.
// hip: 6
// gpus: 2

#include "graph.h"

using Nodes = std::vector<hipGraphNode_t>;

// Ends only once `expected` have arrived.
__global__ void meet(int *arrivals, int expected) {
    atomicAdd_system(arrivals, 1);
    while (__hip_atomic_load(arrivals, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) < expected) __builtin_amdgcn_s_sleep(64);
}

__global__ void count(int *counter, int amount) { atomicAdd_system(counter, amount); }

// For memory that the host and both GPUs share.
constexpr unsigned SHARED_BY_ALL = hipHostMallocCoherent | hipHostMallocPortable;

struct Meeting {
    Pinned<int> arrivals{1, SHARED_BY_ALL}, steps{1, SHARED_BY_ALL};
    Stream stream;
    Graph graph;
};

static hipGraphNode_t add_kernel(hipGraph_t graph, Nodes after, void (*kernel)(int *, int), int *word, int number) {
    return KernelCall(kernel, word, number).add_to(graph, after);
}

static hipGraphNode_t add_host(hipGraph_t graph, Nodes after, hipHostFn_t function, void *data) {
    const hipHostNodeParams parameters = {function, data};
    return HIP_GET(hipGraphNode_t, hipGraphAddHostNode(&out, graph, after.data(), after.size(), &parameters));
}

template <int expected> static void meet_on_host(void *arrivals) {
    __atomic_fetch_add((int *)arrivals, 1, __ATOMIC_ACQ_REL);
    WAIT_UNTIL(__atomic_load_n((int *)arrivals, __ATOMIC_ACQUIRE) >= expected);
}

// Branch `n` has `n` kernels before the one that meets the others.
static void add_uneven_branches(hipGraph_t graph, int branches, int expected, int *arrivals, int *steps) {
    hipGraphNode_t root = add_kernel(graph, {}, count, steps, 0);
    for (int branch = 0; branch < branches; branch++) {
        hipGraphNode_t last = root;
        for (int step = 0; step < branch; step++) last = add_kernel(graph, {last}, count, steps, 1);
        add_kernel(graph, {last}, meet, arrivals, expected);
    }
}

ISOLATED_CASE_WITH(Meeting, branches_of_different_lengths_meet) {
    add_uneven_branches(graph, 3, 3, arrivals, steps);
    Executable executable(graph);
    for (int launch = 1; launch <= 3; launch++) {
        *arrivals = 0;
        executable.run(stream);
        CHECK_EQ(*steps, 3 * launch);
    }
}

// Work in the null stream keeps a hardware queue from looking idle.
ISOLATED_CASE(the_branches_of_forks_within_a_fork_meet) {
    Pinned<int> arrivals(1, SHARED_BY_ALL), steps(1, SHARED_BY_ALL);
    Stream stream(hipStreamNonBlocking);
    Graph graph;
    for (int fork = 0; fork < 2; fork++) add_uneven_branches(graph, 2, 4, arrivals, steps);
    count<<<1, 1>>>(steps, 0);
    Executable(graph).run(stream);
    CHECK_EQ(*arrivals, 4);
    FINISH_LAUNCH();
}

ISOLATED_CASE_WITH(Meeting, the_branches_of_a_child_meet) {
    Graph child;
    add_uneven_branches(child, 2, 2, arrivals, steps);
    graph.add_child(child);
    Executable(graph).run(stream);
    FINISH_LAUNCH();
    CHECK_EQ(*arrivals, 2);
}

ISOLATED_CASE_WITH(Meeting, branches_meet_beside_a_large_copy) {
    DeviceArray<char> from(std::vector<char>(2 << 20, 7)), to(2 << 20);
    hipGraphNode_t copy;
    add_kernel(graph, {}, meet, arrivals, 2);
    HIP_OK(hipGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, to, from, to.bytes(), hipMemcpyDeviceToDevice));
    add_kernel(graph, {}, meet, arrivals, 2);
    Executable(graph).run(stream);
    CHECK(to.read() == from.read());
}

ISOLATED_CASE_WITH(Meeting, branches_on_two_gpus_meet) {
    for (int device : {1, 0}) {
        HIP_OK(hipSetDevice(device));
        add_kernel(graph, {}, meet, arrivals, 2);
    }
    Executable(graph).run(stream);
    CHECK_EQ(*arrivals, 2);
}

ISOLATED_CASE_WITH(Meeting, a_host_node_meets_a_kernel) {
    add_host(graph, {}, meet_on_host<2>, arrivals);
    add_kernel(graph, {}, meet, arrivals, 2);
    Executable(graph).run(stream);
    CHECK_EQ(*arrivals, 2);
}

ISOLATED_CASE(host_nodes_meet_each_other) {
    int arrivals = 0;
    Stream stream;
    Graph graph;
    for (int node = 0; node < 8; node++) add_host(graph, {}, meet_on_host<8>, &arrivals);
    Executable(graph).run(stream);
    CHECK_EQ(arrivals, 8);
}

ISOLATED_CASE_WITH(Meeting, every_branch_follows_the_streams_earlier_work_and_precedes_its_later) {
    int seen = 0;
    for (int node = 0; node < 10; node++) add_kernel(graph, {}, count, steps, 1);
    Executable executable(graph);
    struct Look { int *from, *to; } look = {steps, &seen};
    meet<<<1, 1, 0, stream>>>(arrivals, 2);
    HIP_OK(hipGraphLaunch(executable, stream));
    HIP_OK(hipLaunchHostFunc(stream, [](void *it) { *((Look *)it)->to = *((Look *)it)->from; }, &look));
    usleep(30000);
    CHECK_EQ(*steps, 0);
    meet_on_host<1>(arrivals);
    HIP_OK(hipStreamSynchronize(stream));
    CHECK_EQ(seen, 10);
}

// Each node notes when it ran, by a ticket.
constexpr int node_count = 60;
struct Tickets { int next, of_node[node_count]; };

__global__ void take_ticket(int *tickets, int node) { tickets[1 + node] = atomicAdd_system(tickets, 1); }

CASE(the_edges_of_random_graphs_hold_across_gpus_and_the_host) {
    Pinned<Tickets> memory(1, SHARED_BY_ALL);
    static Tickets *tickets = memory;
    auto on_host = [](void *node) { tickets->of_node[(size_t)node] = __atomic_fetch_add(&tickets->next, 1, __ATOMIC_ACQ_REL); };
    Stream stream;
    srand(1);
    for (int rarity : {3, 10, 20, 40}) {
        Graph graph;
        Nodes nodes;
        std::vector<std::pair<int, int>> edges;
        for (int node = 0; node < node_count; node++) {
            Nodes after;
            for (int earlier = 0; earlier < node; earlier++)
                if (rand() % rarity == 0) after.push_back(nodes[earlier]), edges.push_back({earlier, node});
            HIP_OK(hipSetDevice(rand() % 4 == 0));
            nodes.push_back(rand() % 8 ? add_kernel(graph, after, take_ticket, &tickets->next, node)
                                       : add_host(graph, after, on_host, (void *)size_t(node)));
        }
        HIP_OK(hipSetDevice(0));
        *tickets = {};
        Executable(graph).run(stream);
        CHECK_EQ(tickets->next, node_count);
        for (auto [from, to] : edges) CHECK(tickets->of_node[from] < tickets->of_node[to]);
    }
}

ISOLATED_CASE(a_kernel_goes_to_the_launching_gpu_if_its_memory_is_there) {
    Graph graph;
    HIP_OK(hipSetDevice(1));
    Stream stream;
    DeviceArray<int> value(1);
    HIP_OK(hipSetDevice(0));
    add_kernel(graph, {}, count, value, 5);
    HIP_OK(hipSetDevice(1));
    Executable(graph).run(stream);
    CHECK_EQ(value.read()[0], 5);
}
