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

// A word that the host and both GPUs share.
struct Word {
    int *address;

    Word() {
        HIP_OK(hipHostMalloc(&address, sizeof *address, hipHostMallocCoherent | hipHostMallocPortable));
        *address = 0;
    }
    ~Word() { HIP_OK(hipHostFree(address)); }
    operator int *() const { return address; }
};

static hipGraphNode_t add_kernel(hipGraph_t graph, Nodes after, void (*kernel)(int *, int), int *word, int number) {
    void *arguments[] = {&word, &number};
    hipKernelNodeParams parameters = {};
    parameters.func = (void *)kernel;
    parameters.gridDim = parameters.blockDim = dim3(1);
    parameters.kernelParams = arguments;
    hipGraphNode_t node;
    HIP_OK(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &parameters));
    return node;
}

static hipGraphNode_t add_host(hipGraph_t graph, Nodes after, hipHostFn_t function, void *data) {
    const hipHostNodeParams parameters = {function, data};
    hipGraphNode_t node;
    HIP_OK(hipGraphAddHostNode(&node, graph, after.data(), after.size(), &parameters));
    return node;
}

// Waits about a minute at most.
template <int expected> static void meet_on_host(void *arrivals) {
    __atomic_fetch_add((int *)arrivals, 1, __ATOMIC_ACQ_REL);
    for (int tries = 0; __atomic_load_n((int *)arrivals, __ATOMIC_ACQUIRE) < expected; tries++) {
        CHECK(tries < 60000);
        usleep(1000);
    }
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

ISOLATED_CASE(branches_of_different_lengths_meet) {
    Word arrivals, steps;
    Stream stream;
    Graph graph;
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
    Word arrivals, steps;
    Stream stream(hipStreamNonBlocking);
    Graph graph;
    for (int fork = 0; fork < 2; fork++) add_uneven_branches(graph, 2, 4, arrivals, steps);
    count<<<1, 1>>>(steps, 0);
    Executable(graph).run(stream);
    CHECK_EQ(*arrivals, 4);
    FINISH_LAUNCH();
}

ISOLATED_CASE(the_branches_of_a_child_meet) {
    Word arrivals, steps;
    Stream stream;
    Graph parent, child;
    hipGraphNode_t node;
    add_uneven_branches(child, 2, 2, arrivals, steps);
    HIP_OK(hipGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
    Executable(parent).run(stream);
    FINISH_LAUNCH();
    CHECK_EQ(*arrivals, 2);
}

ISOLATED_CASE(branches_meet_beside_a_large_copy) {
    Word arrivals;
    Stream stream;
    DeviceArray<char> from(std::vector<char>(2 << 20, 7)), to(2 << 20);
    Graph graph;
    hipGraphNode_t copy;
    add_kernel(graph, {}, meet, arrivals, 2);
    HIP_OK(hipGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, to, from, to.bytes(), hipMemcpyDeviceToDevice));
    add_kernel(graph, {}, meet, arrivals, 2);
    Executable(graph).run(stream);
    CHECK(to.read() == from.read());
}

ISOLATED_CASE(branches_on_two_gpus_meet) {
    Word arrivals;
    Stream stream;
    Graph graph;
    for (int device : {1, 0}) {
        HIP_OK(hipSetDevice(device));
        add_kernel(graph, {}, meet, arrivals, 2);
    }
    Executable(graph).run(stream);
    CHECK_EQ(*arrivals, 2);
}

ISOLATED_CASE(a_host_node_meets_a_kernel) {
    Word arrivals;
    Stream stream;
    Graph graph;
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

ISOLATED_CASE(every_branch_follows_the_streams_earlier_work_and_precedes_its_later) {
    Word gate, steps;
    Stream stream;
    Graph graph;
    int seen = 0;
    for (int node = 0; node < 10; node++) add_kernel(graph, {}, count, steps, 1);
    Executable executable(graph);
    struct Look { int *from, *to; } look = {steps, &seen};
    meet<<<1, 1, 0, stream>>>(gate, 2);
    HIP_OK(hipGraphLaunch(executable, stream));
    HIP_OK(hipLaunchHostFunc(stream, [](void *it) { *((Look *)it)->to = *((Look *)it)->from; }, &look));
    usleep(30000);
    CHECK_EQ(*steps, 0);
    meet_on_host<1>(gate);
    HIP_OK(hipStreamSynchronize(stream));
    CHECK_EQ(seen, 10);
}

// Each node notes when it ran, by a ticket.
constexpr int node_count = 60;
struct Tickets { int next, of_node[node_count]; };

__global__ void take_ticket(int *tickets, int node) { tickets[1 + node] = atomicAdd_system(tickets, 1); }

CASE(the_edges_of_random_graphs_hold_across_gpus_and_the_host) {
    static Tickets *tickets;
    HIP_OK(hipHostMalloc(&tickets, sizeof *tickets, hipHostMallocCoherent | hipHostMallocPortable));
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
    HIP_OK(hipHostFree(tickets));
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
