// What the benchmark programs share. Each prints its figures as lines of "= NAME NUMBER".
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REQUIRE(...) ((__VA_ARGS__) ? (void)0 : give_up(__FILE__, __LINE__, #__VA_ARGS__))
// HIP and OpenCL both say success with zero.
#define OK(...) REQUIRE((__VA_ARGS__) == 0)

[[noreturn]] static inline void give_up(const char *file, int line, const char *claim) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, claim);
    exit(1);
}

static inline double seconds(clockid_t clock = CLOCK_MONOTONIC) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline void report(const char *name, double figure) { fprintf(stderr, "= %s %.9g\n", name, figure); }

template <class Action> double time_of(Action action) {
    double start = seconds();
    action();
    return seconds() - start;
}

// The least that `measure` gives. Whatever else the machine does can only add to a time.
template <class Measure> double least_of(int tries, Measure measure) {
    double least = measure();
    while (--tries > 0)
        if (double next = measure(); next < least) least = next;
    return least;
}
