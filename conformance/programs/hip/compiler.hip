// Run-time compilation, through the hiprtc calls that libamdhip64 exports. HIP 7's exports none, so
// there alone the program also needs libhiprtc.
// flags: -lamdhip64 -Wl,--as-needed -lhiprtc -Wl,--no-as-needed
// hip: 6
// needs: sysroot

#include <hip/hiprtc.h>

#include "module.h"

#define RTC_OK(call) CHECK_EQ(call, HIPRTC_SUCCESS)
#define RTC_GET(Type, call) HARNESS_GET(RTC_OK, Type, call)

static const char SOURCE[] = "template <int N> __global__ void store(int *out) { *out = N * FACTOR; }";

static std::string log_of(hiprtcProgram program) {
    std::string log(RTC_GET(size_t, hiprtcGetProgramLogSize(program, &out)), 0);
    RTC_OK(hiprtcGetProgramLog(program, &log[0]));
    return log;
}

// No option names the GPU, so the compiler has to ask the runtime.
CASE(compiles_for_the_current_device) {
    const char *options[] = {"-DFACTOR=6"}, *name;
    auto program = RTC_GET(hiprtcProgram, hiprtcCreateProgram(&out, SOURCE, "store.hip", 0, nullptr, nullptr));
    RTC_OK(hiprtcAddNameExpression(program, "store<7>"));
    RTC_OK(hiprtcCompileProgram(program, 1, options));
    RTC_OK(hiprtcGetLoweredName(program, "store<7>", &name));
    std::string code(RTC_GET(size_t, hiprtcGetCodeSize(program, &out)), 0);
    RTC_OK(hiprtcGetCode(program, &code[0]));

    Module module = LOAD_IMAGE(code);
    DeviceArray<int> result(1);
    HIP_OK(launch(FUNCTION_OF(module, name), 1, 1, result.data()));
    CHECK_EQ(result.read()[0], 42);
    RTC_OK(hiprtcDestroyProgram(&program));
}

CASE(an_error_reaches_the_log) {
    auto program = RTC_GET(hiprtcProgram, hiprtcCreateProgram(&out, SOURCE, "store.hip", 0, nullptr, nullptr));
    hiprtcResult result = hiprtcCompileProgram(program, 0, nullptr);
    CHECK_EQ(result, HIPRTC_ERROR_COMPILATION);
    CHECK(strcmp(hiprtcGetErrorString(result), "HIPRTC_ERROR_COMPILATION") == 0);
    CHECK(contains(log_of(program), "FACTOR"));
    RTC_OK(hiprtcDestroyProgram(&program));
}
