// printf through a buffer that the host drains after the kernel.
// hip: 6
// flags: -mprintf-kind=buffered -Wno-format-security

#include "../hip_harness.h"

__global__ void report(int round) { printf("round %d: %s %5.2f %llx%%\n", round, "text", 2.5, 1ull << 40); }

__device__ char format[] = "made at run time: %u\n";
__global__ void report_indirectly() { printf(format, threadIdx.x); }

CASE(each_kernels_output_appears_once_and_in_order) {
    std::string output = PRINTED_BY(report<<<1, 1>>>(0), report<<<1, 1>>>(1));
    CHECK(output == "round 0: text  2.50 10000000000%\nround 1: text  2.50 10000000000%\n");
}

CASE(a_format_need_not_be_constant) {
    std::string output = PRINTED_BY(report_indirectly<<<1, 3>>>());
    for (const char *line : {"made at run time: 0\n", "made at run time: 1\n", "made at run time: 2\n"})
        CHECK(contains(output, line));
    CHECK_EQ(output.size(), 3 * strlen("made at run time: 0\n"));
}
