// What the native baselines share. They need AVX2, FMA and F16C.
#pragma once

#include <cblas.h>
#include <immintrin.h>

#include <barrier>
#include <functional>
#include <thread>

#include "../trial.h"

// As many threads as the engine has, the caller among them. They last as long as the process.
class Team {
public:
    static Team &get() {
        const char *setting = getenv("WAVEHOST_THREADS");
        static Team *team = new Team(setting ? atoi(setting) : std::thread::hardware_concurrency());
        return *team;
    }

    const int size;

    void run(std::function<void(int member)> work) {
        work_ = std::move(work);
        take_part(0);
    }

private:
    explicit Team(int size) : size(size), meeting_(size) {
        for (int member = 1; member < size; member++)
            std::thread([=, this] { for (;;) take_part(member); }).detach();
    }

    void take_part(int member) {
        meeting_.arrive_and_wait();
        work_(member);
        meeting_.arrive_and_wait();
    }

    std::barrier<> meeting_;
    std::function<void(int)> work_;
};

struct Share {
    int member;
    size_t begin, end;
};

template <class Work> void share_out(size_t count, Work work) {
    Team &team = Team::get();
    team.run([&](int member) { work(Share{member, count * member / team.size, count * (member + 1) / team.size}); });
}

template <class Work> void for_each_index(size_t count, Work work) {
    share_out(count, [&](Share share) { for (size_t index = share.begin; index < share.end; index++) work(index); });
}

// C = A B, or A times B's transpose. Rows are contiguous.
template <class T>
void blas_product(int m, int n, int k, const T *a, int a_pitch, CBLAS_TRANSPOSE b_form, const T *b, int b_pitch, T *c) {
    if constexpr (std::is_same_v<T, double>) cblas_dgemm(CblasRowMajor, CblasNoTrans, b_form, m, n, k, 1, a, a_pitch, b, b_pitch, 0, c, n);
    else cblas_sgemm(CblasRowMajor, CblasNoTrans, b_form, m, n, k, 1, a, a_pitch, b, b_pitch, 0, c, n);
}

template <class T>
void shared_product(int m, int n, int k, const T *a, int a_pitch, CBLAS_TRANSPOSE b_form, const T *b, int b_pitch, T *c) {
    share_out(m, [&](Share rows) {
        blas_product(rows.end - rows.begin, n, k, a + rows.begin * a_pitch, a_pitch, b_form, b, b_pitch, c + rows.begin * n);
    });
}

inline __m256i load_bytes(const void *address) { return _mm256_loadu_si256(static_cast<const __m256i_u *>(address)); }
inline __m256 load_halves(const _Float16 *address) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)address)); }

inline float sum_of(__m256 values) {
    __m128 four = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1), two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

// Of arguments that are not positive, to 4 parts in a million.
inline __m256 exponential(__m256 x) {
    x = _mm256_max_ps(x * float(M_LOG2E), _mm256_set1_ps(-126));
    const __m256 whole = _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT), rest = (x - whole) * float(M_LN2);
    const __m256 power = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtps_epi32(whole + 127.0f), 23));
    return power * (1.0f + rest * (1.0f + rest * (0.5f + rest * (1.0f / 6 + rest * (1.0f / 24 + rest * (1.0f / 120))))));
}

// `logits(i)` gives those from `i` to `i + 7`. The length is a multiple of 8.
template <class Logits> void softmax_row(float *row, int length, Logits logits) {
    __m256 most = _mm256_set1_ps(-INFINITY), sums = _mm256_setzero_ps();
    for (int i = 0; i < length; i += 8) {
        const __m256 values = logits(i);
        most = _mm256_max_ps(most, values);
        _mm256_storeu_ps(row + i, values);
    }
    const float largest = __builtin_reduce_max(most);
    for (int i = 0; i < length; i += 8) {
        const __m256 values = exponential(_mm256_loadu_ps(row + i) - largest);
        sums += values;
        _mm256_storeu_ps(row + i, values);
    }
    const float inverse = 1 / sum_of(sums);
    for (int i = 0; i < length; i++) row[i] *= inverse;
}
