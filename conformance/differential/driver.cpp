// Runs sequences of operations, and writes their record.
//
//   driver --list                       each operation's name and weight
//   driver SEQUENCES RECORD PATIENCE    a sequence is a line of OPERATION:SEED; patience is in ms
//
// A line of the record is five fields between tabs: kind, export, arguments, label and value.
// flags: -O2

#include "driver.h"

#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <future>
#include <map>
#include <sstream>

namespace {

// A step that takes longer has hung.
constexpr unsigned step_seconds = 20;

struct Entry {
    int weight;
    void (*run)();
};

struct Named {
    size_t size;
    std::string name;
};

struct GivenUp {};

std::map<std::string, Entry> &operations() {
    static std::map<std::string, Entry> all;
    return all;
}

FILE *record_file;
std::chrono::milliseconds patience;
uint64_t step_state;
std::string notes;
std::map<uintptr_t, Named> names;
int names_given;
std::vector<std::pair<void (*)(void *), void *>> destructors;

// SplitMix64
uint64_t next(uint64_t &state) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// Unbuffered, since the next call may be the process's last.
void write_fields(std::initializer_list<std::string> fields, char end) {
    std::string line;
    for (std::string field : fields) {
        std::replace_if(field.begin(), field.end(), [](unsigned char c) { return c < ' '; }, ' ');
        line += field + '\t';
    }
    line.back() = end;
    fputs(line.c_str(), record_file);
    fflush(record_file);
}

void begin_step(uint64_t seed) {
    write_fields({"step"}, '\n');
    step_state = seed;
    notes.clear();
    alarm(step_seconds);
}

void run_sequence(const std::string &line) {
    write_fields({"sequence"}, '\n');
    std::istringstream steps(line);
    try {
        for (std::string step; steps >> step;) {
            size_t colon = step.rfind(':');
            begin_step(std::stoull(step.substr(colon + 1)));
            operations().at(step.substr(0, colon)).run();
        }
    } catch (GivenUp) {
    }
    begin_step(0);
    while (!destructors.empty()) {
        auto [destroy, object] = destructors.back();
        destructors.pop_back();
        destroy(object);
    }
    names.clear();
    names_given = 0;
    write_fields({"end"}, '\n');
}

} // namespace

Operation::Operation(const char *file, const char *name, int weight, void (*run)()) {
    std::string area = file;
    area = area.substr(area.rfind('/') + 1);
    operations()[area.substr(0, area.rfind('.')) + "/" + name] = {weight, run};
}

const std::string &contents_of(const char *path) {
    static std::map<std::string, std::string> files;
    if (std::ifstream file(path); files[path].empty()) files[path].assign(std::istreambuf_iterator<char>(file), {});
    return files[path];
}

uint64_t draw() { return next(step_state); }

void write_pattern(void *to, size_t size, uint64_t seed) {
    for (size_t at = 0; at < size; at += sizeof seed) {
        uint64_t bits = next(seed);
        memcpy(static_cast<char *>(to) + at, &bits, std::min(sizeof bits, size - at));
    }
}

void at_end_of_sequence(void (*destroy)(void *), void *object) { destructors.emplace_back(destroy, object); }

void name(const void *start, size_t size, const std::string &kind) {
    if (start) names[uintptr_t(start)] = {size, kind + "#" + text(++names_given)};
}

void forget(const void *start) { names.erase(uintptr_t(start)); }

std::string name_of(const void *address) {
    if (!address) return "null";
    auto after = names.upper_bound(uintptr_t(address));
    if (after == names.begin()) return "unnamed";
    auto &[start, named] = *std::prev(after);
    size_t offset = uintptr_t(address) - start;
    return offset >= named.size ? "unnamed" : offset ? named.name + "+" + text(offset) : named.name;
}

std::string digest(const void *bytes, size_t size) {
    constexpr size_t shown = 16;
    std::string result;
    for (size_t at = 0; at < std::min(size, shown); at++) {
        char digits[3];
        snprintf(digits, sizeof digits, "%02x", static_cast<const unsigned char *>(bytes)[at]);
        result += digits;
    }
    if (size <= shown) return result;
    return result + "... " + text(std::hash<std::string_view>()({static_cast<const char *>(bytes), size}));
}

void add_note(const std::string &remark) { notes += " [" + remark + "]"; }

Call::Call(const char *name, std::initializer_list<std::string> arguments) : name_(name) {
    for (const std::string &argument : arguments) arguments_ += (arguments_.empty() ? "" : ", ") + argument;
    arguments_ = "(" + arguments_ + ")" + std::exchange(notes, "");
    write_fields({"call", name_, arguments_, "status"}, '\t');
}

void Call::finish(bool succeeded, const std::string &status) {
    succeeded_ = succeeded;
    write_fields({status}, '\n');
}

void Call::record(const char *kind, const std::string &label, const std::string &value) const {
    write_fields({kind, name_, arguments_, label, value}, '\n');
}

void give_up(const char *call, const std::string &status) {
    write_fields({"fact", "setting up", std::string(" by ") + call, "status", status}, '\n');
    throw GivenUp();
}

struct Gatekeeper::Watch {
    int *gate;
    std::promise<void> dismissal;
    // Its destructor waits for the thread.
    std::future<void> opening;
};

Gatekeeper::Gatekeeper(int *gate) : watch_(new Watch{gate}) {
    watch_->opening = std::async(std::launch::async, [gate, dismissal = watch_->dismissal.get_future()] {
        dismissal.wait_for(patience);
        __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    });
}

Gatekeeper::~Gatekeeper() {
    watch_->dismissal.set_value();
    delete watch_;
}

const char *Gatekeeper::verdict() const { return __atomic_load_n(watch_->gate, __ATOMIC_ACQUIRE) ? "waits" : "returns"; }

int main(int count, char **arguments) {
    if (count == 2 && arguments[1] == std::string("--list")) {
        for (auto &[name, entry] : operations()) printf("OPERATION %s %d\n", name.c_str(), entry.weight);
        return 0;
    }
    if (count != 4 || !(record_file = fopen(arguments[2], "we"))) {
        fprintf(stderr, "usage: %s --list | SEQUENCES RECORD PATIENCE\n", arguments[0]);
        return 2;
    }
    patience = std::chrono::milliseconds(std::stoi(arguments[3]));
    rlimit no_core = {};
    setrlimit(RLIMIT_CORE, &no_core);
    start_runtime();
    std::ifstream sequences(arguments[1]);
    for (std::string line; getline(sequences, line);) run_sequence(line);
    // How a runtime ends a process is not for this tester to judge.
    _exit(0);
}
