// rocprim TRIES SCALE NAME...: times rocPRIM's algorithms whose workgroups wait for earlier ones,
// and one thread of the standard library's. SCALE multiplies the work.
#include <algorithm>
#include <numeric>
#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_scan.hpp>
#include <rocprim/device/device_select.hpp>

#include "trial.h"

// Without storage, each algorithm only says how much it needs.
template <class Algorithm> void time_algorithm(const Trial &trial, Algorithm algorithm) {
    size_t bytes;
    OK(algorithm(nullptr, bytes));
    OnDevice<char> storage(bytes);
    trial.on_device([&] { OK(algorithm(storage.get(), bytes)); });
}

static void time_scan(const Trial &trial) {
    const size_t count = size_t(trial.scale) << 24;
    const auto values = filled<unsigned>(count, random_bits);
    OnDevice<unsigned> in(values), out(count);
    time_algorithm(trial, [&](void *storage, size_t &bytes) { return rocprim::inclusive_scan(storage, bytes, in.get(), out.get(), count); });
    vector<unsigned> expected(count);
    trial.natively([&] { std::inclusive_scan(values.begin(), values.end(), expected.begin()); });
    REQUIRE(out.read() == expected);
}

static void time_select(const Trial &trial) {
    const size_t count = size_t(trial.scale) << 23;
    const auto values = filled<unsigned>(count, random_bits);
    const auto is_odd = [](unsigned value) { return value % 2 == 1; };
    OnDevice<unsigned> in(values), out(count), selected(1);
    time_algorithm(trial, [&](void *storage, size_t &bytes) {
        return rocprim::select(storage, bytes, in.get(), out.get(), selected.get(), count, is_odd);
    });
    vector<unsigned> expected(count);
    size_t kept;
    // A branch would be mispredicted half the time.
    trial.natively([&] {
        size_t next = 0;
        for (unsigned value : values) expected[next] = value, next += is_odd(value);
        kept = next;
    });
    REQUIRE(selected.read()[0] == kept && std::equal(expected.begin(), expected.begin() + kept, out.read().begin()));
}

static void time_sort(const Trial &trial) {
    const size_t count = size_t(trial.scale) << 22;
    const auto keys = filled<unsigned>(count, random_bits);
    OnDevice<unsigned> in(keys), out(count);
    time_algorithm(trial, [&](void *storage, size_t &bytes) { return rocprim::radix_sort_keys(storage, bytes, in.get(), out.get(), count); });
    vector<unsigned> expected(count);
    trial.natively([&] { expected = keys, std::sort(expected.begin(), expected.end()); });
    REQUIRE(out.read() == expected);
}

int main(int count, char **arguments) {
    run_trials(count, arguments, {{"scan", time_scan}, {"select", time_select}, {"sort", time_sort}});
}
