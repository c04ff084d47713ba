// What the profiler watches.
#include <hip/hip_runtime_api.h>

#include "../../programs/hsa/support.h"

enum { ROUNDS = 70 };

// Stand-ins for ThreadSanitizer, which ends a process that stops ignoring more often than it began.
static _Thread_local int ignoring;
void __tsan_acquire(void *object) {}
void __tsan_release(void *object) {}
void AnnotateIgnoreWritesBegin(const char *file, int line) { ignoring++; }
void AnnotateIgnoreWritesEnd(const char *file, int line) { CHECK(ignoring-- > 0); }

// More dispatches than a ring holds, on two queues, and then one that needs scratch.
CASE(hsa) {
    start();
    hsa_executable_t code = load(machine.gpu, "basic.co");
    hsa_queue_t *queues[] = {new_queue(machine.gpu, 64), new_queue(machine.gpu, 64)};
    unsigned *counter = allocate_shared(4), *sums = allocate_shared(4 * WORKGROUP), expected = 0;
    hsa_signal_t done = new_signal(ROUNDS);
    for (unsigned round = 1; round <= ROUNDS; expected += round++) {
        hsa_kernel_dispatch_packet_t packet = dispatch_of(symbol_of(code, machine.gpu, "count.kd"), round, counter, NULL, 0);
        packet.completion_signal = done;
        // The records' order is certain only if one queue is idle when the other is used.
        if (round > ROUNDS - 2 || getenv("ONE_BY_ONE")) await_value(done, ROUNDS + 1 - round);
        submit(queues[round == ROUNDS - 1], &packet);
    }
    await(done);
    CHECK_EQ(*counter, expected);
    OK(hsa_signal_destroy(done));
    run(queues[1], dispatch_of(symbol_of(code, machine.gpu, "private_25.kd"), WORKGROUP, sums, NULL, 0));
    CHECK_EQ(sums[2], 25 * 2 + 25 * 24 / 2);
    for (int i = 0; i < 2; i++) OK(hsa_queue_destroy(queues[i]));
    stop();
}

CASE(twice) {
    for (int round = 0; round < 2; round++) {
        start();
        stop();
    }
}

CASE(hip) {
    unsigned *counter;
    hipModule_t module;
    hipFunction_t kernel;
    OK(hipHostMalloc((void **)&counter, 4, 0) || hipModuleLoad(&module, "basic.co") || hipModuleGetFunction(&kernel, module, "count"));
    *counter = 0;
    for (int round = 0; round < ROUNDS; round++)
        OK(hipModuleLaunchKernel(kernel, 1, 1, 1, 3, 1, 1, 0, NULL, (void *[]){&counter}, NULL));
    OK(hipDeviceSynchronize());
    CHECK_EQ(*counter, 3 * ROUNDS);
}
