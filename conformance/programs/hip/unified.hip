// Host memory that kernels use at the host's own addresses, on a machine with shared virtual memory.
#include <sys/mman.h>

#include <algorithm>

#include "ordering.h"

namespace {

constexpr size_t PAGE = 4096;

__global__ void add_floats(float *sum) { unsafeAtomicAdd(sum, 1.0f); }

bool has_svm() {
    const char *device = getenv("WAVEHOST_DEVICE"), *profile = getenv("WAVEHOST_PROFILE");
    if (device && strcmp(device, "cpu") == 0) return !profile || !contains(profile, "no-svm");
    // Only the driver keeps advice about pageable memory.
    static char page[PAGE];
    bool is_taken = hipMemAdvise(page, 1, hipMemAdviseUnsetReadMostly, 0) == hipSuccess;
    int answer;
    is_taken &= hipMemRangeGetAttribute(&answer, sizeof answer, hipMemRangeAttributeReadMostly, page, 1) == hipSuccess;
    (void)hipGetLastError();
    return is_taken;
}

int *map_pages(void *at, size_t pages) {
    void *start = mmap(at, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    CHECK(start != MAP_FAILED);
    return (int *)start;
}

}  // namespace

CASE(a_kernel_can_use_the_hosts_address_of_registered_memory) {
    if (!has_svm()) SKIP("the driver has no shared virtual memory");
    int *words = map_pages(nullptr, 3);
    HIP_OK(hipHostRegister(words + 5, 2 * PAGE, 0));
    CHECK_EQ(ON_DEVICE(int, words + 5), words + 5);
    words[1500] = 41;
    RUN_KERNEL(add_one<<<1, 1>>>(words + 1500));
    CHECK_EQ(words[1500], 42);
    HIP_OK(hipHostUnregister(words + 5));
    munmap(words, 3 * PAGE);
}

CASE(registrations_that_share_a_page_end_apart) {
    if (!has_svm()) SKIP("the driver has no shared virtual memory");
    int *words = map_pages(nullptr, 1);
    for (int *part : {words, words + 100}) HIP_OK(hipHostRegister(part, 400, 0));
    HIP_OK(hipHostUnregister(words));
    RUN_KERNEL(store<<<1, 1>>>(words + 100, 7));
    CHECK_EQ(words[100], 7);
    HIP_OK(hipHostUnregister(words + 100));
    munmap(words, PAGE);
}

CASE(pageable_memory_takes_advice) {
    if (!has_svm()) SKIP("the driver has no shared virtual memory");
    char *start = (char *)map_pages(nullptr, 4);
    auto ask = [&](hipMemRangeAttribute attribute, size_t first, size_t pages) {
        return HIP_GET(int, hipMemRangeGetAttribute(&out, sizeof out, attribute, start + first * PAGE, pages * PAGE));
    };
    HIP_OK(hipMemAdvise(start, 2 * PAGE, hipMemAdviseSetReadMostly, 0));
    HIP_OK(hipMemAdvise(start + PAGE, PAGE, hipMemAdviseSetPreferredLocation, 0));
    HIP_OK(hipMemAdvise(start + 2 * PAGE, PAGE, hipMemAdviseSetAccessedBy, 0));
    HIP_OK(hipMemAdvise(start + 2 * PAGE, PAGE, hipMemAdviseSetCoarseGrain, 0));
    CHECK(ask(hipMemRangeAttributeReadMostly, 0, 2) && !ask(hipMemRangeAttributeReadMostly, 1, 2));
    CHECK_EQ(ask(hipMemRangeAttributePreferredLocation, 1, 1), 0);
    CHECK_EQ(ask(hipMemRangeAttributePreferredLocation, 0, 2), hipInvalidDeviceId);
    CHECK_EQ(ask(hipMemRangeAttributeAccessedBy, 2, 1), 0);
    CHECK_EQ(ask(hipMemRangeAttributeCoherencyMode, 2, 1), hipMemRangeCoherencyModeCoarseGrain);
    CHECK_EQ(ask(hipMemRangeAttributeCoherencyMode, 1, 2), hipMemRangeCoherencyModeIndeterminate);
    // That advice has opened the page to the GPU.
    RUN_KERNEL(store<<<1, 1>>>((int *)(start + 2 * PAGE), 9));
    CHECK_EQ(*(int *)(start + 2 * PAGE), 9);
    if (!device_attribute(hipDeviceAttributePageableMemoryAccess))
        HIP_FAILS(hipMemPrefetchAsync(start, PAGE, 0, nullptr), hipErrorNotSupported);
    munmap(start, 4 * PAGE);
}

// The strict virtual GPU warns of the atomics that an MI200 would lose in fine-grained memory.
CASE(coarse_grained_managed_memory_keeps_float_atomics) {
    Allocation<float> sum = HIP_GET(float *, hipMallocManaged(&out, PAGE));
    *sum = 0;
    hipError_t status = hipMemAdvise(sum, PAGE, hipMemAdviseSetCoarseGrain, 0);
    if (status == hipErrorNotSupported && !has_svm()) {
        (void)hipGetLastError();
        SKIP("the driver has no shared virtual memory");
    }
    HIP_OK(status);
    CHECK(!contains(capture(STDERR_FILENO, [&] { RUN_KERNEL(add_floats<<<4, 64>>>(sum)); }), "would be lost"));
    CHECK_EQ(*sum, 256.0f);
}

CASE(prefetches_keep_their_streams_order) {
    constexpr size_t COUNT = 1 << 20;
    Stream stream;
    Allocation<int> words = HIP_GET(int *, hipMallocManaged(&out, COUNT * sizeof(int)));
    DeviceArray<int> copy(COUNT);
    words[COUNT - 1] = 0;
    for (int round = 0; round < 10; round++) {
        HIP_OK(hipMemPrefetchAsync(words, COUNT * sizeof(int), 0, stream));
        add_one<<<1, 1, 0, stream>>>(words + COUNT - 1);
        HIP_OK(hipMemPrefetchAsync(words, COUNT * sizeof(int), hipCpuDeviceId, stream));
    }
    HIP_OK(hipMemcpyAsync(copy, words, copy.bytes(), hipMemcpyDefault, stream));
    HIP_OK(hipStreamSynchronize(stream));
    CHECK(words[COUNT - 1] == 10 && copy.read().back() == 10);
}

// Linux allows a process 65,530 mappings.
CASE(managed_allocations_do_not_each_take_a_mapping) {
    auto mappings = [] {
        std::string maps = read_and_close(fopen("/proc/self/maps", "r"));
        return int(std::count(maps.begin(), maps.end(), '\n'));
    };
    const int before = mappings();
    std::vector<void *> all(1000);
    for (void *&it : all) HIP_OK(hipMallocManaged(&it, 100));
    const int added = mappings() - before;
    for (void *it : all) HIP_OK(hipFree(it));
    CHECK(added < 500);
}

CASE(a_read_only_source_of_many_pieces_is_copied_whole) {
    constexpr size_t COUNT = (13 << 20) / sizeof(int) + 3, PAGES = COUNT * sizeof(int) / PAGE + 1;
    int *words = map_pages(nullptr, PAGES);
    for (size_t i = 0; i < COUNT; i++) words[i] = int(i);
    CHECK_EQ(mprotect(words, PAGES * PAGE, PROT_READ), 0);
    DeviceArray<int> copy(COUNT);
    HIP_OK(hipMemcpy(copy, words, copy.bytes(), hipMemcpyHostToDevice));
    CHECK_EQ(memcmp(copy.read().data(), words, copy.bytes()), 0);
    munmap(words, PAGES * PAGE);
}

FATAL_CASE(freed_managed_memory_faults, SIGABRT, "Memory access fault") {
    int *word = HIP_GET(int *, hipMallocManaged(&out, 1 << 22));
    RUN_KERNEL(store<<<1, 1>>>(word, 1));
    HIP_OK(hipFree(word));
    RUN_KERNEL(store<<<1, 1>>>(word, 2));
}

FATAL_CASE(pageable_memory_faults_without_xnack, SIGABRT, "Memory access fault") {
    if (device_attribute(hipDeviceAttributePageableMemoryAccess)) SKIP("XNACK is on");
    RUN_KERNEL(store<<<1, 1>>>(map_pages(nullptr, 1), 1));
}
