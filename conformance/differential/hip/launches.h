// What the operations on launches and on modules share.
#pragma once

#include "support.h"

// Both it and the module's `survey` take three words, write their launch's shape there, and have
// blocks of at most 512.
extern const void *const survey_kernel;

// The module of kernels/module.hip, which the sequence loads once.
hipModule_t shared_module();
inline hipFunction_t survey_function(hipModule_t module = shared_module()) { return function_of(module, "survey"); }

// The words that a survey writes.
struct Survey {
    Buffer &buffer = scrambled(some_buffer(kernel_memory, 3 * sizeof(unsigned)));
    void *pointer = buffer.start;
    void *arguments[1] = {&pointer};

    // Has `function` survey a launch of its own, and waits for that.
    const Survey &by(hipFunction_t function, unsigned blocks = 1, unsigned block = 1) {
        MUST(hipModuleLaunchKernel(function, blocks, 1, 1, block, 1, 1, 0, nullptr, arguments, nullptr));
        settle();
        return *this;
    }

    void judge(const Call &call) const { call.effect("data", buffer.changes()); }
};
