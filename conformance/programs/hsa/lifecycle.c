// Starting, stopping, forking and idling.
// code: basic.co kernels/basic.hip -DVERSION=1
#include <pthread.h>

#include "../child.h"
#include "../idle.h"
#include "support.h"

// Uses a queue, scratch, code and a copy engine, and leaves all of it for the shutdown to release.
static hsa_queue_t *work(void) {
    start();
    unsigned *device = allocate(machine.vram, 4 * WORKGROUP), *host = allocate_shared(4 * WORKGROUP);
    hsa_executable_symbol_t kernel = basic_kernel(machine.gpu, "private_25.kd");
    hsa_queue_t *queue = new_queue(machine.gpu, 64);
    run(queue, dispatch_of(kernel, WORKGROUP, device, NULL, 0));
    COMPLETE(hsa_amd_memory_async_copy(host, machine.cpu, device, machine.gpu, 4 * WORKGROUP, 0, NULL, done));
    CHECK_EQ(host[2], 25 * 2 + 25 * 24 / 2);
    return queue;
}

ISOLATED_CASE(calls_nest_and_need_an_init) {
    uint64_t time;
    FAILS(hsa_shut_down(), HSA_STATUS_ERROR_NOT_INITIALIZED);
    FAILS(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &time), HSA_STATUS_ERROR_NOT_INITIALIZED);
    start();
    OK(hsa_init());
    OK(hsa_shut_down());
    OK(hsa_queue_destroy(work()));
    stop();
    FAILS(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &time), HSA_STATUS_ERROR_NOT_INITIALIZED);
}

ISOLATED_CASE(init_follows_shutdown) {
    for (int round = 0; round < 4; round++) {
        OK(hsa_queue_destroy(work()));
        stop();
    }
}

ISOLATED_CASE(shutdown_releases_what_the_program_left) {
    start();
    uint64_t before = available();
    work();
    allocate(machine.vram, 32 << 20);
    stop();
    start();
    CHECK_EQ(available(), before);
}

static void work_in_a_child(void) {
    if (fork_child()) {
        memset(&machine, 0, sizeof machine);
        work();
        _exit(0);
    }
    check_child_succeeds();
}

ISOLATED_CASE(a_child_forked_before_init_works) {
    work_in_a_child();
    work();
}

ISOLATED_CASE(a_child_forked_after_init_starts_afresh) {
    work();
    work_in_a_child();
    work();
}

ISOLATED_CASE(hidden_gpus_leave_the_host_working) {
    setenv("ROCR_VISIBLE_DEVICES", "", 1);
    OK(hsa_init());
    OK(hsa_iterate_agents(note_agent, NULL));
    CHECK(machine.cpu.handle && machine.gpu_count == 0);
    CHECK_EQ(hsa_signal_load_relaxed(new_signal(3)), 3);
}

static bool never_called(hsa_signal_value_t value, void *unused) { FAIL("%ld %p", (long)value, unused); }

static void *wait_for_ever(void *signal) {
    await(*(hsa_signal_t *)signal);
    return NULL;
}

ISOLATED_CASE(an_idle_process_sleeps) {
    work();
    hsa_signal_t never = new_signal(1);
    OK(hsa_amd_signal_async_handler(never, HSA_SIGNAL_CONDITION_EQ, 0, never_called, NULL));
    pthread_t waiter;
    CHECK_EQ(pthread_create(&waiter, NULL, wait_for_ever, &never), 0);
    check_comes_to_rest(ASLEEP);
    _exit(0);
}
