// Every way to launch a kernel, and what can be asked about one.

#include "launches.h"

extern "C" {
hipError_t hipExtModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t,
                                    hipStream_t, void **, void **, hipEvent_t, hipEvent_t, uint32_t);
hipError_t hipHccModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t,
                                    hipStream_t, void **, void **, hipEvent_t, hipEvent_t);
}

namespace {

// At most one thing is wrong with it, since which of two errors comes first is of no use to anyone.
struct Launch : Survey {
    dim3 grid = dim3(1 + draw_below(3), 1 + draw_below(2), 1 + draw_below(2));
    dim3 block = dim3(1 + draw_below(40), 1 + draw_below(2), 1 + draw_below(2));
    unsigned lds = one_of({0, 0, 1000});
    const void *kernel = survey_kernel;
    void **list = arguments;
    hipStream_t stream = some_stream();

    Launch() {
        switch (draw_below(36)) {
        case 0: grid.y = 0; break;
        case 1: block.z = 0; break;
        case 2: grid = 1, block = 512; break;
        case 3: grid = 1, block = 513; break;
        case 4: block = dim3(32, 33); break;
        case 5: block = dim3(1, 1, 1025); break;
        case 6: lds = 65537; break;
        case 7: lds = 65000; break;
        case 8: grid = (1u << 31) + 1, block = 2; break;
        case 9: kernel = nullptr; break;
        case 10: list = nullptr; break;
        }
    }

    // For the calls in which AMD's runtime reads through that handle.
    void avoid_own_stream() { stream = stream == hipStreamPerThread ? nullptr : stream; }

    hipFunction_t handle() const { return kernel ? survey_function() : nullptr; }
};

// The arguments laid out in a buffer, as a module launch may take them.
struct Packed {
    size_t size = sizeof(void *);
    void *extra[5];
    void **list = nullptr;

    explicit Packed(Launch &launch) : extra{HIP_LAUNCH_PARAM_BUFFER_POINTER, &launch.pointer, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END} {
        if (launch.list && one_in(3)) list = extra;
        if (list && !one_in(8)) launch.list = nullptr;
    }
};

hipEvent_t event_or_none() { return one_in(2) ? some_event() : nullptr; }

const void *some_kernel() { return usually(one_of({survey_kernel, mix_kernel}), {nullptr}); }
int some_block_size() { return usually<int>(1 + draw_below(1024), {-1, 0, 1025}); }
// A whole number of waves that both kernels can have, or now and then any.
int some_limit() {
    if (!one_in(5)) return 32 * (1 + draw_below(16));
    note("odd limit");
    return some_block_size();
}

size_t some_lds() { return usually<size_t>(one_of<size_t>({0, draw_below(40000)}), {65536, 65537}); }
unsigned some_occupancy_flags() { return usually<unsigned>(draw_below(2), {2}); }

} // namespace

#define LAUNCH(function, weight, ...) \
    JUDGED(function, weight, Launch(), it.kernel, it.grid, it.block, it.list, it.lds, it.stream __VA_OPT__(, ) __VA_ARGS__)

LAUNCH(hipLaunchKernel, 6)
LAUNCH(hipLaunchKernel_spt, 1)
LAUNCH(hipExtLaunchKernel, 3, event_or_none(), event_or_none(), 0)
LAUNCH(hipLaunchCooperativeKernel, 3)
LAUNCH(hipLaunchCooperativeKernel_spt, 1)

#define SIDES(size) size.x, size.y, size.z

OPERATION(hipModuleLaunchKernel, 6) {
    Launch it;
    Packed packed(it);
    if (one_in(20)) it.grid = one_of({dim3(1, 65537), dim3(1, 1, 65537), dim3(1u << 31)}), it.block = 1;
    // A capture checks less, and so many workgroups would take hours.
    it.judge(TRY_IF(it.grid.x != 1u << 31, hipModuleLaunchKernel, it.handle(), SIDES(it.grid), SIDES(it.block), it.lds, it.stream, it.list, packed.list));
}

OPERATION(hipModuleLaunchCooperativeKernel, 3) {
    Launch it;
    if (one_in(10)) it.grid = 60000, it.block = 64;
    it.judge(TRY_UNCAPTURED(hipModuleLaunchCooperativeKernel, it.handle(), SIDES(it.grid), SIDES(it.block), it.lds, it.stream, it.list));
}

// These count work-items, of which there need not be a whole number of blocks.
#define LAUNCH_ITEMS(function, ...) \
    OPERATION(function, 2) { \
        Launch it; \
        Packed packed(it); \
        it.avoid_own_stream(); \
        dim3 items(it.grid.x % 4 * it.block.x + usually(0, {1}), it.grid.y * it.block.y, it.grid.z * it.block.z); \
        it.judge(TRY_UNCAPTURED(function, it.handle(), SIDES(items), SIDES(it.block), it.lds, it.stream, it.list, \
                                packed.list, event_or_none(), event_or_none() __VA_OPT__(, ) __VA_ARGS__)); \
    }

LAUNCH_ITEMS(hipExtModuleLaunchKernel, 0)
LAUNCH_ITEMS(hipHccModuleLaunchKernel)

OPERATION(configured_launch, 2) {
    Launch it;
    it.avoid_own_stream();
    Call configure = CALL(hipConfigureCall, it.grid, it.block, it.lds, it.stream);
    Call argument = CALL(hipSetupArgument, &it.pointer, sizeof it.pointer, 0);
    Call call = CALL(hipLaunchByPtr, it.kernel);
    settle();
    if (call) it.judge(configure), it.judge(argument), it.judge(call);
}

OPERATION(call_configuration, 1) {
    Launch it;
    dim3 grid, block;
    size_t lds;
    hipStream_t stream;
    Call push = CALL(__hipPushCallConfiguration, it.grid, it.block, it.lds, it.stream);
    Call pop = CALL(__hipPopCallConfiguration, &grid, &block, &lds, &stream);
    joint_effect({push, pop}, "shape", phrase(grid, block, lds, stream));
}

// One grid on each device, both surveying into pinned memory.
template <class Grid, class Start> static void on_each_device(Start start) {
    Buffer &buffer = scrambled(some_buffer(pinned, 32));
    void *pointers[] = {buffer.start, buffer.start + 16}, *arguments[] = {&pointers[0], &pointers[1]};
    hipStream_t streams[] = {some_created_stream(), nullptr};
    Grid grids[device_count];
    for (int device = 0; device < device_count; device++) {
        OnDevice on(device);
        if (device) MUST(hipStreamCreate(&streams[device]));
        hipFunction_t function = FETCH(hipFunction_t, hipGetFuncBySymbol(&got, survey_kernel));
        if constexpr (std::is_same_v<Grid, hipLaunchParams>) grids[device] = {(void *)survey_kernel, 2, 32, &arguments[device], 0, streams[device]};
        else grids[device] = {function, 2, 1, 1, 32, 1, 1, 0, streams[device], &arguments[device]};
    }
    if (one_in(10)) grids[1] = grids[0], note("one device twice");
    Call call = start(or_null(grids), usually(2, {0, 1}), usually<unsigned>(draw_below(4), {4}));
    settle();
    call.effect("data", buffer.changes());
    MUST(hipStreamDestroy(streams[1]));
}

#define ON_EACH_DEVICE(function, Grid) \
    OPERATION(function, 1) { \
        on_each_device<Grid>([](Grid *grids, int count, unsigned flags) { return CALL(function, grids, count, flags); }); \
    }

ON_EACH_DEVICE(hipExtLaunchMultiKernelMultiDevice, hipLaunchParams)
ON_EACH_DEVICE(hipLaunchCooperativeKernelMultiDevice, hipLaunchParams)
ON_EACH_DEVICE(hipModuleLaunchCooperativeKernelMultiDevice, hipFunctionLaunchParams)

#if HIP_VERSION_MAJOR >= 7
// A launch with one attribute, which makes it cooperative, or with none.
struct AttributedLaunch : Launch {
    hipLaunchAttribute attribute = {.id = hipLaunchAttributeCooperative, .val = {.cooperative = 1}};
    unsigned attributes = draw_below(2);
    hipLaunchConfig_t for_runtime = {grid, block, lds, stream, &attribute, attributes};
    HIP_LAUNCH_CONFIG for_driver = {SIDES(grid), SIDES(block), lds, stream, &attribute, attributes};

    AttributedLaunch() { note(phrase(grid, block, lds) + (attributes ? " cooperative" : "")); }
    bool can_be_captured() const { return false; }
    template <class Configuration> Configuration *given(Configuration *all) const { return kernel ? or_null(all) : all; }
};

JUDGED(hipLaunchKernelExC, 2, AttributedLaunch(), it.given(&it.for_runtime), it.kernel, it.list)
JUDGED(hipDrvLaunchKernelEx, 2, AttributedLaunch(), it.given(&it.for_driver), it.handle(), it.list, nullptr)
CALLED(hipOccupancyAvailableDynamicSMemPerBlock, 2,
       or_null(Out<size_t>("bytes")), some_kernel(), usually<int>(1 + draw_below(4), {0}), one_of({0, 64, 256}))
#endif

OPERATION(hipFuncGetAttributes, 2) {
    hipFuncAttributes found = {};
    Call call = CALL(hipFuncGetAttributes, or_null(&found), some_kernel());
    call.effect("versions", found.binaryVersion, found.ptxVersion);
    call.effect("constants", found.constSizeBytes), call.effect("scratch", found.localSizeBytes);
    call.effect("LDS", found.sharedSizeBytes), call.effect("dynamic LDS", found.maxDynamicSharedSizeBytes);
    call.effect("block", found.maxThreadsPerBlock), call.effect("registers", found.numRegs);
}

OPERATION(hipFuncGetAttribute, 2) {
    auto attribute = hipFunction_attribute(draw_below(HIP_FUNC_ATTRIBUTE_MAX + 1));
    CALL(hipFuncGetAttribute, or_null(Out(phrase("attribute", attribute), -7)), attribute, or_null(survey_function()));
}

// Whatever is set, the kernel's launch goes as before.
OPERATION(kernel_settings, 3) {
    auto dynamic_lds = [] { return FETCH(hipFuncAttributes, hipFuncGetAttributes(&got, survey_kernel)).maxDynamicSharedSizeBytes; };
    const int before = dynamic_lds();
    auto attribute = usually(one_of({hipFuncAttributeMaxDynamicSharedMemorySize, hipFuncAttributePreferredSharedMemoryCarveout}),
                             {hipFuncAttribute(0), hipFuncAttributeMax, hipFuncAttribute(11)});
    CALL(hipFuncSetAttribute, or_null(survey_kernel), attribute, one_of({-2, -1, 0, 100, 101, 65136, 65137}))
        .effect("dynamic LDS", dynamic_lds());
    Call cache = CALL(hipFuncSetCacheConfig, some_kernel(), hipFuncCache_t(draw_below(5)));
    Call banks = CALL(hipFuncSetSharedMemConfig, some_kernel(), hipSharedMemConfig(draw_below(4)));
    Survey survey;
    MUST(hipLaunchKernel(survey_kernel, 1, 1, survey.arguments, 1000, nullptr));
    settle();
    survey.judge(cache), survey.judge(banks);
    MUST(hipFuncSetAttribute(survey_kernel, hipFuncAttributeMaxDynamicSharedMemorySize, before));
}

OPERATION(kernel_names, 1) {
    hipFunction_t function = nullptr;
    if (Call call = CALL(hipGetFuncBySymbol, &function, some_kernel())) call.effect("name", hipKernelNameRef(function));
    CALL(hipKernelNameRef, survey_function());
    CALL(hipKernelNameRefByPtr, some_kernel(), some_created_stream());
}

#define ACTIVE_BLOCKS(function, kernel, ...) \
    CALLED(function, 2, or_null(Out("blocks", -7)), kernel, some_block_size(), some_lds() __VA_OPT__(, ) __VA_ARGS__)

ACTIVE_BLOCKS(hipOccupancyMaxActiveBlocksPerMultiprocessor, some_kernel())
ACTIVE_BLOCKS(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, some_kernel(), some_occupancy_flags())
ACTIVE_BLOCKS(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, or_null(survey_function()))
ACTIVE_BLOCKS(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, or_null(survey_function()), some_occupancy_flags())

#define BEST_LAUNCH(function, kernel, ...) \
    OPERATION(function, 2) { \
        int blocks = -7, size = -7; \
        Call call = CALL(function, or_null(&blocks), or_null(&size), kernel, some_lds(), some_limit() __VA_OPT__(, ) __VA_ARGS__); \
        call.effect("launch", blocks, "of", size); \
    }

BEST_LAUNCH(hipOccupancyMaxPotentialBlockSize, some_kernel())
BEST_LAUNCH(hipModuleOccupancyMaxPotentialBlockSize, or_null(survey_function()))
BEST_LAUNCH(hipModuleOccupancyMaxPotentialBlockSizeWithFlags, or_null(survey_function()), some_occupancy_flags())
