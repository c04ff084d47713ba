// Reading the device code that the runner builds beside a program, and running kernels/scale.hip.
#ifndef WAVEHOST_MODULE_FILES_H
#define WAVEHOST_MODULE_FILES_H

#include "../hip_harness.h"

static inline std::string read_file(const char *name) {
    FILE *file = fopen(name, "rb");
    if (!file) FAIL("cannot open %s", name);
    std::string bytes;
    for (int c; (c = fgetc(file)) != EOF;) bytes += char(c);
    fclose(file);
    return bytes;
}

// What `scale` makes of 7 with a factor of 3.
static inline int scale_seven(hipFunction_t function) {
    DeviceArray<int> values(std::vector<int>(100, 7));
    int *pointer = values;
    char factor = 3;
    long count = 99;
    void *arguments[] = {&pointer, &factor, &count};
    HIP_OK(hipModuleLaunchKernel(function, 2, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    std::vector<int> results = values.read();
    CHECK(results[0] == results[98] && results[99] == 7);
    return results[0];
}

static inline int scale_seven(hipModule_t module) {
    hipFunction_t function;
    HIP_OK(hipModuleGetFunction(&function, module, "scale"));
    return scale_seven(function);
}

#endif
