// What the differential tester's operations are written with. docs/internals/differential.md is the guide.
//
// An operation draws its arguments, makes calls, and records what a program could see of them. It
// expects nothing: the runner compares the record with the one that AMD's runtime gives.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <list>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

constexpr size_t page_size = 4096, mebibyte = 1 << 20;

// A step of a sequence is one operation. Those of greater weight are chosen more often.
#define OPERATION(name, weight) \
    static void name##_operation(); \
    static const Operation name##_entry(__FILE__, #name, weight, name##_operation); \
    static void name##_operation()

// An operation that is one call, and has its name.
#define CALLED(function, weight, ...) OPERATION(function, weight) { CALL(function, __VA_ARGS__); }

struct Operation {
    Operation(const char *file, const char *name, int weight, void (*run)());
};

// Each API defines this. It runs once, before the first sequence.
void start_runtime();

// The bytes of a file, which stay where they are as long as the process lasts.
const std::string &contents_of(const char *path);

// Drawing. Each step has its own seed, so it draws the same whatever came before it.

uint64_t draw();
inline uint64_t draw_below(uint64_t limit) { return limit ? draw() % limit : 0; }
inline bool one_in(uint64_t count) { return draw_below(count) == 0; }

template <class T> T one_of(std::initializer_list<T> choices) { return choices.begin()[draw_below(choices.size())]; }
template <class T> T one_of(const std::vector<T> &choices) { return choices[draw_below(choices.size())]; }

// `ordinary`, but now and then one of `borderline`.
template <class T> T usually(T ordinary, std::initializer_list<std::common_type_t<T>> borderline) {
    return one_in(10) ? one_of(borderline) : ordinary;
}

template <class T> T *or_null(T *pointer) { return one_in(24) ? nullptr : pointer; }

// The bytes that `seed` stands for.
void write_pattern(void *to, size_t size, uint64_t seed);

// What lasts for a sequence

void at_end_of_sequence(void (*destroy)(void *), void *object);

// Runs `action` when the sequence ends, after those that are asked for later.
template <class Action> void finally(Action action) {
    at_end_of_sequence([](void *made) { (*static_cast<Action *>(made))(), delete static_cast<Action *>(made); },
                       new Action(action));
}

// The sequence's one T. It is made when first asked for, and destroyed in the reverse order.
template <class T> T &per_sequence() {
    static T *object;
    if (!object) object = new T, finally([] { delete std::exchange(object, nullptr); });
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

template <class T> requires std::is_scalar_v<T> || std::is_array_v<T> std::string text(const T &value) {
    if constexpr (std::is_array_v<T>) return std::string(value, strnlen(value, sizeof value));
    else if constexpr (std::is_pointer_v<T>) return name_of((const void *)value);
    else if constexpr (std::is_enum_v<T>) return std::to_string(std::underlying_type_t<T>(value));
    else return std::to_string(value);
}

template <class T> std::string text(const std::vector<T> &all) {
    std::string result;
    for (const T &one : all) result += (result.empty() ? "" : ", ") + text(one);
    return "[" + result + "]";
}

// Only an argument may have no text. An effect without one would always agree, so it does not compile.
template <class T> concept HasText = requires(T value) { text(value); };
std::string shown(const HasText auto &argument) { return text(argument); }
std::string shown(const auto &) { return "{}"; }

// The texts of values, with spaces between. Here a `const char *` is a string, and no address.
inline std::string phrase(const char *string) { return string ? string : "null"; }
template <class T> std::string phrase(const T &value) { return text(value); }

template <class First, class Second, class... Rest>
std::string phrase(const First &first, const Second &second, const Rest &...rest) {
    return phrase(first) + " " + phrase(second, rest...);
}

// The first bytes, and a hash of all.
std::string digest(const void *bytes, size_t size);

// An API says here which type is its status, in which zero is success.
template <class T> constexpr bool is_status = false;

// Adds to the description of the next call, for what its arguments do not show.
void add_note(const std::string &remark);
void note(const auto &...values) { add_note(phrase(values...)); }

class Call;

// An argument through which a call gives a T. If the call succeeds, that is an effect with the
// label, or it goes to the judge.
template <class T> struct Out {
    std::string label;
    T value = {};
    void (*judge)(const Call &, T) = nullptr;
    bool is_null = false;

    explicit Out(const std::string &label = "answer", T unwritten = {}) requires HasText<T> : label(label), value(unwritten) {}
    explicit Out(void (*judge)(const Call &, T)) : judge(judge) {}
};

template <class T> Out<T> or_null(Out<T> out) { return out.is_null = !or_null(&out), out; }

// What a function is given for an argument.
template <class T> T passed(T &argument) { return argument; }
template <class T> T *passed(Out<T> &out) { return out.is_null ? nullptr : &out.value; }

// A call that has been made. It is true if it succeeded.
class Call {
public:
    explicit operator bool() const { return succeeded_; }

    // Compares something that the call did, if it succeeded. Only this makes its export "reached".
    void effect(const std::string &label, const auto &...values) const {
        if (succeeded_) record("effect", label, phrase(values...));
    }

    // Compares memory held, which may be up to twice AMD's, and `slack` more.
    void held(const char *label, size_t bytes, size_t slack) const {
        if (succeeded_) record("held", label, text(bytes) + " " + text(slack));
    }

    // Compares something else, whether or not the call succeeded.
    void fact(const char *label, const auto &...values) const { record("fact", label, phrase(values...)); }

    // Compares what the call has given through an argument, if that is an `Out`.
    template <class T> void compare(const T &) const {}
    template <class T> void compare(const Out<T> &out) const {
        if (succeeded_) out.judge ? out.judge(*this, out.value) : effect(out.label, shown(out.value));
    }

    // Records the status, or what a function without one returns.
    static Call make(const char *name, auto function, auto... arguments) {
        Call call(name, {shown(passed(arguments))...});
        using Result = decltype(function(passed(arguments)...));
        if constexpr (std::is_void_v<Result>) {
            function(passed(arguments)...);
            call.finish(true, "returns");
        } else if constexpr (Result result = function(passed(arguments)...); is_status<Result>) {
            call.finish(result == Result(), text(result));
        } else {
            call.finish(true, "returns");
            call.effect("result", result);
        }
        (call.compare(arguments), ...);
        return call;
    }

private:
    Call(const char *name, std::initializer_list<std::string> arguments);
    void finish(bool succeeded, const std::string &status);
    void record(const char *kind, const std::string &label, const std::string &value) const;

    const char *name_;
    std::string arguments_;
    bool succeeded_ = false;
};

// Compares something that several calls did together.
void joint_effect(const std::vector<Call> &calls, const char *label, const auto &value) {
    for (const Call &call : calls) call.effect(label, value);
}

// The name after the headers' macros, which is the export's, and a way to call it.
#define NAME_OF_EXPORT(function) #function
#define EXPORT(function) NAME_OF_EXPORT(function), [](auto... arguments) { return function(arguments...); }

// CALL(hipMalloc, &pointer, size) makes the call and records it.
#define CALL(function, ...) Call::make(EXPORT(function) __VA_OPT__(, ) __VA_ARGS__)

// For the calls that only set a scene. A failure is recorded, and ends the sequence.
#define MUST(...) must(#__VA_ARGS__, (__VA_ARGS__))
// FETCH(int, hipGetDevice(&got)) is what such a call gives.
#define FETCH(Type, ...) [&] { Type got = {}; return MUST(__VA_ARGS__), got; }()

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
