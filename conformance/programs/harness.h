// Splits a C or C++ program into named cases, and supplies its main.
//
//   PROGRAM            runs every case, up to the first failure
//   PROGRAM CASE...    runs those
//   PROGRAM --list     names them
#pragma once

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A case that shares its process with the others.
#define CASE(name) HARNESS_CASE(name, 0, 0, "")
// A case in a process of its own, in which nothing has yet called the runtime.
#define ISOLATED_CASE(name) HARNESS_CASE(name, 1, 0, "")
// A case that must end its process by `signal_number`, having printed `text`.
#define FATAL_CASE(name, signal_number, text) HARNESS_CASE(name, 1, signal_number, text)
// Names a function to call before each of the cases that share their process.
#define BEFORE_EACH_CASE(function) \
    __attribute__((constructor)) static void register_set_up(void) { harness.set_up = function; }

#define FAIL(...) harness_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
// Leaves the case, which does not apply here. Only for a case's own body.
#define SKIP(why) \
    do { \
        harness.skipped = (why); \
        return; \
    } while (0)
// Gives up after about a minute, so that a deadlock fails and does not hang.
#define WAIT_UNTIL(condition) \
    for (int tries_ = 0; !(condition); usleep(1000)) \
        if (++tries_ == 60000) FAIL("%s stays false", #condition)

// What a call stores in the variable `out`, which it must not leave as it was. `ok` checks its status.
#define HARNESS_GET(ok, Type, ...) \
    ({ \
        Type out; \
        char unset_[sizeof out]; \
        memcpy(&out, memset(unset_, 0xa5, sizeof out), sizeof out); \
        ok(__VA_ARGS__); \
        if (memcmp(&out, unset_, sizeof out) == 0) FAIL("%s stored nothing", #__VA_ARGS__); \
        out; \
    })

#ifdef __cplusplus
#include <type_traits>
#define HARNESS_IS_REAL(x) std::is_floating_point<decltype(x)>::value
#define HARNESS_AUTO auto
#else
#define HARNESS_IS_REAL(value) _Generic((value), float: 1, double: 1, default: 0)
#define HARNESS_AUTO __auto_type
#endif

// For integers, enums, pointers and floats.
#define CHECK_EQ(actual, expected) \
    do { \
        _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wsign-compare\"") \
        HARNESS_AUTO actual_ = (actual); \
        HARNESS_AUTO expected_ = (expected); \
        if (!(actual_ == expected_)) \
            harness_unequal(__FILE__, __LINE__, #actual, &actual_, sizeof actual_, \
                            HARNESS_IS_REAL(actual_), #expected, &expected_, sizeof expected_, \
                            HARNESS_IS_REAL(expected_)); \
        _Pragma("GCC diagnostic pop") \
    } while (0)

#define HARNESS_CASE(name, isolated, signal_number, text) \
    static void case_##name(void); \
    __attribute__((constructor)) static void register_##name(void) { \
        struct harness_case entry = {#name, case_##name, isolated, signal_number, text, __FILE__, __LINE__}; \
        if (harness.count == HARNESS_MOST_CASES) abort(); \
        harness.cases[harness.count++] = entry; \
    } \
    static void case_##name(void)

enum { HARNESS_MOST_CASES = 256, HARNESS_SKIP_STATUS = 77 };

struct harness_case {
    const char *name;
    void (*body)(void);
    int isolated;
    int signal_number;
    const char *text, *file;
    int line;
};

static struct {
    struct harness_case cases[HARNESS_MOST_CASES];
    int count;
    int argc;
    void (*set_up)(void);
    struct harness_case running;
    const char *skipped;
} harness;

// The process ends at once: unwinding past work that the GPU still holds would only add noise.
__attribute__((noreturn, format(printf, 3, 4))) static inline void
harness_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fprintf(stderr, "FAIL %s at %s:%d: ", harness.running.name, file, line);
    vfprintf(stderr, format, arguments);
    if (harness.running.file && strcmp(file, harness.running.file) != 0)
        fprintf(stderr, " (the case is at %s:%d)", harness.running.file, harness.running.line);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

static inline void harness_show(char text[64], const void *value, size_t size, int is_real) {
    union {
        unsigned long long bits;
        int narrow;
        float single;
        double wide;
    } copy = {0};
    memcpy(&copy, value, size < sizeof copy ? size : sizeof copy);
    if (is_real)
        snprintf(text, 64, "%.17g", size == sizeof(float) ? copy.single : copy.wide);
    else
        snprintf(text, 64, "%lld (%#llx)", size == sizeof(int) ? copy.narrow : (long long)copy.bits, copy.bits);
}

static inline void harness_unequal(const char *file, int line, const char *a_name, const void *a,
                                   size_t a_size, int a_is_real, const char *b_name, const void *b,
                                   size_t b_size, int b_is_real) {
    char a_text[64], b_text[64];
    harness_show(a_text, a, a_size, a_is_real);
    harness_show(b_text, b, b_size, b_is_real);
    harness_fail(file, line, "%s is %s, but %s is %s", a_name, a_text, b_name, b_text);
}

// Starts this program again as it was started, perhaps through a dynamic loader, to run one case.
static void harness_exec_case(const struct harness_case *entry) {
    static char line[1 << 16];
    char *words[HARNESS_MOST_CASES + 16];
    int count = 0;
    FILE *file = fopen("/proc/self/cmdline", "r");
    CHECK(file);
    size_t size = fread(line, 1, sizeof line - 1, file);
    for (char *word = line; word < line + size; word += strlen(word) + 1) words[count++] = word;
    count -= harness.argc - 1;
    words[count++] = (char *)"--here";
    words[count++] = (char *)entry->name;
    words[count] = NULL;
    struct rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    execv("/proc/self/exe", words);
    FAIL("cannot start this program again");
}

static void harness_run_isolated(const struct harness_case *entry) {
    static char output[1 << 16];
    FILE *file = tmpfile();
    CHECK(file);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(file), STDOUT_FILENO);
        dup2(fileno(file), STDERR_FILENO);
        harness_exec_case(entry);
    }
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    rewind(file);
    output[fread(output, 1, sizeof output - 1, file)] = 0;
    fclose(file);

    if (WIFEXITED(status) && WEXITSTATUS(status) == HARNESS_SKIP_STATUS) {
        const char *last_line = strrchr(output, '\n');
        SKIP(last_line ? last_line + 1 : output);
    }
    int ended_right = entry->signal_number ? WIFSIGNALED(status) && WTERMSIG(status) == entry->signal_number
                                           : status == 0;
    if (!ended_right || !strstr(output, entry->text))
        FAIL("wait status %#x, expected signal %d and \"%s\"; its output:\n%s", status,
             entry->signal_number, entry->text, output);
}

static long harness_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void harness_run(const struct harness_case *entry) {
    long start = harness_milliseconds();
    harness.running = *entry;
    harness.skipped = NULL;
    if (!entry->isolated && harness.set_up) harness.set_up();
    if (entry->isolated)
        harness_run_isolated(entry);
    else
        entry->body();
    if (harness.skipped)
        printf("SKIP %s %s\n", entry->name, harness.skipped);
    else
        printf("PASS %s %ld ms\n", entry->name, harness_milliseconds() - start);
    fflush(stdout);
}

static const struct harness_case *harness_find(const char *name) {
    harness.running = (struct harness_case){name};
    for (int i = 0; i < harness.count; i++)
        if (strcmp(harness.cases[i].name, name) == 0) return &harness.cases[i];
    FAIL("there is no such case");
}

int main(int argc, char **argv) {
    harness.argc = argc;
    if (argc == 1) {
        for (int i = 0; i < harness.count; i++) harness_run(&harness.cases[i]);
    } else if (strcmp(argv[1], "--list") == 0) {
        for (int i = 0; i < harness.count; i++) printf("CASE %s\n", harness.cases[i].name);
    } else if (argc == 3 && strcmp(argv[1], "--here") == 0) {
        harness.running = *harness_find(argv[2]);
        harness.running.body();
        if (!harness.skipped) return 0;
        printf("%s", harness.skipped);
        return HARNESS_SKIP_STATUS;
    } else {
        for (int i = 1; i < argc; i++) harness_run(harness_find(argv[i]));
    }
    return 0;
}
