// What differs between the machines that people have. Run it with each of the runner's profiles.
// gpus: 2
// flags: -lhsa-runtime64

#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>
#include <hsa/hsa_ext_amd.h>

#include "ordering.h"

namespace {

__global__ void greet() { printf("hello\n"); }

__global__ void spin(volatile int *flag) {
    while (!*flag) {}
}

__global__ void meet_with_scratch(int *arrivals, int pick) {
    volatile int spilled[2048];
    for (int i = 0; i < 2048; i += 256) spilled[i] = 1;
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0) atomicAdd(arrivals, spilled[pick]);
}

bool is_set_to(const char *variable, const char *word) { return getenv(variable) && contains(getenv(variable), word); }

void check_launches() {
    DeviceArray<int> word(1);
    RUN_KERNEL(store<<<1, 1>>>(word, 5));
    CHECK_EQ(word.read()[0], 5);
}

}  // namespace

ISOLATED_CASE(a_gpu_works_while_another_is_hidden) {
    setenv("ROCR_VISIBLE_DEVICES", "0", 1);
    check_launches();
}

ISOLATED_CASE(an_override_for_the_card_spares_a_gpu_of_another_generation) {
    if (!is_set_to("WAVEHOST_PROFILE", "igpu") || !is_set_to("WAVEHOST_GPUS", "gfx1100")) SKIP("needs a gfx1100 and an older GPU");
    setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0", 1);
    setenv("HIP_VISIBLE_DEVICES", "0", 1);
    check_launches();
}

// The first queue that Linux makes is on the first engine, which an MI200 must not download with.
ISOLATED_CASE(the_first_copy_may_be_a_download) {
    constexpr size_t COUNT = 1 << 20;
    Allocation<int> words = HIP_GET(int *, hipMalloc(&out, COUNT * sizeof(int)));
    Pinned<int> host(COUNT);
    RUN_KERNEL(store<<<1, 1>>>(words + COUNT - 1, 3));
    HIP_OK(hipMemcpy(host, words, COUNT * sizeof(int), hipMemcpyDeviceToHost));
    CHECK_EQ(host[COUNT - 1], 3);
}

CASE(free_memory_is_known) {
    size_t total, available = HIP_GET(size_t, hipMemGetInfo(&out, &total));
    CHECK(available > 0 && available <= total);
}

CASE(only_a_processors_own_gpu_is_integrated) {
    for (int gpu = 0; gpu < gpu_count(); gpu++) {
        hipDeviceProp_t properties = HIP_GET(hipDeviceProp_t, hipGetDeviceProperties(&out, gpu));
        std::string name = properties.gcnArchName;
        CHECK_EQ(properties.integrated, int(name == "gfx1035" || name == "gfx1151"));
    }
}

ISOLATED_CASE(a_kernel_that_calls_the_host_is_refused_without_pcie_atomics) {
    if (!is_set_to("WAVEHOST_PROFILE", "no-atomics")) SKIP("the link has atomics");
    HIP_FAILS(hipLaunchKernel((const void *)greet, 1, 1, nullptr, 0, nullptr), hipErrorIllegalState);
    check_launches();
}

FATAL_CASE(a_reset_ends_the_process, SIGABRT, "hang") {
    if (!is_set_to("WAVEHOST_PROFILE", "reset")) SKIP("nothing resets the GPU");
    RUN_KERNEL(spin<<<1, 1>>>(Pinned<int>::allocate(sizeof(int), hipHostMallocCoherent, {})));
}

CASE(a_full_cooperative_grid_gets_all_the_scratch_that_it_needs) {
    if (!device_attribute(hipDeviceAttributeCooperativeLaunch)) SKIP("the GPU cannot");
    constexpr int BLOCK = 1024;
    int each = HIP_GET(int, hipOccupancyMaxActiveBlocksPerMultiprocessor(&out, meet_with_scratch, BLOCK, 0));
    int blocks = each * device_attribute(hipDeviceAttributeMultiprocessorCount), pick = 256;
    DeviceArray<int> arrivals(1);
    HIP_OK(hipLaunchCooperativeKernel((const void *)meet_with_scratch, blocks, BLOCK, ARGUMENTS(arrivals.data(), pick), 0, nullptr));
    FINISH_LAUNCH();
    CHECK_EQ(arrivals.read()[0], blocks);
}

// A kernel sees where its own arguments are, and HSA says whose memory that is.
__global__ void locate_arguments(const void **place) { *place = (const void *)__builtin_amdgcn_kernarg_segment_ptr(); }

static bool are_arguments_in_vram() {
    DeviceArray<const void *> place(1);
    RUN_KERNEL(locate_arguments<<<1, 1>>>(place));
    hsa_amd_pointer_info_t info = {sizeof info};
    CHECK_EQ(hsa_amd_pointer_info(place.read()[0], &info, nullptr, nullptr, nullptr), HSA_STATUS_SUCCESS);
    hsa_device_type_t owner;
    CHECK_EQ(hsa_agent_get_info(info.agentOwner, HSA_AGENT_INFO_DEVICE, &owner), HSA_STATUS_SUCCESS);
    return owner == HSA_DEVICE_TYPE_GPU;
}

static bool is_a(const char *processor) { return contains(device_properties().gcnArchName, processor); }

static bool is_an_mi300_or_later() { return is_a("gfx942") || is_a("gfx950") || is_a("gfx125"); }

ISOLATED_CASE(arguments_go_to_vram_on_mi300) {
    CHECK_EQ(are_arguments_in_vram(), is_an_mi300_or_later() && device_properties().isLargeBar);
}

ISOLATED_CASE(arguments_are_forced_into_vram_only_where_no_flush_is_needed) {
    setenv("HIP_FORCE_DEV_KERNARG", "1", 1);
    CHECK_EQ(are_arguments_in_vram(), (is_an_mi300_or_later() || is_a("gfx90a")) && device_properties().isLargeBar);
}
