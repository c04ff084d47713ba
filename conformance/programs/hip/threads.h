// Running lambdas on other threads, without the cost of parsing <thread> for every GPU target.
#pragma once

#include <pthread.h>

#include "../hip_harness.h"

// A stack of size 0 is the usual one.
template <class Body> pthread_t start_thread(Body body, size_t stack = 0) {
    pthread_t thread;
    pthread_attr_t attributes;
    CHECK_EQ(pthread_attr_init(&attributes), 0);
    if (stack) CHECK_EQ(pthread_attr_setstacksize(&attributes, stack), 0);
    auto run = [](void *copy) -> void * { return (*(Body *)copy)(), delete (Body *)copy, nullptr; };
    CHECK_EQ(pthread_create(&thread, &attributes, run, new Body(body)), 0);
    return thread;
}

static inline void join(pthread_t thread) { CHECK_EQ(pthread_join(thread, nullptr), 0); }

template <class Body> void in_another_thread(Body body, size_t stack = 0) { join(start_thread(body, stack)); }

template <class Body> void on_threads(int count, Body body) {
    std::vector<pthread_t> threads(count);
    for (pthread_t &thread : threads) thread = start_thread(body);
    for (pthread_t thread : threads) join(thread);
}
