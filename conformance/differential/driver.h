// What the differential tester's operations are written with. docs/internals/differential.md is the guide.
//
// An operation draws its arguments, makes calls, and records what a program could see of them. It
// expects nothing: the runner compares the record with the one that AMD's runtime gives.
#ifndef WAVEHOST_DRIVER_H
#define WAVEHOST_DRIVER_H

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>

// A step of a sequence is one operation. Those of greater weight are chosen more often.
#define OPERATION(name, weight) \
    static void name##_operation(); \
    static const Operation name##_entry(__FILE__, #name, weight, name##_operation); \
    static void name##_operation()

struct Operation {
    Operation(const char *file, const char *name, int weight, void (*run)());
};

// Each API defines this. It runs once, before the first sequence.
void start_runtime();

// Drawing. Each step has its own seed, so it draws the same whatever came before it.

uint64_t draw();
inline uint64_t draw_below(uint64_t limit) { return limit ? draw() % limit : 0; }
inline bool one_in(uint64_t count) { return draw_below(count) == 0; }

template <class T> T one_of(std::initializer_list<T> choices) { return choices.begin()[draw_below(choices.size())]; }

// `ordinary`, but now and then one of `borderline`.
template <class T> T usually(T ordinary, std::initializer_list<std::common_type_t<T>> borderline) {
    return one_in(10) ? one_of(borderline) : ordinary;
}

template <class T> T *or_null(T *pointer) { return one_in(24) ? nullptr : pointer; }

// The bytes that `seed` stands for.
void write_pattern(void *to, size_t size, uint64_t seed);

// What lasts for a sequence

void at_end_of_sequence(void (*destroy)(void *), void *object);

// The sequence's one T. It is made when first asked for, and destroyed in the reverse order.
template <class T> T &per_sequence() {
    static T *object;
    if (!object) {
        object = new T;
        at_end_of_sequence([](void *made) { object = nullptr, delete static_cast<T *>(made); }, object);
    }
    return *object;
}

// Addresses and handles differ from run to run, so the record has names for them: "pinned#3+16".

void name(const void *start, size_t size, const std::string &kind);
inline void name(const void *handle, const std::string &kind) { name(handle, 1, kind); }
void forget(const void *start);
// "null", a name, or "unnamed".
std::string name_of(const void *address);

// Recording

// How a value is written in the record. An API adds overloads for its structures and its status.
inline std::string text(const std::string &value) { return value; }
inline std::string text(std::nullptr_t) { return "null"; }

template <class T> std::string text(const T &value) {
    if constexpr (std::is_array_v<T>) return std::string(value, strnlen(value, sizeof value));
    else if constexpr (std::is_pointer_v<T>) return name_of((const void *)value);
    else if constexpr (std::is_enum_v<T>) return std::to_string(std::underlying_type_t<T>(value));
    else if constexpr (std::is_arithmetic_v<T>) return std::to_string(value);
    else return "{}";
}

// The first bytes, and a hash of all.
std::string digest(const void *bytes, size_t size);

// An API says here which type is its status, in which zero is success.
template <class T> constexpr bool is_status = false;

// Adds to the description of the next call, for what its arguments do not show.
void note(const std::string &remark);

// A call that has been made. It is true if it succeeded.
class Call {
public:
    explicit operator bool() const { return succeeded_; }

    // Compares something that the call did, if it succeeded. Only this makes its export "reached".
    template <class T> void effect(const char *label, const T &value) const {
        if (succeeded_) record("effect", label, text(value));
    }

    // Compares memory held, which may be up to twice AMD's, and `slack` more.
    void held(const char *label, size_t bytes, size_t slack) const {
        if (succeeded_) record("held", label, text(bytes) + " " + text(slack));
    }

    // Compares something else, whether or not the call succeeded.
    template <class T> void fact(const char *label, const T &value) const { record("fact", label, text(value)); }

    // Records the status, or what a function without one returns.
    template <class Function, class... Arguments>
    static Call make(const char *name, Function function, Arguments... arguments) {
        Call call(name, {text(arguments)...});
        using Result = decltype(function(arguments...));
        if constexpr (std::is_void_v<Result>) {
            function(arguments...);
            call.finish(true, "returns");
        } else if constexpr (is_status<Result>) {
            Result status = function(arguments...);
            call.finish(status == Result(), text(status));
        } else {
            Result result = function(arguments...);
            call.finish(true, "returns");
            if constexpr (std::is_same_v<Result, const char *>) call.effect("result", std::string(result ? result : "null"));
            else call.effect("result", result);
        }
        return call;
    }

private:
    Call(const char *name, std::initializer_list<std::string> arguments);
    void finish(bool succeeded, const std::string &status);
    void record(const char *kind, const char *label, const std::string &value) const;

    const char *name_;
    std::string arguments_;
    bool succeeded_ = false;
};

// The name after the headers' macros, which is the export's, and a way to call it.
#define NAME_OF_EXPORT(function) #function
#define EXPORT(function) NAME_OF_EXPORT(function), [](auto... arguments) { return function(arguments...); }

// CALL(hipMalloc, &pointer, size) makes the call and records it.
#define CALL(function, ...) Call::make(EXPORT(function) __VA_OPT__(, ) __VA_ARGS__)

// For the calls that only set a scene. A failure is recorded, and ends the sequence.
#define MUST(...) must(#__VA_ARGS__, (__VA_ARGS__))

[[noreturn]] void give_up(const char *call, const std::string &status);

template <class Status> void must(const char *call, Status status) {
    if (status != Status()) give_up(call, text(status));
}

// Blocking

// Sets `*gate`, on which some work is waiting, if the thread has not come back within the
// runner's patience. So a call that returns with the gate still shut did not wait for that work.
class Gatekeeper {
public:
    explicit Gatekeeper(int *gate);
    Gatekeeper(const Gatekeeper &) = delete;
    // Opens the gate.
    ~Gatekeeper();

    // "waits" or "returns".
    const char *verdict() const;

private:
    struct Watch;
    Watch *watch_;
};

#endif
