// What the operations on launches and on modules share.
#ifndef WAVEHOST_DIFFERENTIAL_LAUNCHES_H
#define WAVEHOST_DIFFERENTIAL_LAUNCHES_H

#include "support.h"

// Both it and the module's `survey` take three words, write their launch's shape there, and have
// blocks of at most 512.
extern const void *const survey_kernel;

// The module of kernels/module.hip, which the sequence loads once.
hipModule_t shared_module();
hipFunction_t survey_function();

// The words that a survey writes.
struct Survey {
    Buffer &buffer = some_buffer(kernel_memory, 3 * sizeof(unsigned));
    void *pointer = buffer.start;
    void *arguments[1] = {&pointer};

    Survey() { buffer.scramble(); }
    void judge(const Call &call) const { call.effect("data", buffer.changes()); }
};

#endif
