// With XNACK, a kernel can use any of the process's memory, and nothing else.
// env: HSA_XNACK=1
#include <sys/mman.h>

#include "ordering.h"

#define NEEDS_XNACK \
    if (!device_attribute(hipDeviceAttributePageableMemoryAccess)) SKIP("this machine has no XNACK")

namespace {

constexpr size_t PAGE = 4096;
int global_word = 10;
const int constant_word = 77;

__global__ void copy_word(int *to, const int *from) { *to = *from; }
__global__ void number(int *words) { words[blockIdx.x * blockDim.x + threadIdx.x] += blockIdx.x; }

int *map_page(int access, void *at = nullptr) {
    void *start = mmap(at, PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    CHECK(start != MAP_FAILED);
    return (int *)start;
}

}  // namespace

CASE(instinct_gpus_have_it_and_say_so) {
    std::string name = device_properties().gcnArchName;
    if (!contains(name, "gfx90a") && !contains(name, "gfx942") && !contains(name, "gfx950"))
        SKIP("it is no MI200, MI300 or MI350");
    const char *profile = getenv("WAVEHOST_PROFILE");
    if (profile && (contains(profile, "no-svm") || contains(profile, "igpu"))) SKIP("this machine cannot have it");
    CHECK(contains(name, ":xnack+"));
    CHECK(device_properties().pageableMemoryAccess);
}

CASE(a_kernel_uses_the_heap_the_stack_and_globals) {
    NEEDS_XNACK;
    int local = 20;
    std::vector<int> small(1, 30), large(3 << 20, 5);
    for (int *word : {&global_word, &local, small.data()}) add_one<<<1, 1>>>(word);
    number<<<large.size() / 256, 256>>>(large.data());
    FINISH_LAUNCH();
    CHECK(global_word == 11 && local == 21 && small[0] == 31);
    for (size_t i = 0; i < large.size(); i++) CHECK_EQ(large[i], int(5 + i / 256));
    RUN_KERNEL(copy_word<<<1, 1>>>(&local, &constant_word));
    CHECK_EQ(local, 77);
}

CASE(a_kernel_sees_the_page_that_replaced_another) {
    NEEDS_XNACK;
    int *word = map_page(PROT_READ | PROT_WRITE);
    for (int round = 0; round < 3; round++) {
        RUN_KERNEL(add_one<<<1, 1>>>(word));
        CHECK_EQ(*word, 1);
        map_page(PROT_READ | PROT_WRITE, word);
    }
    munmap(word, PAGE);
}

CASE(pageable_memory_can_be_prefetched) {
    NEEDS_XNACK;
    int *word = map_page(PROT_READ | PROT_WRITE);
    *word = 1;
    HIP_OK(hipMemPrefetchAsync(word, PAGE, 0, nullptr));
    RUN_KERNEL(add_one<<<1, 1>>>(word));
    CHECK_EQ(*word, 2);
    CHECK_EQ(HIP_GET(int, hipMemRangeGetAttribute(&out, sizeof out, hipMemRangeAttributeLastPrefetchLocation, word, PAGE)), 0);
    munmap(word, PAGE);
}

FATAL_CASE(an_unmapped_address_faults, SIGABRT, "Memory access fault") {
    NEEDS_XNACK;
    RUN_KERNEL(add_one<<<1, 1>>>((int *)0x10000));
}

FATAL_CASE(a_write_to_a_read_only_page_faults, SIGABRT, "Memory access fault") {
    NEEDS_XNACK;
    int seen, *word = map_page(PROT_READ);
    RUN_KERNEL(copy_word<<<1, 1>>>(&seen, word));
    RUN_KERNEL(store<<<1, 1>>>(word, 1));
}

FATAL_CASE(a_page_that_was_used_and_then_taken_away_faults, SIGABRT, "Memory access fault") {
    NEEDS_XNACK;
    int *word = map_page(PROT_READ | PROT_WRITE);
    RUN_KERNEL(add_one<<<1, 1>>>(word));
    CHECK_EQ(mprotect(word, PAGE, PROT_NONE), 0);
    RUN_KERNEL(add_one<<<1, 1>>>(word));
}
