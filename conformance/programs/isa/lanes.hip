// Operations across the lanes of a wave, for either wave size.

#include "compare.h"

constexpr u32 threads = 128;

// The device's attribute says 32 even for a kernel that was built for 64.
static u32 wave_size() {
    DeviceArray<u32> size(1);
    for_each_thread(1, threads, [out = size.data()] __device__(u32) {
        *out = __builtin_popcountll(__ballot(1));
    });
    return size.read()[0];
}

// How many lanes a shuffle can reach. In a wave of 64, RDNA 2 and 3 keep it to the lane's own half.
static u32 shuffle_reach() {
    const hipDeviceProp_t device = device_properties();
    return strncmp(device.gcnArchName, "gfx10", 5) && strncmp(device.gcnArchName, "gfx11", 5) ? wave_size() : 32;
}

// Thread i holds v = scramble(i). On the host, `at(l)` is what lane l of its wave holds, `lane` is
// its own lane and `size` the wave's.
#define EXCHANGES(on_gpu, ...) \
    do { \
        DeviceArray<u64> result(threads); \
        for_each_thread(1, threads, [=, out = result.data()] __device__(u32 i) { \
            [[maybe_unused]] u32 v = scramble(i), lane = __lane_id(); \
            out[i] = on_gpu; \
        }); \
        u32 size = wave_size(); \
        CHECK_EACH(result, [&] { \
            [[maybe_unused]] u32 lane = i % size, v = scramble(i); \
            [[maybe_unused]] auto at = [&](u32 l) { return scramble(i - lane + l); }; \
            return u64(__VA_ARGS__); \
        }()); \
    } while (0)

template <class Term> u64 sum_over(u32 lanes, Term term) {
    u64 sum = 0;
    for (u32 l = 0; l < lanes; l++) sum += term(l);
    return sum;
}

CASE(lane_numbers) {
    u32 lanes = wave_size();
    CHECK(lanes == 32 || lanes == 64);
    EXCHANGES(lane, lane);
}

CASE(shuffles) {
    u32 reach = shuffle_reach();
    EXCHANGES(__shfl(v, 5), at(lane / reach * reach + 5));
    EXCHANGES(__shfl(v, v % 32), at(lane / reach * reach + v % 32));
    EXCHANGES(__shfl(v, 3, 8), at(lane / 8 * 8 + 3));
    EXCHANGES(__shfl_up(v, 3), lane >= 3 ? at(lane / reach * reach + (lane - 3) % reach) : v);
    EXCHANGES(__shfl_down(v, 7, 16), lane % 16 + 7 < 16 ? at(lane + 7) : v);
    EXCHANGES(__shfl_xor(v, 17), at(lane ^ 17));
    EXCHANGES(u64(__shfl_xor(double(v) * 1024, 1)), u64(at(lane ^ 1)) * 1024);
}

CASE(votes) {
    EXCHANGES(__ballot(v & 1), sum_over(size, [&](u32 l) { return u64(at(l) & 1) << l; }));
    EXCHANGES(__any(i == 70), i / size == 70 / size);
    EXCHANGES(__all(i != 3), i >= size);
    EXCHANGES(v % 3 ? __ballot(1) : 0, v % 3 ? sum_over(size, [&](u32 l) { return u64(at(l) % 3 != 0) << l; }) : 0);
}

CASE(single_lanes) {
    EXCHANGES(u32(__builtin_amdgcn_readlane(v, 9)), at(9));
    EXCHANGES(lane >= 11 ? u32(__builtin_amdgcn_readfirstlane(v)) : 0, lane >= 11 ? at(11) : 0);
}

__device__ static u32 rank_among(u64 mask) {
    return __builtin_amdgcn_mbcnt_hi(mask >> 32, __builtin_amdgcn_mbcnt_lo(mask, 0));
}

CASE(prefix_counts) { EXCHANGES(rank_among(__ballot(v & 4)), sum_over(lane, [&](u32 l) { return at(l) >> 2 & 1; })); }

CASE(permutes_through_lds) {
    enum { xor_with_5 = 0x1f | 5 << 10 };
    EXCHANGES(u32(__builtin_amdgcn_ds_swizzle(v, xor_with_5)), at(lane ^ 5));
    EXCHANGES(u32(__builtin_amdgcn_ds_permute(4 * (lane ^ 9), v)), at(lane ^ 9));
}

enum { quad_reverse = 0x1b, row_shift_left = 0x100, row_shift_right = 0x110, row_rotate_right = 0x120, row_mirror = 0x140 };

#define DPP(control, rows, banks, zero_outside) u32(__builtin_amdgcn_update_dpp(7, v, control, rows, banks, zero_outside))

CASE(data_parallel_moves) {
    EXCHANGES(DPP(quad_reverse, 15, 15, false), at(lane ^ 3));
    EXCHANGES(DPP(row_shift_right + 2, 15, 15, false), lane % 16 >= 2 ? at(lane - 2) : 7);
    EXCHANGES(v + DPP(row_shift_left + 1, 15, 15, true), v + (lane % 16 < 15 ? at(lane + 1) : 0));
    EXCHANGES(DPP(row_rotate_right + 4, 15, 15, false), at(lane / 16 * 16 + (lane + 12) % 16));
    EXCHANGES(DPP(row_mirror, 0b0101, 0b0011, false), lane / 16 % 2 == 0 && lane % 16 < 8 ? at(lane ^ 15) : 7);
}

__device__ static u32 sum_of_lanes(u32 v, u32 lanes) {
    for (u32 step = lanes / 2; step; step /= 2) v += __shfl_xor(v, step);
    return v;
}

CASE(reduction) {
    u32 reach = shuffle_reach();
    EXCHANGES(sum_of_lanes(v, reach), u32(sum_over(reach, [&](u32 l) { return at(lane / reach * reach + l); })));
}

CASE(partial_last_wave) {
    DeviceArray<u32> active(70);
    for_each_thread(1, 70, [out = active.data()] __device__(u32 i) { out[i] = __popcll(__ballot(1)); });
    u32 size = wave_size();
    CHECK_EACH(active, i < 64 ? size : 6);
}
