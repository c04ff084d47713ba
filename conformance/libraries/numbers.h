// Small whole numbers on the GPU, whose sums are exact in any order.

#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <vector>

#include "../programs/harness.h"

struct Bf16 {
    uint16_t bits;

    Bf16(float value = 0) {
        uint32_t word;
        memcpy(&word, &value, sizeof word);
        bits = (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }
};

static std::vector<int> small_numbers(int count) {
    std::vector<int> numbers(count);
    for (int &number : numbers) number = rand() % 5 - 2;
    return numbers;
}

template <class T> void *upload(const std::vector<int> &numbers) {
    std::vector<T> elements(numbers.begin(), numbers.end());
    void *memory = nullptr;
    CHECK_EQ(hipMalloc(&memory, elements.size() * sizeof(T)), hipSuccess);
    CHECK_EQ(hipMemcpy(memory, elements.data(), elements.size() * sizeof(T), hipMemcpyHostToDevice), hipSuccess);
    return memory;
}

template <class T> std::vector<T> download(const void *memory, size_t count) {
    std::vector<T> elements(count);
    CHECK_EQ(hipMemcpy(elements.data(), memory, count * sizeof(T), hipMemcpyDeviceToHost), hipSuccess);
    return elements;
}

// The operands of 2AB - C, by columns.
struct Gemm {
    int m, n, k;
    bool flip_a, flip_b;
    std::vector<int> a = small_numbers(m * k), b = small_numbers(k * n), c = small_numbers(m * n);

    // `finish` is given each element of the host's result, and its row.
    template <class Out, class Finish> void check(const void *result, Finish finish) const {
        std::vector<Out> d = download<Out>(result, m * n);
        for (int j = 0; j < n; j++)
            for (int i = 0; i < m; i++) {
                int sum = 0;
                for (int l = 0; l < k; l++) sum += a[flip_a ? i * k + l : l * m + i] * b[flip_b ? l * n + j : j * k + l];
                Out expected = Out(finish(2 * sum - c[j * m + i], i));
                if (memcmp(&d[j * m + i], &expected, sizeof expected) != 0)
                    FAIL("%d x %d x %d, flipped %d %d: wrong at row %d, column %d", m, n, k, flip_a, flip_b, i, j);
            }
    }
};
