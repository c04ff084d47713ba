// Compressed bundles, and each code object version.
// hip: 6
// flags: --offload-compress
// Comgr 7.0's cache takes one compressed bundle for another, even across programs, so that AMD's HIP
// is given the code of whichever was opened first.
// env: AMD_COMGR_CACHE=0
// code: compressed.bundle kernels/scale.hip --offload-compress
// code: v4.co kernels/scale.hip -mcode-object-version=4
// code: v5.co kernels/scale.hip -mcode-object-version=5
// code: v6.co kernels/scale.hip -mcode-object-version=6

#include "module.h"

__global__ void answer(int *out) { *out = 42; }

CASE(compressed_fat_binary) {
    DeviceArray<int> out(1);
    RUN_KERNEL(answer<<<1, 1>>>(out));
    CHECK_EQ(out.read()[0], 42);
}

static void check_module(const std::string &image) {
    Module module = LOAD_IMAGE(image);
    CHECK_EQ(scale_seven(module), 121);
}

CASE(compressed_module) {
    std::string image = read_file("compressed.bundle");
    CHECK(image.substr(0, 4) == "CCOB");
    check_module(image);
}

CASE(version_4) { check_module(read_file("v4.co")); }
CASE(version_5) { check_module(read_file("v5.co")); }
CASE(version_6) { check_module(read_file("v6.co")); }
