// Run-time compilation, which HIP 6 exports. HIP 7 leaves it to libhiprtc.

#include <hip/hiprtc.h>

#include "launches.h"

inline std::string text(hiprtcResult status) { return hiprtcGetErrorString(status); }
template <> inline constexpr bool is_status<hiprtcResult> = true;

#if HIP_VERSION_MAJOR < 7
namespace {

// Runs the code's kernel, and gives what it wrote.
std::string run(const void *code, const char *kernel) {
    Survey survey;
    hipModule_t module = FETCH(hipModule_t, hipModuleLoadData(&got, code));
    survey.by(function_of(module, kernel));
    MUST(hipModuleUnload(module));
    return survey.buffer.changes();
}

std::string link(const std::string &bitcode, const char *kernel) {
    hiprtcLinkState state;
    void *code;
    size_t size;
    Call create = CALL(hiprtcLinkCreate, 0, nullptr, nullptr, &state);
    Call add = CALL(hiprtcLinkAddData, state, HIPRTC_JIT_INPUT_LLVM_BITCODE, (void *)bitcode.data(), bitcode.size(), "part", 0, nullptr, nullptr);
    Call complete = CALL(hiprtcLinkComplete, state, &code, &size);
    std::string result = complete ? run(code, kernel) : "";
    joint_effect({create, add, complete}, "data", result);
    CALL(hiprtcLinkDestroy, state);
    return result;
}

void compile_and_run() {
    const char *options[] = {"-fgpu-rdc"}, *lowered = "";
    bool is_bitcode = one_in(2);
    hiprtcProgram program;
    Call create = CALL(hiprtcCreateProgram, &program, "template <int n> __global__ void put(int *word) { *word = n; }", "put.hip", 0, nullptr, nullptr);
    Call add = CALL(hiprtcAddNameExpression, program, "put<7>");
    Call compile = CALL(hiprtcCompileProgram, program, int(is_bitcode), options);
    Call lower = CALL(hiprtcGetLoweredName, program, "put<7>", &lowered);
    joint_effect({add, lower}, "name", lowered);
    size_t size = 0;
    Call measure = is_bitcode ? CALL(hiprtcGetBitcodeSize, program, &size) : CALL(hiprtcGetCodeSize, program, &size);
    std::string code(size, 0);
    Call get = is_bitcode ? CALL(hiprtcGetBitcode, program, code.data()) : CALL(hiprtcGetCode, program, code.data());
    std::string result = is_bitcode ? link(code, lowered) : run(code.data(), lowered);
    joint_effect({create, compile, measure, get}, "data", result);
    CALL(hiprtcDestroyProgram, &program);
}

void fail_to_compile() {
    hiprtcProgram program;
    size_t size = 0;
    MUST(hiprtcCreateProgram(&program, "#error misspelt\n", "wrong.hip", 0, nullptr, nullptr));
    CALL(hiprtcCompileProgram, program, 0, nullptr);
    Call measure = CALL(hiprtcGetProgramLogSize, program, &size);
    std::string log(size, 0);
    Call get = CALL(hiprtcGetProgramLog, program, log.data());
    joint_effect({measure, get}, "names the error", log.find("misspelt") != log.npos);
    MUST(hiprtcDestroyProgram(&program));
}

} // namespace

OPERATION(hiprtc, 1) {
    int major = 0, minor = 0;
    CALL(hiprtcVersion, or_null(&major), or_null(&minor)).effect("version", text(major) + "." + text(minor));
    CALL(hiprtcGetErrorString, hiprtcResult(draw_below(12)));
    // A compilation takes as long as a thousand other steps.
    if (one_in(4)) one_in(3) ? fail_to_compile() : compile_and_run();
}
#endif
