// Work-item ids, divergence, calls, register pressure, and waves that wait for others.

#include "compare.h"

constexpr u32 threads = 200;

// `function(i)` must be the same in thread i as on the host.
#define SAME_BY_THREAD(function) \
    do { \
        DeviceArray<decltype(function(0))> results(2 * threads); \
        for_each_thread(2, threads, [out = results.data()] __device__(u32 i) { out[i] = function(i); }); \
        CHECK_EACH(results, function(i)); \
    } while (0)

#define SHARED __host__ __device__ static
#define OUT_OF_LINE SHARED __attribute__((noinline))

__global__ void record_ids(u64 *out) {
    u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    u64 digits = 0;
    for (u32 id : {u32(blockIdx.z), u32(blockIdx.y), u32(blockIdx.x), u32(threadIdx.z), u32(threadIdx.y), u32(threadIdx.x)})
        digits = digits * 100 + id;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = digits;
}

CASE(ids_in_three_dimensions) {
    DeviceArray<u64> ids(3 * 4 * 2 * 5 * 7 * 3);
    RUN_KERNEL(record_ids<<<dim3(3, 4, 2), dim3(5, 7, 3)>>>(ids));
    auto digits = [](u64 n, u64 x, u64 y) { return n / (x * y) * 10000 + n / x % y * 100 + n % x; };
    CHECK_EACH(ids, digits(i / 105, 3, 4) * 1000000 + digits(i % 105, 5, 7));
}

SHARED u32 collatz_steps(u32 i) {
    u32 steps = 0;
    for (u64 n = i + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}

SHARED u32 tangled_loops(u32 i) {
    u32 sum = i;
    for (u32 outer = 0; outer < i % 7; outer++) {
        for (u32 inner = outer;; inner++) {
            sum = scramble(sum + inner);
            if (sum % 5 == 0) continue;
            if (sum % 11 == 0) return sum;
            if (sum % 3 == 0) break;
        }
        switch (sum % 6) {
        case 0: sum += 100; [[fallthrough]];
        case 1: sum ^= outer; break;
        case 4: goto done;
        default: sum *= 3;
        }
    }
done:
    return ~sum;
}

CASE(divergence) {
    SAME_BY_THREAD(collatz_steps);
    SAME_BY_THREAD(tangled_loops);
}

struct Bulky {
    u64 words[9];
    u8 tail;
};

OUT_OF_LINE Bulky stir(Bulky in, u32 amount, double scale) {
    for (u64 &word : in.words) word = word * amount + u64(scale * in.tail++);
    return in;
}

SHARED u64 pass_structures(u32 i) {
    Bulky value = {{i, 2, 3, 4, 5, 6, 7, 8, i * 9}, u8(i)};
    if (i % 3) value = stir(value, i, 2.5);
    value = stir(value, 7, i);
    return value.words[i % 9] + value.tail;
}

CASE(calls) { SAME_BY_THREAD(pass_structures); }

OUT_OF_LINE u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
SHARED u32 recurse(u32 i) { return fibonacci(i % 9); }

// The compiler cannot size this stack, so the runtime's default must do.
CASE(recursion) { SAME_BY_THREAD(recurse); }

SHARED u32 call_through_table(u32 i) {
    u32 (*const table[])(u32) = {collatz_steps, scramble, recurse};
    return table[scramble(i) % 3](i);
}

struct Shape {
    __host__ __device__ virtual u32 area(u32 side) const { return side * side; }
};

struct Triangle : Shape {
    __host__ __device__ u32 area(u32 side) const override { return side * side / 2; }
};

OUT_OF_LINE u32 area_of(const Shape &shape, u32 side) { return shape.area(side); }

SHARED u32 call_virtually(u32 i) {
    Shape square;
    Triangle triangle;
    return area_of(i % 3 ? square : triangle, i);
}

CASE(indirect_calls) {
    SAME_BY_THREAD(call_through_table);
    SAME_BY_THREAD(call_virtually);
}

// The kernel that makes the calls never names the functions.
CASE(one_kernel_calls_what_another_chose) {
    using Function = u32 (*)(u32);
    DeviceArray<Function> chosen(64);
    DeviceArray<u32> results(64);
    auto call = [from = chosen.data(), out = results.data()] __device__(u32 i) { out[i] = from[i](i); };
    for_each_thread(1, 64, [to = chosen.data()] __device__(u32 i) { to[i] = [](u32 x) { return x * 5; }; });
    for_each_thread(1, 64, call);
    CHECK_EACH(results, i * 5);
    for_each_thread(1, 32, [to = chosen.data()] __device__(u32 i) { to[2 * i] = [](u32 x) { return x + 9; }; });
    for_each_thread(1, 64, call);
    CHECK_EACH(results, i % 2 ? i * 5 : i + 9);
}

// More values are live than a workgroup of 1024 has registers for, so some are spilled.
SHARED u32 juggle(u32 i) {
    constexpr u32 count = 200;
    u32 live[count];
#pragma unroll
    for (u32 k = 0; k < count; k++) live[k] = i * (k + 1);
#pragma nounroll
    for (u32 round = 0; round < 2 + i % 3; round++) {
#pragma unroll
        for (u32 k = 0; k < count; k++) live[k] += live[(k + 77) % count] >> 1;
    }
    u32 sum = 0;
#pragma unroll
    for (u32 k = 0; k < count; k++) sum ^= live[k];
    return sum;
}

CASE(register_pressure) { SAME_BY_THREAD(juggle); }

__device__ static void wait_for(u32 *word, u32 value) {
    while (__hip_atomic_load(word, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) != value) {}
}

__device__ static void publish(u32 *word, u32 value) {
    __hip_atomic_store(word, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

// Waves take turns, the last first, so running each to its end would hang. All fit on any GPU at once.
CASE(waves_wait_for_later_waves) {
    constexpr u32 blocks = 8, waves = 2 * blocks;
    DeviceArray<u32> turn(1), order(waves);
    for_each_thread(blocks, 128, [turn = turn.data(), out = order.data()] __device__(u32 i) {
        if (i % 64) return;
        u32 place = waves - 1 - i / 64;
        wait_for(turn, place);
        out[place] = place ? out[place - 1] + i : i;
        publish(turn, place + 1);
    });
    CHECK_EACH(order, 64 * (i + 1) * (2 * waves - 2 - i) / 2);
}

// As in a scan with look-back. They do not all fit on a GPU at once, so they must start in order.
CASE(workgroups_wait_for_earlier_ones) {
    constexpr u32 blocks = 20000;
    DeviceArray<u32> is_done(blocks), sums(blocks);
    for_each_thread(blocks, 1, [is_done = is_done.data(), sums = sums.data()] __device__(u32 i) {
        // Those that do not wait at all may be handed out many at a time.
        if (i % 1000 > 500) wait_for(&is_done[i - 1], 1);
        sums[i] = i % 1000 > 500 ? sums[i - 1] + 1 : 500;
        publish(&is_done[i], 1);
    });
    CHECK_EACH(sums, i % 1000 > 500 ? i % 1000 : 500);
}

// It reads the same flag for ever, and its registers are the same at each look. Yet it does not wait.
CASE(a_wave_that_counts_in_memory_checks_a_flag) {
    constexpr u32 rounds = 1 << 18;
    DeviceArray<u32> stop(1), count(1);
    for_each_thread(1, 1, [stop = stop.data(), count = count.data()] __device__(u32) {
        while (!__hip_atomic_load(stop, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) && ++*count < rounds)
            asm volatile("" ::: "memory");
    });
    CHECK_EACH(count, rounds);
}

__global__ void answer_the_host(u32 *question, u32 *answer, u32 rounds) {
    for (u32 round = 1; round <= rounds; round++) {
        wait_for(question, round);
        publish(answer, round * round);
    }
}

CASE(a_wave_waits_for_the_host) {
    constexpr u32 rounds = 20;
    Pinned<u32> words(2, hipHostMallocCoherent);
    answer_the_host<<<1, 1>>>(&words[0], &words[1], rounds);
    HIP_OK(hipGetLastError());
    for (u32 round = 1; round <= rounds; round++) {
        __atomic_store_n(&words[0], round, __ATOMIC_RELEASE);
        while (__atomic_load_n(&words[1], __ATOMIC_ACQUIRE) != round * round) usleep(100);
    }
    HIP_OK(hipDeviceSynchronize());
}
