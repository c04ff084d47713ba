// The runtime as a whole, and its extensions.

#include <hsa/hsa_ven_amd_loader.h>

#include "support.h"

OPERATION(hsa_init, 1) {
    hsa_signal_t signal = new_signal(draw());
    CALL(hsa_init).effect("an older signal", hsa_signal_load_relaxed(signal));
    CALL(hsa_shut_down).effect("a signal, after a nested one", hsa_signal_load_relaxed(signal));
}

OPERATION(hsa_system_get_info, 3) {
    auto attribute = hsa_system_info_t(one_in(2) ? draw_below(9) : HSA_AMD_SYSTEM_INFO_BUILD_VERSION + draw_below(10));
    Answer answer;
    Call call = CALL(hsa_system_get_info, attribute, or_null(answer.room()));
    if (attribute == HSA_SYSTEM_INFO_TIMESTAMP || attribute == HSA_AMD_SYSTEM_INFO_BUILD_VERSION)
        call.effect("is zero", answer.as<uint64_t>() == 0);
    else if (attribute == HSA_SYSTEM_INFO_EXTENSIONS) call.effect("extensions", extensions_in(answer));
    else call.effect("answer", answer.bytes());
}

OPERATION(hsa_status_string, 1) {
    auto status = hsa_status_t(one_of<int>({0, 0x1000, 0x3000}) + draw_below(48));
    const char *description;
    CALL(hsa_status_string, status, or_null(&description)).effect("name", status);
}

namespace {

uint16_t some_extension() { return one_of<int>({0, HSA_AMD_FIRST_EXTENSION}) + draw_below(5); }
uint16_t some_major() { return usually(1, {0, 2}); }
uint16_t some_minor() { return usually(0, {1, 3, 4}); }

struct Support {
    static constexpr uint16_t unwritten = 99;
    uint16_t minor = unwritten;
    bool result = false;

    void judge(const Call &call) const {
        call.effect("result", !result ? "no" : minor == unwritten ? "yes" : "yes, to minor version " + text(minor));
    }
};

struct Table {
    void *entries[24] = {};

    void judge(const Call &call) const { call.effect("entries", std::ranges::count_if(entries, std::identity())); }
};

} // namespace

OPERATION(hsa_extension_get_name, 1) {
    const char *name = "";
    Call call = CALL(hsa_extension_get_name, some_extension(), or_null(&name));
    call.fact("name", name);
    call.effect("length", strlen(name));
}

OPERATION(extension_supported, 2) {
    uint16_t extension = some_extension(), major = some_major();
    Support system, agent;
    if (one_in(2)) {
        system.judge(CALL(hsa_system_extension_supported, extension, major, some_minor(), or_null(&system.result)));
        agent.judge(CALL(hsa_agent_extension_supported, extension, some_agent(), major, some_minor(), or_null(&agent.result)));
    } else {
        system.judge(CALL(hsa_system_major_extension_supported, extension, major, &system.minor, or_null(&system.result)));
        agent.judge(CALL(hsa_agent_major_extension_supported, extension, some_agent(), major, &agent.minor,
                         or_null(&agent.result)));
    }
}

OPERATION(extension_table, 2) {
    uint16_t extension = usually(one_of<uint16_t>({HSA_EXTENSION_IMAGES, HSA_EXTENSION_AMD_LOADER}), {some_extension()});
    size_t size = usually(sizeof(Table), {0, 16});
    Table table;
    if (one_in(2)) table.judge(CALL(hsa_system_get_extension_table, extension, some_major(), some_minor(), or_null(table.entries)));
    else table.judge(CALL(hsa_system_get_major_extension_table, extension, some_major(), size, or_null(table.entries)));
}

OPERATION(hsa_amd_enable_logging, 1) {
    uint8_t flags[8] = {one_in(2)}, none[8] = {};
    note("flags", flags[0]);
    CALL(hsa_amd_enable_logging, flags, nullptr);
    MUST(hsa_amd_enable_logging(none, nullptr));
}
