// Global, constant, shared and private memory, barriers and atomics.

#include "compare.h"

constexpr u32 threads = 256;

static std::vector<u8> random_bytes(size_t count) {
    std::vector<u8> bytes(count);
    for (size_t i = 0; i < count; i++) bytes[i] = scramble(i);
    return bytes;
}

template <int size, int alignment> struct alignas(alignment) Chunk {
    u8 bytes[size];
};

// Reverses the order of the chunks, by way of LDS, starting `alignment` bytes into the buffers.
template <int size, int alignment> void check_chunks() {
    using T = Chunk<size, alignment>;
    std::vector<u8> bytes = random_bytes(alignment + threads * size);
    DeviceArray<u8> from(bytes), to(bytes.size());
    for_each_thread(1, threads, [in = (T *)(from + alignment), out = (T *)(to + alignment)] __device__(u32 i) {
        __shared__ T staged[threads];
        staged[i] = in[i];
        __syncthreads();
        out[i] = staged[threads - 1 - i];
    });
    CHECK_EACH(to, i < alignment ? 0 : bytes[alignment + (threads - 1 - (i - alignment) / size) * size + (i - alignment) % size]);
}

CASE(every_width) {
    check_chunks<1, 1>();
    check_chunks<2, 2>();
    check_chunks<4, 4>();
    check_chunks<8, 8>();
    check_chunks<12, 4>();
    check_chunks<16, 16>();
    check_chunks<64, 8>();
}

CASE(unaligned) {
    check_chunks<4, 1>();
    check_chunks<7, 1>();
    check_chunks<18, 2>();
}

template <int size> __global__ void copy_two_in_three(const u8 *in, u8 *out) {
    if (threadIdx.x % 3 != 0) __builtin_memcpy(out + threadIdx.x * size, in + threadIdx.x * size, size);
}

// One kernel is given ever less aligned pointers, and then aligned ones again.
template <int size> void check_masked_copies() {
    std::vector<u8> bytes = random_bytes(16 + threads * size);
    for (u32 lead : {16, 8, 4, 2, 1, 3, 0}) {
        DeviceArray<u8> from(bytes), to(bytes.size());
        copy_two_in_three<size><<<1, threads>>>(from + lead, to + lead);
        CHECK_EACH(to, i - lead < threads * size && (i - lead) / size % 3 != 0 ? bytes[i] : 0);
    }
}

CASE(inactive_lanes_store_nothing) {
    check_masked_copies<1>();
    check_masked_copies<2>();
    check_masked_copies<4>();
    check_masked_copies<8>();
    check_masked_copies<12>();
    check_masked_copies<16>();
}

CASE(narrow_loads_extend) {
    std::vector<u8> bytes = random_bytes(2 * threads);
    DeviceArray<u8> from(bytes);
    DeviceArray<i32> sums(threads);
    auto sum = [](const u8 *p, u32 i) { return ((i8 *)p)[i] * 3 + p[i + 1] + ((i16 *)p)[i] * 5 + ((u16 *)p)[i ^ 1]; };
    for_each_thread(1, threads, [=, in = from.data(), out = sums.data()] __device__(u32 i) { out[i] = sum(in, i); });
    CHECK_EACH(sums, sum(bytes.data(), i));
}

__constant__ u32 squares[8] = {0, 1, 4, 9, 16, 25, 36, 49};
__device__ u32 first_target = 11, second_target = 22;
__device__ u32 *targets[2] = {&first_target, &second_target};

CASE(constants_and_relocated_pointers) {
    DeviceArray<u32> sums(threads);
    for_each_thread(4, threads / 4, [out = sums.data()] __device__(u32 i) {
        out[i] = squares[i % 8] * 1000 + squares[blockIdx.x] * 100 + *targets[i % 2];
    });
    CHECK_EACH(sums, (i % 8) * (i % 8) * 1000 + (i / 64) * (i / 64) * 100 + 11 * (i % 2 + 1));
}

__device__ __attribute__((noinline)) static void triple(u32 *anywhere) { *anywhere *= 3; }

CASE(flat_pointers_differ_by_lane) {
    DeviceArray<u32> results(threads);
    for_each_thread(2, threads / 2, [out = results.data()] __device__(u32 i) {
        __shared__ u32 shared[threads / 2];
        u32 own = i + 1;
        shared[threadIdx.x] = 1000;
        out[i] = 1000000;
        triple(i % 3 == 0 ? &own : i % 3 == 1 ? &shared[threadIdx.x] : &out[i]);
        out[i] += own + shared[threadIdx.x];
    });
    CHECK_EACH(results, (i + 1) * (i % 3 == 0 ? 3 : 1) + (i % 3 == 1 ? 3000 : 1000) + (i % 3 == 2 ? 3000000 : 1000000));
}

template <class T, u32 count> __host__ __device__ u32 walk_private_array(u32 seed) {
    T cells[count];
    for (u32 i = 0; i < count; i++) cells[i] = T(seed + i);
    u32 sum = 0;
    for (u32 step = 0; step < 20; step++) {
        cells[scramble(seed + step) % count] += T(step);
        sum = sum * 31 + u32(cells[scramble(sum) % count]);
    }
    return sum;
}

template <class T, u32 count> void check_private_array() {
    DeviceArray<u32> sums(3 * threads);
    for_each_thread(3, threads, [out = sums.data()] __device__(u32 i) { out[i] = walk_private_array<T, count>(i); });
    CHECK_EACH(sums, walk_private_array<T, count>(i));
}

// The small ones are kept in indexed registers. The others need ever more scratch from the runtime.
CASE(private_arrays) {
    check_private_array<u32, 8>();
    check_private_array<u32, 16>();
    check_private_array<u8, 301>();
    check_private_array<u64, 100>();
    check_private_array<u16, 3000>();
}

CASE(barriers_in_a_loop) {
    constexpr u32 most_threads = 1024;
    DeviceArray<u32> sums(3 * most_threads);
    for_each_thread(3, most_threads, [out = sums.data()] __device__(u32 i) {
        __shared__ u32 scan[most_threads];
        u32 t = threadIdx.x;
        scan[t] = t + blockIdx.x;
        for (u32 step = 1; step < blockDim.x; step *= 2) {
            __syncthreads();
            u32 before = t >= step ? scan[t - step] : 0;
            __syncthreads();
            scan[t] += before;
        }
        out[i] = scan[t];
    });
    CHECK_EACH(sums, (i % 1024 + 1) * (i % 1024 + i / 1024 * 2) / 2);
}

// Waves that have nothing left to do need not wait for the others, and the rest must.
CASE(waves_leave_a_reduction_in_turn) {
    constexpr u32 groups = 700;
    DeviceArray<u32> sums(groups);
    for (u32 reporter : {0u, threads - 1, threads / 2}) {
        for_each_thread(groups, threads, [=, out = sums.data()] __device__(u32 i) {
            __shared__ u32 partial[threads];
            partial[threadIdx.x] = i + reporter;
#pragma unroll
            for (u32 span = threads / 2; span != 0; span /= 2) {
                __syncthreads();
                if (threadIdx.x < span) partial[threadIdx.x] += partial[threadIdx.x + span];
            }
            __syncthreads();
            if (threadIdx.x == (blockIdx.x < 600 ? reporter : blockIdx.x % threads)) out[blockIdx.x] = partial[0];
        });
        CHECK_EACH(sums, threads * (threads * i + reporter) + threads * (threads - 1) / 2);
    }
}

// Within a wave, a load sees the stores of the instructions before it.
CASE(lanes_share_lds_without_a_barrier) {
    DeviceArray<u32> sums(4);
    for_each_thread(4, 32, [out = sums.data()] __device__(u32 i) {
        __shared__ u32 cells[32];
        volatile u32 *own = cells + threadIdx.x;
        *own = i;
        for (u32 span = 16; span != 0; span /= 2)
            if (threadIdx.x < span) *own = *own + own[span];
        if (threadIdx.x == 0) out[blockIdx.x] = *own;
    });
    CHECK_EACH(sums, 32 * 32 * i + 31 * 16);
}

CASE(a_wave_polls_lds) {
    DeviceArray<u32> seen(1);
    for_each_thread(1, 128, [out = seen.data()] __device__(u32 i) {
        __shared__ u32 word;
        word = 0;
        __syncthreads();
        auto load = [] { return __hip_atomic_load(&word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP); };
        if (i >= 64) {
            for (int n = 0; n < 20; n++) __builtin_amdgcn_s_sleep(10);
            __hip_atomic_store(&word, 7, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
        }
        __builtin_amdgcn_wave_barrier();
        while (load() == 0) {}
        if (i == 0) *out = load();
    });
    CHECK_EACH(seen, 7);
}

CASE(barriers_that_count) {
#ifndef __OPTIMIZE__
    SKIP("at -O0, LLVM cannot compile the library code behind these for RDNA");
#else
    DeviceArray<u32> results(200);
    for_each_thread(1, 200, [out = results.data()] __device__(u32 i) {
        u32 count = __syncthreads_count(i % 5 == 0);
        u32 any = __syncthreads_or(i == 199) != 0;
        out[i] = count * 100 + any * 10 + (__syncthreads_and(i != 64) != 0);
    });
    CHECK_EACH(results, 4010);
#endif
}

CASE(all_of_lds) {
    constexpr u32 words = 64 * 1024 / 4;
    DeviceArray<u32> results(4 * threads);
    for_each_thread(4, threads, [out = results.data()] __device__(u32 i) {
        __shared__ u32 all[words];
        for (u32 word = threadIdx.x; word < words; word += threads) all[word] = word ^ blockIdx.x;
        __syncthreads();
        out[i] = all[words - 1 - threadIdx.x * 61];
    });
    CHECK_EACH(results, (words - 1 - i % threads * 61) ^ i / threads);
}

// Threads apply `update` to one cell, in global memory and in LDS. `fold` does it on the host, and
// must not depend on the order.
template <class T, class Update, class Fold> void check_atomic(T first, Update update, Fold fold) {
    DeviceArray<T> cells(std::vector<T>(2, first));
    for_each_thread(4, threads, [=, out = cells.data()] __device__(u32 i) {
        __shared__ T shared;
        if (threadIdx.x == 0) shared = first;
        __syncthreads();
        update(&out[0], i);
        update(&shared, i);
        __syncthreads();
        if (i == 0) out[1] = shared;
    });
    auto folded = [&](u32 count) {
        T cell = first;
        for (u32 i = 0; i < count; i++) cell = fold(cell, i);
        return cell;
    };
    CHECK_EACH(cells, folded(i == 0 ? 4 * threads : threads));
}

#define ATOMIC(T, first, update, fold) \
    check_atomic<T>(first, [] __device__(T *cell, u32 i) { update; }, [](T cell, u32 i) { return T(fold); })

CASE(integer_atomics) {
    using ull = unsigned long long;
    ATOMIC(u32, 5, atomicAdd(cell, scramble(i)), cell + scramble(i));
    ATOMIC(i32, 5, atomicSub(cell, 3), cell - 3);
    ATOMIC(i32, 0, atomicMin(cell, i32(scramble(i))), std::min(cell, i32(scramble(i))));
    ATOMIC(u32, 0, atomicMax(cell, scramble(i)), std::max(cell, scramble(i)));
    ATOMIC(u32, ~0u, atomicAnd(cell, ~(1u << i % 29)), cell & ~(1u << i % 29));
    ATOMIC(u32, 0, atomicOr(cell, 1u << i / 40), cell | 1u << i / 40);
    ATOMIC(ull, 9, atomicXor(cell, ull(scramble(i)) << 20), cell ^ ull(scramble(i)) << 20);
    ATOMIC(ull, 0, atomicAdd(cell, ull(scramble(i))), cell + scramble(i));
    ATOMIC(u32, 0, atomicInc(cell, 100), cell >= 100 ? 0 : cell + 1);
    ATOMIC(u32, 0, atomicDec(cell, 100), cell == 0 ? 100 : cell - 1);
}

__device__ static void multiply_atomically(u32 *cell, u32 factor) {
    for (u32 seen = 0, old; (old = atomicCAS(cell, seen, seen * factor)) != seen;) seen = old;
}

CASE(compare_and_swap) { ATOMIC(u32, 1, multiply_atomically(cell, 2 * i + 1), cell * (2 * i + 1)); }

CASE(float_atomics) {
    ATOMIC(float, 0.5f, atomicAdd(cell, float(i % 7)), cell + i % 7);
    ATOMIC(double, 0.25, atomicAdd(cell, double(scramble(i))), cell + scramble(i));
}

CASE(atomics_return_the_old_value) {
    constexpr u32 count = 40 * threads;
    DeviceArray<u32> visits(count), counter(1);
    for_each_thread(40, threads, [out = visits.data(), next = counter.data()] __device__(u32) {
        u32 ticket = atomicAdd(next, 1);
        if (atomicExch(&out[ticket], ticket + 1) != 0) out[ticket] = 0;
    });
    CHECK_EACH(visits, i + 1);
}

// A race that GPUs always win, and that rocPRIM's adjacent_find has.
CASE(waves_read_lds_while_another_waits_for_memory) {
    DeviceArray<u32> later(1), seen(128);
    for_each_thread(1, 128, [later = later.data(), out = seen.data()] __device__(u32 i) {
        __shared__ u32 shared;
        if (i == 0) shared = 7;
        __syncthreads();
        u32 first = shared;
        asm volatile("" : "+v"(first)::"memory");
        if (i == 0) shared = __hip_atomic_load(later, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
        __syncthreads();
        out[i] = first + shared;
    });
#ifdef __OPTIMIZE__
    CHECK_EACH(seen, 7);
#else
    SKIP("unoptimised, each access waits for memory");
#endif
}
