// Modules, libraries, and the registration of linked code.
// code: module.bundle kernels/module.hip
// code: module.co kernels/module.hip

#include <fstream>
#include <iterator>

#include "launches.h"

extern "C" {
void **__hipRegisterFatBinary(const void *wrapper);
void __hipRegisterFunction(void **binary, const void *key, const char *function, const char *name, unsigned, void *, void *, void *, void *, int *);
void __hipRegisterVar(void **binary, void *key, const char *variable, const char *name, int, size_t size, int, int);
void __hipUnregisterFatBinary(void **binary);
}

namespace {

struct SharedModule {
    hipModule_t module;

    SharedModule() { MUST(hipModuleLoad(&module, "module.co")), name(module, "module"); }
    ~SharedModule() { (void)hipModuleUnload(module); }
};

const char *contents(const char *path) {
    static std::string files[2];
    std::string &file = files[strcmp(path, "module.co") == 0];
    if (std::ifstream stream(path); file.empty()) file.assign(std::istreambuf_iterator<char>(stream), {});
    return file.data();
}

const char *some_path() {
    const char *path = usually(one_of({"module.co", "module.bundle"}), {"missing.co", "", nullptr});
    note(path ? path : "null");
    return path;
}

const void *some_image() {
    static const char rubbish[256] = "This is no code object.";
    return usually<const void *>(contents(one_of({"module.co", "module.bundle"})), {rubbish, nullptr});
}

const char *some_name(const char *right) {
    const char *name = usually(right, {"survey", "addend", "missing", "", nullptr});
    note(name ? name : "null");
    return name;
}

void judge_function(const Call &call, hipFunction_t function) {
    if (!call) return;
    Survey survey;
    MUST(hipModuleLaunchKernel(function, 2, 1, 1, 3, 1, 1, 0, nullptr, survey.arguments, nullptr));
    settle();
    survey.judge(call);
}

// Runs a module that `call` may have loaded, and unloads it.
void judge_module(const Call &call, hipModule_t module) {
    if (!call) return;
    hipFunction_t function;
    MUST(hipModuleGetFunction(&function, module, "survey"));
    judge_function(call, function);
    MUST(hipModuleUnload(module));
}

} // namespace

hipModule_t shared_module() { return per_sequence<SharedModule>().module; }

hipFunction_t survey_function() {
    hipFunction_t function;
    MUST(hipModuleGetFunction(&function, shared_module(), "survey"));
    return function;
}

#define LOAD(function, ...) \
    OPERATION(function, 1) { \
        hipModule_t module; \
        Call call = TRY(function, or_null(&module), __VA_ARGS__); \
        judge_module(call, module); \
    }

LOAD(hipModuleLoad, some_path())
LOAD(hipModuleLoadData, some_image())
LOAD(hipModuleLoadDataEx, some_image(), 0, nullptr, nullptr)

OPERATION(hipModuleUnload, 2) {
    hipModule_t module;
    hipFunction_t function;
    MUST(hipModuleLoad(&module, "module.co"));
    if (one_in(2)) MUST(hipModuleGetFunction(&function, module, "survey")), note("with a function");
    if (size_t size; one_in(3)) MUST(hipModuleGetGlobal(nullptr, &size, module, "addend")), note("with a variable");
    Call call = TRY(hipModuleUnload, or_null(module));
    call.effect("again", hipModuleUnload(module));
    if (!call) MUST(hipModuleUnload(module));
}

OPERATION(hipModuleGetFunction, 2) {
    hipFunction_t function;
    Call call = CALL(hipModuleGetFunction, or_null(&function), or_null(shared_module()), some_name("survey"));
    judge_function(call, function);
}

OPERATION(hipModuleGetGlobal, 2) {
    void *address = nullptr;
    size_t size = 0;
    unsigned value = 0;
    Call call = CALL(hipModuleGetGlobal, or_null(&address), or_null(&size), or_null(shared_module()), some_name("addend"));
    if (call && address) MUST(hipMemcpy(&value, address, sizeof value, hipMemcpyDeviceToHost));
    call.effect("size", size), call.effect("value", value);
}

// What the constructors and the destructor of a shared library do.
OPERATION(registration, 1) {
    struct Wrapper {
        unsigned magic = 0x48495046, version = 1;
        const void *image = contents("module.bundle"), *unused = nullptr;
    };
    // Never freed, so that no later wrapper or key has its address.
    auto *wrapper = new Wrapper;
    void *kernel_key = &wrapper->version, *variable_key = &wrapper->unused, **binary = nullptr;
    Call whole = Call::make("__hipRegisterFatBinary", [&] { binary = __hipRegisterFatBinary(wrapper); });
    Call kernel = CALL(__hipRegisterFunction, binary, kernel_key, "survey", "survey", -1u, nullptr, nullptr, nullptr, nullptr, nullptr);
    Call variable = CALL(__hipRegisterVar, binary, variable_key, "addend", "addend", 0, sizeof(unsigned), 0, 0);
    unsigned addend = draw();
    Survey survey;
    MUST(hipMemcpyToSymbol((const void *)variable_key, &addend, sizeof addend));
    MUST(hipLaunchKernel(kernel_key, 1, 1, survey.arguments, 0, nullptr));
    settle();
    survey.judge(whole), survey.judge(kernel), survey.judge(variable);
    size_t size;
    CALL(__hipUnregisterFatBinary, binary).effect("its variable", hipGetSymbolSize(&size, (const void *)variable_key));
}

#if HIP_VERSION_MAJOR >= 7
LOAD(hipModuleLoadFatBinary, some_image())

OPERATION(hipModuleGetFunctionCount, 1) {
    unsigned count = 0;
    Call call = CALL(hipModuleGetFunctionCount, &count, or_null(shared_module()));
    call.effect("count", count);
}

OPERATION(libraries, 3) {
    hipLibrary_t library, owner = nullptr;
    hipKernel_t kernel = nullptr, kernels[2] = {};
    unsigned count = 0;
    const char *kernel_name = "";
    hipJitOption *no_options = nullptr;
    hipLibraryOption *no_library_options = nullptr;
    Call load = one_in(2) ? CALL(hipLibraryLoadData, or_null(&library), or_null(contents("module.co")), no_options, nullptr, 0, no_library_options, nullptr, 0)
                          : CALL(hipLibraryLoadFromFile, or_null(&library), usually("module.co", {"missing.co"}), no_options, nullptr, 0, no_library_options, nullptr, 0);
    if (!load) return;
    Call call = CALL(hipLibraryGetKernelCount, or_null(&count), or_null(library));
    call.effect("count", count), load.effect("count", count);
    call = CALL(hipLibraryGetKernel, or_null(&kernel), or_null(library), some_name("survey"));
    judge_function(call, (hipFunction_t)kernel);
    call = CALL(hipKernelGetName, or_null(&kernel_name), kernel);
    call.effect("name", std::string(kernel_name));
    call = CALL(hipKernelGetLibrary, or_null(&owner), kernel);
    call.effect("is the library", owner == library);
    call = CALL(hipLibraryEnumerateKernels, or_null(kernels), unsigned(draw_below(3)), or_null(library));
    call.effect("count", !!kernels[0] + !!kernels[1]);
    Survey survey;
    MUST(hipLibraryGetKernel(&kernel, library, "survey"));
    MUST(hipModuleLaunchKernel((hipFunction_t)kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, survey.arguments, nullptr));
    settle();
    survey.judge(CALL(hipLibraryUnload, library));
}
#endif
