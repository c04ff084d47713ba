// Uses the plugin from each of the awkward places that its arguments name. It is not linked to HIP,
// so the runtime is opened and closed with the plugin.

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

static void fail(int line, const char *what) {
    fprintf(stderr, "FAIL at host.cpp:%d: %s\n", line, what);
    _exit(1);
}

constexpr size_t SMALL_STACK = 16 << 10;

static void *open_library(const char *variable) {
    void *library = dlopen(getenv(variable), RTLD_NOW);
    if (!library) fail(__LINE__, dlerror());
    return library;
}

struct Plugin {
    void *library = open_library("PLUGIN");
    void (*exercise)(bool has_kernels) = find<decltype(exercise)>("exercise");
    void (*enqueue)(void (*)(void *)) = find<decltype(enqueue)>("enqueue");
    void (*run_one_kernel)() = find<decltype(run_one_kernel)>("run_one_kernel");
    void (*finish)() = find<decltype(finish)>("finish");
    void (*leave_work_behind)() = find<decltype(leave_work_behind)>("leave_work_behind");

    template <class Function> Function find(const char *name) { return (Function)dlsym(library, name); }
};

// Opened at first use, and never closed.
static const Plugin &plugin() {
    static const Plugin opened;
    return opened;
}

static void exercise() { plugin().exercise(true); }

static void (*when_opening)(), (*when_closing)();
extern "C" void on_opening() { when_opening ? when_opening() : void(); }
extern "C" void on_closing() { when_closing ? when_closing() : void(); }

static void open_and_close_hooks(void (*opening)(), void (*closing)()) {
    when_opening = opening, when_closing = closing;
    CHECK(dlclose(open_library("HOOKS")) == 0);
    when_opening = when_closing = nullptr;
}

static void in_dlopen() { open_and_close_hooks(exercise, nullptr); }

static void one_kernel_in_dlopen() {
    open_and_close_hooks([] { plugin().run_one_kernel(); }, nullptr);
}

static void in_dlclose() {
    plugin();
    open_and_close_hooks(nullptr, exercise);
}

// One thread starts the runtime while another, which holds the loader's lock, needs it too.
static void beside_dlopen() {
    static std::atomic<bool> is_opening;
    plugin();
    std::thread rival([] {
        while (!is_opening) usleep(1000);
        plugin().finish();
    });
    auto let_the_rival_go_first = [] {
        is_opening = true;
        usleep(100'000);
        exercise();
    };
    open_and_close_hooks(let_the_rival_go_first, nullptr);
    rival.join();
}

static void closed_and_reopened() {
    Plugin first;
    first.leave_work_behind();
    CHECK(dlclose(first.library) == 0);
    Plugin second;
    second.exercise(true);
    CHECK(dlclose(second.library) == 0);
}

// Constructed before the plugin is opened, and so destroyed after its kernels are unregistered.
static struct Last {
    bool is_wanted;
    ~Last() { is_wanted ? plugin().exercise(false) : void(); }
} last;

static void in_a_static_destructor() {
    plugin().leave_work_behind();
    last.is_wanted = true;
}

static void in_atexit() {
    plugin();
    CHECK(atexit(exercise) == 0);
}

// The thread's first use comes after this is constructed, and so the runtime's state is younger.
static void in_a_thread_local_destructor() {
    struct Exerciser {
        ~Exerciser() { exercise(); }
    };
    std::thread([] {
        thread_local Exerciser exerciser;
        plugin().leave_work_behind();
    }).join();
}

// Keys are destroyed in the order of their creation, so the runtime's go first.
static void in_a_key_destructor() {
    std::thread([] {
        pthread_key_t key;
        plugin().leave_work_behind();
        CHECK(pthread_key_create(&key, [](void *) { exercise(); }) == 0);
        CHECK(pthread_setspecific(key, &last) == 0);
    }).join();
}

static void on_a_small_stack() {
    pthread_t thread;
    pthread_attr_t attributes;
    auto run = [](void *) -> void * { return exercise(), nullptr; };
    plugin();
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, SMALL_STACK) == 0);
    CHECK(pthread_create(&thread, &attributes, run, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
    pthread_attr_destroy(&attributes);
}

static void on_a_fibre() {
    constexpr size_t GUARD = 1 << 20;
    static ucontext_t caller, fibre;
    char *stack = (char *)mmap(nullptr, GUARD + SMALL_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + GUARD;
    plugin();
    CHECK(mprotect(stack, SMALL_STACK, PROT_READ | PROT_WRITE) == 0 && getcontext(&fibre) == 0);
    fibre.uc_stack = {stack, 0, SMALL_STACK};
    fibre.uc_link = &caller;
    makecontext(&fibre, exercise, 0);
    CHECK(swapcontext(&caller, &fibre) == 0);
}

static void with_floating_point_traps() {
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    exercise();
    fedisableexcept(FE_ALL_EXCEPT);
}

// Only the runtime orders these accesses.
static int shared;

static void in_several_threads() {
    auto count = [](void *) { shared++; };
    std::thread other(exercise);
    for (int round = 1; round <= 3; round++) {
        shared = round;
        plugin().enqueue(count);
        plugin().enqueue(count);
        plugin().finish();
        CHECK(shared == round + 2);
    }
    other.join();
}

// A mistake, which ThreadSanitizer must still find.
static void racing_with_a_callback() {
    static std::atomic<bool> has_run;
    plugin().enqueue([](void *) {
        usleep(100'000);
        shared = 1;
        has_run.store(true, std::memory_order_relaxed);
    });
    shared = 2;
    while (!has_run.load(std::memory_order_relaxed)) usleep(1000);
    plugin().finish();
}

int main(int count, char **arguments) {
#define PLACE(name) {#name, name}
    const struct {
        const char *name;
        void (*visit)();
    } places[] = {
        PLACE(in_dlopen),
        PLACE(in_dlclose),
        PLACE(beside_dlopen),
        PLACE(closed_and_reopened),
        PLACE(in_atexit),
        PLACE(in_a_static_destructor),
        PLACE(in_a_key_destructor),
        PLACE(in_a_thread_local_destructor),
        PLACE(on_a_small_stack),
        PLACE(on_a_fibre),
        PLACE(in_several_threads),
        PLACE(with_floating_point_traps),
        PLACE(one_kernel_in_dlopen),
        PLACE(racing_with_a_callback),
    };
    for (int index = 1; index < count; index++)
        for (const auto &place : places)
            if (strcmp(arguments[index], place.name) == 0) place.visit();
}
