// Modules, libraries, and the registration of linked code.
// code: module.bundle kernels/module.hip
// code: module.co kernels/module.hip

#include "launches.h"

extern "C" {
void **__hipRegisterFatBinary(const void *wrapper);
void __hipRegisterFunction(void **binary, const void *key, const char *function, const char *name, unsigned, void *, void *, void *, void *, int *);
void __hipRegisterVar(void **binary, void *key, const char *variable, const char *name, int, size_t size, int, int);
void __hipUnregisterFatBinary(void **binary);
}

namespace {

struct SharedModule {
    hipModule_t module = FETCH(hipModule_t, hipModuleLoad(&got, "module.co"));

    SharedModule() { name(module, "module"); }
    ~SharedModule() { (void)hipModuleUnload(module); }
};

const char *noted(const char *string) { return note(string), string; }
const char *some_path() { return noted(usually(one_of({"module.co", "module.bundle"}), {"missing.co", "", nullptr})); }
const char *some_name(const char *right) { return noted(usually(right, {"survey", "addend", "missing", "", nullptr})); }

const void *some_image() {
    static const char rubbish[256] = "This is no code object.";
    return usually<const void *>(contents_of(one_of({"module.co", "module.bundle"})).data(), {rubbish, nullptr});
}

void judge_function(const Call &call, hipFunction_t function) { Survey().by(function, 2, 3).judge(call); }

// Runs a module that `call` has loaded, and unloads it.
void judge_module(const Call &call, hipModule_t module) {
    judge_function(call, survey_function(module));
    MUST(hipModuleUnload(module));
}

} // namespace

hipModule_t shared_module() { return per_sequence<SharedModule>().module; }

TRIED(hipModuleLoad, 1, or_null(Out(judge_module)), some_path())
TRIED(hipModuleLoadData, 1, or_null(Out(judge_module)), some_image())
TRIED(hipModuleLoadDataEx, 1, or_null(Out(judge_module)), some_image(), 0, nullptr, nullptr)
CALLED(hipModuleGetFunction, 2, or_null(Out(judge_function)), or_null(shared_module()), some_name("survey"))

OPERATION(hipModuleUnload, 2) {
    hipModule_t module = FETCH(hipModule_t, hipModuleLoad(&got, "module.co"));
    if (one_in(2)) survey_function(module), note("with a function");
    if (size_t size; one_in(3)) MUST(hipModuleGetGlobal(nullptr, &size, module, "addend")), note("with a variable");
    Call call = TRY(hipModuleUnload, or_null(module));
    call.effect("again", hipModuleUnload(module));
    if (!call) MUST(hipModuleUnload(module));
}

OPERATION(hipModuleGetGlobal, 2) {
    void *address = nullptr;
    unsigned value = 0;
    Call call = CALL(hipModuleGetGlobal, or_null(&address), or_null(Out<size_t>("size")), or_null(shared_module()), some_name("addend"));
    if (call && address) MUST(hipMemcpy(&value, address, sizeof value, hipMemcpyDeviceToHost));
    call.effect("value", value);
}

// What the constructors and the destructor of a shared library do.
OPERATION(registration, 1) {
    struct Wrapper {
        unsigned magic = 0x48495046, version = 1;
        const void *image = contents_of("module.bundle").data(), *unused = nullptr;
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
TRIED(hipModuleLoadFatBinary, 1, or_null(Out(judge_module)), some_image())
CALLED(hipModuleGetFunctionCount, 1, Out<unsigned>("count"), or_null(shared_module()))

OPERATION(libraries, 3) {
    hipLibrary_t library, owner = nullptr;
    hipKernel_t kernel = nullptr, kernels[2] = {};
    unsigned count = 0;
    const char *image = contents_of("module.co").data(), *kernel_name = "";
    hipJitOption *no_options = nullptr;
    hipLibraryOption *no_library_options = nullptr;
    Call load = one_in(2) ? CALL(hipLibraryLoadData, or_null(&library), or_null(image), no_options, nullptr, 0, no_library_options, nullptr, 0)
                          : CALL(hipLibraryLoadFromFile, or_null(&library), usually("module.co", {"missing.co"}), no_options, nullptr, 0, no_library_options, nullptr, 0);
    if (!load) return;
    CALL(hipLibraryGetKernelCount, or_null(&count), or_null(library)).effect("count", count), load.effect("count", count);
    Call call = CALL(hipLibraryGetKernel, or_null(&kernel), or_null(library), some_name("survey"));
    if (call) judge_function(call, (hipFunction_t)kernel);
    CALL(hipKernelGetName, or_null(&kernel_name), kernel).effect("name", kernel_name);
    CALL(hipKernelGetLibrary, or_null(&owner), kernel).effect("is the library", owner == library);
    call = CALL(hipLibraryEnumerateKernels, or_null(kernels), unsigned(draw_below(3)), or_null(library));
    call.effect("count", !!kernels[0] + !!kernels[1]);
    Survey survey;
    survey.by((hipFunction_t)FETCH(hipKernel_t, hipLibraryGetKernel(&got, library, "survey")));
    survey.judge(CALL(hipLibraryUnload, library));
}
#endif
