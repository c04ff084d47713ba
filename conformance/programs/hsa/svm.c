// Shared virtual memory: advice about the program's own pages, and prefetches.
// code: basic.co kernels/basic.hip -DVERSION=1
#include <sys/mman.h>

#include "support.h"

BEFORE_EACH_CASE(start)

#define NEEDS_SVM \
    if (!GET(bool, hsa_system_get_info((hsa_system_info_t)HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED, &out))) \
    SKIP("the driver has no shared virtual memory")
#define ATTRIBUTE(name) HSA_AMD_SVM_ATTRIB_##name

enum { PAGE = 4096 };

static char *map_pages(size_t count) {
    return mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static hsa_status_t set(void *start, size_t size, uint64_t attribute, uint64_t value) {
    return hsa_amd_svm_attributes_set(start, size, &(hsa_amd_svm_attribute_pair_t){attribute, value}, 1);
}

static hsa_amd_svm_attribute_pair_t ask(void *start, size_t size, uint64_t attribute, uint64_t value) {
    hsa_amd_svm_attribute_pair_t pair = {attribute, value};
    OK(hsa_amd_svm_attributes_get(start, size, &pair, 1));
    return pair;
}

static uint64_t gpus_access(void *start, size_t size) {
    return ask(start, size, ATTRIBUTE(ACCESS_QUERY), machine.gpu.handle).attribute;
}

static void count_in(void *word) {
    run(new_queue(machine.gpu, 64), dispatch_of(basic_kernel(machine.gpu, "count.kd"), 3, word, NULL, 0));
}

CASE(a_query_tells_what_holds_for_every_page) {
    NEEDS_SVM;
    char *start = map_pages(3);
    OK(set(start + 1, PAGE, ATTRIBUTE(GLOBAL_FLAG), HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED));
    OK(set(start, PAGE, ATTRIBUTE(PREFERRED_LOCATION), machine.gpu.handle));
    OK(set(start, 3 * PAGE, ATTRIBUTE(MIGRATION_GRANULARITY), 4));
    OK(set(start + 2 * PAGE, PAGE, ATTRIBUTE(READ_MOSTLY), true));
    CHECK_EQ(ask(start, 2 * PAGE, ATTRIBUTE(GLOBAL_FLAG), 0).value, HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED);
    CHECK_EQ(ask(start, 3 * PAGE, ATTRIBUTE(GLOBAL_FLAG), 0).value, HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE);
    CHECK_EQ(ask(start, PAGE, ATTRIBUTE(PREFERRED_LOCATION), 0).value, machine.gpu.handle);
    CHECK_EQ(ask(start, 2 * PAGE, ATTRIBUTE(PREFERRED_LOCATION), 0).value, 0);
    CHECK_EQ(ask(start, 3 * PAGE, ATTRIBUTE(MIGRATION_GRANULARITY), 0).value, 4);
    CHECK(ask(start + 2 * PAGE, 1, ATTRIBUTE(READ_MOSTLY), 0).value && !ask(start, 3 * PAGE, ATTRIBUTE(READ_MOSTLY), 0).value);
}

CASE(a_gpu_uses_the_pages_that_it_is_given) {
    NEEDS_SVM;
    char *start = map_pages(2);
    OK(set(start, PAGE, ATTRIBUTE(AGENT_ACCESSIBLE_IN_PLACE), machine.gpu.handle));
    CHECK_EQ(gpus_access(start, PAGE), ATTRIBUTE(AGENT_ACCESSIBLE_IN_PLACE));
    CHECK_EQ(gpus_access(start + PAGE, PAGE), ATTRIBUTE(AGENT_NO_ACCESS));
    count_in(start);
    CHECK_EQ(*(int *)start, 3);
}

CASE(a_prefetch_waits_for_its_signals) {
    NEEDS_SVM;
    char *start = map_pages(2);
    OK(set(start, 2 * PAGE, ATTRIBUTE(AGENT_ACCESSIBLE), machine.gpu.handle));
    hsa_signal_t gate = new_signal(1), done = new_signal(1);
    OK(hsa_amd_svm_prefetch_async(start, 2 * PAGE, machine.gpu, 1, &gate, done));
    CHECK_EQ(ask(start, 2 * PAGE, ATTRIBUTE(PREFETCH_LOCATION), 0).value, machine.gpu.handle);
    usleep(20000);
    CHECK_EQ(hsa_signal_load_scacquire(done), 1);
    hsa_signal_store_screlease(gate, 0);
    await(done);
    count_in(start + PAGE);
    CHECK_EQ(*(int *)(start + PAGE), 3);
}

CASE(a_range_that_is_not_registered_holds_ordinary_memory) {
    NEEDS_SVM;
    enum { SIZE = 2 * PAGE + 8 };
    char *start = GET(void *, hsa_amd_vmem_address_reserve(&out, SIZE, 0, HSA_AMD_VMEM_ADDRESS_NO_REGISTER));
    int *last = (int *)(start + SIZE) - 1;
    *last = 4;
    OK(set(start, SIZE, ATTRIBUTE(AGENT_ACCESSIBLE), machine.gpu.handle));
    count_in(last);
    CHECK_EQ(*last, 7);
    OK(hsa_amd_vmem_address_free(start, SIZE));
}

CASE(bad_advice_is_refused) {
    NEEDS_SVM;
    char *start = map_pages(1);
    hsa_amd_svm_attribute_pair_t twice[] = {{ATTRIBUTE(READ_ONLY), true}, {ATTRIBUTE(READ_ONLY), false}};
    FAILS(hsa_amd_svm_attributes_set(start, PAGE, twice, 2), HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
    FAILS(set(start, PAGE, 999, 0), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(set(start, PAGE, ATTRIBUTE(AGENT_ACCESSIBLE), 0), HSA_STATUS_ERROR_INVALID_AGENT);
    munmap(start, PAGE);
    FAILS(set(start, PAGE, ATTRIBUTE(READ_MOSTLY), true), HSA_STATUS_ERROR);
}

FATAL_CASE(a_gpu_faults_on_pages_that_were_taken_from_it, SIGABRT, "Memory access fault") {
    start();
    NEEDS_SVM;
    char *page = map_pages(1);
    OK(set(page, PAGE, ATTRIBUTE(AGENT_ACCESSIBLE), machine.gpu.handle));
    count_in(page);
    OK(set(page, PAGE, ATTRIBUTE(AGENT_NO_ACCESS), machine.gpu.handle));
    count_in(page);
}
