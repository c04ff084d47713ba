// Signals: their operations, every form of wait, and handlers.
#include <pthread.h>

#include "support.h"

BEFORE_EACH_CASE(start)

#define EACH_ORDER(check) check(relaxed) check(scacquire) check(screlease) check(scacq_screl) \
    check(acquire) check(release) check(acq_rel)

#define CHECK_OPERATIONS(order) \
    hsa_signal_store_relaxed(signal, 0x100000005); \
    hsa_signal_add_##order(signal, 7); \
    hsa_signal_subtract_##order(signal, 2); \
    hsa_signal_or_##order(signal, 0x30); \
    hsa_signal_and_##order(signal, ~0x12); \
    hsa_signal_xor_##order(signal, 0x9); \
    CHECK_EQ(hsa_signal_exchange_##order(signal, -4), 0x100000021); \
    CHECK_EQ(hsa_signal_cas_##order(signal, 3, 8), -4); \
    CHECK_EQ(hsa_signal_cas_##order(signal, -4, 9), -4); \
    CHECK_EQ(hsa_signal_load_scacquire(signal), 9);

CASE(every_operation_in_every_order) {
    hsa_signal_t signal = new_signal(0);
    EACH_ORDER(CHECK_OPERATIONS)
    hsa_signal_silent_store_screlease(signal, 11);
    CHECK_EQ(hsa_signal_load_relaxed(signal), 11);
    OK(hsa_signal_destroy(signal));
}

CASE(a_wait_returns_at_once_or_at_its_timeout) {
    hsa_signal_t signal = new_signal(5);
    const struct { hsa_signal_condition_t condition; int holds, fails; } tests[] = {
        {HSA_SIGNAL_CONDITION_EQ, 5, 4}, {HSA_SIGNAL_CONDITION_NE, 4, 5},
        {HSA_SIGNAL_CONDITION_LT, 6, 5}, {HSA_SIGNAL_CONDITION_GTE, 5, 6}};
    for (int i = 0; i < 8; i++) {
        hsa_wait_state_t state = i % 2 ? HSA_WAIT_STATE_ACTIVE : HSA_WAIT_STATE_BLOCKED;
        CHECK_EQ(hsa_signal_wait_relaxed(signal, tests[i / 2].condition, tests[i / 2].holds, UINT64_MAX, state), 5);
        uint64_t before = now();
        CHECK_EQ(hsa_signal_wait_scacquire(signal, tests[i / 2].condition, tests[i / 2].fails, SECOND / 200, state), 5);
        CHECK(now() - before >= SECOND / 400);
    }
}

enum { ROUNDS = 300, WAITERS = 3 };
static hsa_signal_t round_number, answers;

static void *answer_each_round(void *unused) {
    for (int round = 1; round <= ROUNDS; round++) {
        await_value(round_number, round);
        hsa_signal_subtract_screlease(answers, 1);
    }
    return unused;
}

// The pauses vary, so that stores land before, during and after the waiters' move from spin to sleep.
static void play_rounds(uint64_t attributes) {
    OK(hsa_amd_signal_create(0, 0, NULL, attributes, &round_number));
    answers = new_signal(0);
    pthread_t threads[WAITERS];
    for (int i = 0; i < WAITERS; i++) CHECK_EQ(pthread_create(&threads[i], NULL, answer_each_round, NULL), 0);
    for (int round = 1; round <= ROUNDS; round++) {
        usleep(round);
        hsa_signal_store_relaxed(answers, WAITERS);
        hsa_signal_store_screlease(round_number, round);
        await(answers);
    }
    for (int i = 0; i < WAITERS; i++) pthread_join(threads[i], NULL);
}

CASE(no_waiter_misses_a_store) { play_rounds(0); }

CASE(no_waiter_misses_a_store_without_interrupts) { play_rounds(HSA_AMD_SIGNAL_AMD_GPU_ONLY); }

static void *zero_soon(void *signal) {
    usleep(5000);
    hsa_signal_store_screlease(*(hsa_signal_t *)signal, 0);
    return NULL;
}

CASE(waiting_for_any) {
    hsa_signal_t signals[2] = {new_signal(1), new_signal(1)}, which;
    hsa_signal_condition_t conditions[2] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_EQ};
    hsa_signal_value_t zeros[2] = {0}, seen[1] = {9};
    CHECK_EQ(hsa_amd_signal_wait_any(2, signals, conditions, zeros, SECOND / 500, HSA_WAIT_STATE_BLOCKED, seen), UINT32_MAX);

    pthread_t thread = GET(pthread_t, pthread_create(&out, NULL, zero_soon, &signals[1]));
    CHECK_EQ(hsa_amd_signal_wait_any(2, signals, conditions, zeros, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, seen), 1);
    pthread_join(thread, NULL);

    hsa_signal_group_t group = GET(hsa_signal_group_t, hsa_signal_group_create(2, signals, 1, &machine.cpu, &out));
    OK(hsa_signal_group_wait_any_scacquire(group, conditions, zeros, HSA_WAIT_STATE_BLOCKED, &which, seen));
    CHECK(which.handle == signals[1].handle && seen[0] == 0);
    OK(hsa_signal_group_destroy(group));
}

CASE(waiting_for_all) {
    hsa_signal_t signals[3] = {new_signal(1), new_signal(0), new_signal(-7)};
    hsa_signal_condition_t conditions[3] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_LT};
    hsa_signal_value_t zeros[3] = {0}, seen[3] = {9, 9, 9};
    pthread_t thread = GET(pthread_t, pthread_create(&out, NULL, zero_soon, &signals[0]));
    CHECK_EQ(hsa_amd_signal_wait_all(3, signals, conditions, zeros, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, seen), 0);
    CHECK(seen[0] == 0 && seen[1] == 0 && seen[2] == -7);
    pthread_join(thread, NULL);
}

// The driver has 4095 events.
CASE(a_gpu_wakes_the_waiter_of_the_ten_thousandth_signal) {
    enum { COUNT = 10000 };
    static hsa_signal_t signals[COUNT];
    hsa_queue_t *queue = new_queue(machine.gpu, 64);
    for (int i = 0; i < COUNT; i++) signals[i] = new_signal(1);
    hsa_barrier_and_packet_t barrier = barrier_of(HSA_PACKET_TYPE_BARRIER_AND, signals[COUNT - 1]);
    barrier.dep_signal[0] = signals[0];
    submit(queue, &barrier);
    pthread_t thread = GET(pthread_t, pthread_create(&out, NULL, zero_soon, &signals[0]));
    await(signals[COUNT - 1]);
    pthread_join(thread, NULL);
    OK(hsa_queue_destroy(queue));
    for (int i = 0; i < COUNT; i++) OK(hsa_signal_destroy(signals[i]));
}

static hsa_signal_t watched, calls;

static bool rearm_twice_then_destroy(hsa_signal_value_t value, void *unused) {
    (void)unused;
    if (value < 3)
        hsa_signal_store_relaxed(watched, 0);
    else
        OK(hsa_signal_destroy(watched));
    hsa_signal_add_screlease(calls, 1);
    return value < 3;
}

static void count_call(void *amount) { hsa_signal_add_screlease(calls, (intptr_t)amount); }

CASE(a_handler_stays_armed_until_it_says_otherwise) {
    watched = new_signal(0), calls = new_signal(0);
    OK(hsa_amd_signal_async_handler(watched, HSA_SIGNAL_CONDITION_NE, 0, rearm_twice_then_destroy, NULL));
    for (int value = 1; value <= 3; value++) {
        usleep(2000);
        hsa_signal_store_screlease(watched, value);
        await_value(calls, value);
    }
    OK(hsa_amd_async_function(count_call, (void *)10));
    await_value(calls, 13);
}
