// Prefix sums in one pass. Each workgroup's first wave looks back over what earlier ones have published.
#pragma once

#include <numeric>

#include "device.h"
#include "native.h"

constexpr int SCAN_THREADS = 256, SCAN_ITEMS = 15, SCAN_TILE = SCAN_THREADS * SCAN_ITEMS;

// The sum of all tiles before `tile`, in the last lane.
__device__ inline unsigned look_back(Status *statuses, int tile) {
    const int lane = threadIdx.x;
    for (unsigned sum = 0;; tile -= WAVE) {
        const Status seen = tile - 1 - lane >= 0 ? statuses[tile - 1 - lane].await() : Status{Status::COMPLETE, 0};
        const uint64_t complete = __ballot(seen.stage == Status::COMPLETE);
        sum += scan_lanes(complete & ((1ull << lane) - 1) ? 0 : seen.sum);
        if (complete) return sum;
    }
}

__global__ __launch_bounds__(SCAN_THREADS) void scan(const unsigned *in, unsigned *out, size_t count, Status *statuses, unsigned *tickets) {
    __shared__ unsigned exchange[SCAN_TILE], earlier;
    const unsigned tile = take_ticket(tickets);
    const size_t start = size_t(tile) * SCAN_TILE;
    auto for_each_striped = [&](auto move) {
        if (start + SCAN_TILE <= count) {
#pragma unroll
            for (int i = 0; i < SCAN_ITEMS; i++) move(i * SCAN_THREADS + threadIdx.x);
        } else {
            for (unsigned at = threadIdx.x; start + at < count; at += SCAN_THREADS) move(at);
        }
    };
    for_each_striped([&](unsigned at) { exchange[at] = in[start + at]; });
    __syncthreads();
    unsigned items[SCAN_ITEMS], sum = 0;
#pragma unroll
    for (int i = 0; i < SCAN_ITEMS; i++) items[i] = sum += exchange[threadIdx.x * SCAN_ITEMS + i];
    const Prefix prefix = scan_group<SCAN_THREADS>(sum);
    if (threadIdx.x < WAVE) {
        if (threadIdx.x == 0) statuses[tile].publish(Status::PARTIAL, prefix.total);
        const unsigned before = look_back(statuses, tile);
        if (threadIdx.x == WAVE - 1) statuses[tile].publish(Status::COMPLETE, (earlier = before) + prefix.total);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SCAN_ITEMS; i++) exchange[threadIdx.x * SCAN_ITEMS + i] = earlier + prefix.before + items[i];
    __syncthreads();
    for_each_striped([&](unsigned at) { out[start + at] = exchange[at]; });
}

inline void time_scan(const Trial &trial) {
    const int count = 8000000 * trial.scale, tiles = divide_up(count, SCAN_TILE);
    const auto values = filled<unsigned>(count, random_bits);
    OnDevice<unsigned> in(values), out(count), tickets(1);
    OnDevice<Status> statuses(tiles);
    trial.on_device([&] {
        statuses.clear(), tickets.clear();
        scan<<<tiles, SCAN_THREADS>>>(in.get(), out.get(), count, statuses.get(), tickets.get());
    });

    // All threads first add up the shares but the last, and then each scans its own.
    const int members = Team::get().size;
    vector<unsigned> expected(count), sums(members * members);
    trial.natively([&] {
        Team::get().run([&](int member) {
            auto bound = [&](size_t part) { return values.begin() + count * part / sums.size(); };
            for (int part = member; part < members * (members - 1); part += members) sums[part] = std::reduce(bound(part), bound(part + 1));
        });
        share_out(count, [&](Share share) {
            const unsigned before = std::reduce(sums.begin(), sums.begin() + share.member * members);
            std::inclusive_scan(values.begin() + share.begin, values.begin() + share.end, expected.begin() + share.begin, std::plus(), before);
        });
    });
    REQUIRE(out.read() == expected);
}
