// Two GPUs: visibility, access to each other's memory, and copies between them.
// gpus: 2
// code: basic.co kernels/basic.hip -DVERSION=1
#include "support.h"

BEFORE_EACH_CASE(start)

enum { WORDS = 20 * WORKGROUP, SIZE = 4 * WORDS };

static uint32_t node_of(hsa_agent_t agent) { return AGENT_INFO(uint32_t, agent, HSA_AMD_AGENT_INFO_DRIVER_NODE_ID); }

ISOLATED_CASE(the_visibility_variable_reorders_gpus) {
    setenv("ROCR_VISIBLE_DEVICES", "1,0", 1);
    start();
    CHECK(machine.gpu_count == 2 && node_of(machine.gpus[0]) > node_of(machine.gpus[1]));
}

CASE(a_blocking_copy_needs_no_access) {
    unsigned words[WORDS], seen[WORDS];
    unsigned *here = allocate(machine.vram, SIZE), *there = allocate(vram_of(machine.gpus[1]), SIZE);
    scribble(words, SIZE, 1);
    OK(hsa_memory_copy(here, words, SIZE));
    OK(hsa_memory_copy(there, here, SIZE));
    OK(hsa_memory_copy(seen, there, SIZE));
    CHECK_EQ(memcmp(seen, words, SIZE), 0);
}

CASE(a_peer_copies_and_computes) {
    if (!can_reach(machine.gpus[1], machine.vram)) SKIP("the GPUs cannot reach each other");
    hsa_agent_t first = machine.gpus[0], second = machine.gpus[1];
    unsigned words[WORDS], seen[WORDS];
    unsigned *here = allocate(machine.vram, SIZE), *there = allocate(vram_of(second), SIZE);
    OK(hsa_amd_agents_allow_access(1, &second, NULL, here));
    OK(hsa_amd_agents_allow_access(1, &first, NULL, there));
    scribble(words, SIZE, 2);
    OK(hsa_memory_copy(here, words, SIZE));

    // The second GPU's queue waits for the first one's copy.
    hsa_signal_t copied = new_signal(1);
    hsa_queue_t *queue = new_queue(second, 64);
    hsa_barrier_and_packet_t barrier = barrier_of(HSA_PACKET_TYPE_BARRIER_AND, (hsa_signal_t){0});
    barrier.dep_signal[0] = copied;
    submit(queue, &barrier);
    OK(hsa_amd_memory_async_copy(there, second, here, first, SIZE, 0, NULL, copied));
    hsa_executable_symbol_t kernel = basic_kernel(second, "scale_and_add.kd");
    run(queue, dispatch_of(kernel, WORDS, here, there, 4));
    OK(hsa_memory_copy(seen, here, SIZE));
    for (int i = 0; i < WORDS; i++) CHECK_EQ(seen[i], 5 * words[i]);
}

static hsa_status_t note_fault(const hsa_amd_event_t *event, void *latest) {
    hsa_signal_store_screlease(*(hsa_signal_t *)latest, node_of(event->memory_fault.agent));
    return HSA_STATUS_SUCCESS;
}

ISOLATED_CASE(each_gpus_fault_is_reported) {
    start();
    hsa_signal_t latest = new_signal(0);
    OK(hsa_amd_register_system_event_handler(note_fault, &latest));
    for (int i = 0; i < 2; i++) {
        hsa_agent_t gpu = machine.gpus[i];
        hsa_kernel_dispatch_packet_t stray = dispatch_of(basic_kernel(gpu, "count.kd"), 1, (void *)0x7000, NULL, 0);
        submit(new_queue(gpu, 64), &stray);
        WAIT_UNTIL(hsa_signal_load_scacquire(latest) == node_of(gpu));
    }
    _exit(0);
}
