// Asks the driver about what it did through HIP, and prints whether the idle device sleeps.
#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#define REQUIRE(condition) \
    if (!(condition)) return printf("line %d: %s\n", __LINE__, #condition), 1

struct AvailableMemory {
    uint64_t bytes;
    uint32_t gpu_id, pad;
};

__global__ void mark(int *word) { *word = 42; }

static long wake_ups() {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

int main() {
    int kfd = open("/dev/kfd", O_RDWR), *words, word = 0;
    AvailableMemory before = {};
    REQUIRE(kfd >= 0 && std::ifstream("/sys/class/kfd/kfd/topology/nodes/1/gpu_id") >> before.gpu_id);

    AvailableMemory after = before;
    const size_t size = 64 << 20;
    REQUIRE(hipFree(nullptr) == hipSuccess);
    REQUIRE(ioctl(kfd, _IOWR('K', 0x23, AvailableMemory), &before) == 0);
    REQUIRE(hipMalloc(&words, size) == hipSuccess);
    REQUIRE(ioctl(kfd, _IOWR('K', 0x23, AvailableMemory), &after) == 0);
    REQUIRE(before.bytes - after.bytes >= size);

    mark<<<1, 1>>>(words);
    REQUIRE(hipMemcpy(&word, words, sizeof word, hipMemcpyDeviceToHost) == hipSuccess && word == 42);
    long earlier = wake_ups();
    usleep(200'000);
    printf("the device %s\n", wake_ups() - earlier < 20 ? "sleeps" : "polls");
}
