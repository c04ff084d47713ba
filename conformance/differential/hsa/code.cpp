// Code objects, executables and their symbols.

#include <fcntl.h>
#include <hsa/hsa_ven_amd_loader.h>

#include "support.h"

namespace {

std::string name_of(hsa_executable_symbol_t symbol) {
    return symbol.handle ? symbol_attribute<Answer>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME).string() : "";
}

// Sorted, since nothing promises an order.
std::vector<std::string> names_of(const std::vector<hsa_executable_symbol_t> &symbols) {
    std::vector<std::string> names;
    for (hsa_executable_symbol_t symbol : symbols) names.push_back(name_of(symbol));
    std::ranges::sort(names);
    return names;
}

std::vector<std::string> symbols_of(hsa_executable_t executable) {
    using Symbols = Visited<hsa_executable_symbol_t>;
    return names_of(FETCH(Symbols, hsa_executable_iterate_symbols(executable, got.callback<hsa_executable_t>, &got)).all);
}

std::vector<uint32_t> attributes_of(hsa_executable_t executable) {
    std::vector<uint32_t> values;
    for (auto attribute : {HSA_EXECUTABLE_INFO_PROFILE, HSA_EXECUTABLE_INFO_STATE, HSA_EXECUTABLE_INFO_DEFAULT_FLOAT_ROUNDING_MODE})
        MUST(hsa_executable_get_info(executable, attribute, &values.emplace_back()));
    return values;
}

hsa_ven_amd_loader_1_03_pfn_t loader() {
    using Table = hsa_ven_amd_loader_1_03_pfn_t;
    return FETCH(Table, hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof got, &got));
}

size_t live_executables() {
    return FETCH(Visited<hsa_executable_t>, loader().hsa_ven_amd_loader_iterate_executables(got.callback<>, &got)).all.size();
}

hsa_executable_t new_executable() {
    hsa_executable_t executable;
    MUST(hsa_executable_create_alt(one_of({HSA_PROFILE_BASE, HSA_PROFILE_FULL}), HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                   nullptr, &executable));
    finally([=] { hsa_executable_destroy(executable); });
    return executable;
}

// The sequence's own executable, which its steps fill and freeze.
struct OwnExecutable {
    hsa_executable_t executable = new_executable();
    bool has_code = false;
};

hsa_executable_t some_executable() { return one_in(2) ? shared_executable() : per_sequence<OwnExecutable>().executable; }
const char *some_name() { return one_of({"mix.kd", "mix_privately.kd", "total", "table"}); }

// What the code that `executable` has for the first GPU does, once it is frozen.
std::string work_of(hsa_executable_t executable) {
    MUST(hsa_executable_freeze(executable, nullptr));
    const Buffer &sum = some_buffer(fine, 4);
    await_value(dispatch(shared_queue(), executable, "add_to_total", 1, sum.start, draw()));
    return sum.contents();
}

} // namespace

OPERATION(create_executable, 2) {
    auto rounding = some_member(HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR);
    auto state = some_member(HSA_EXECUTABLE_STATE_UNFROZEN, HSA_EXECUTABLE_STATE_FROZEN);
    hsa_executable_t executable;
    Call call = one_in(2) ? CALL(hsa_executable_create_alt, some_profile(), rounding, one_of<const char *>({nullptr, ""}),
                                 or_null(&executable))
                          : CALL(hsa_executable_create, some_profile(), state, nullptr, or_null(&executable));
    if (!call) return;
    call.effect("attributes", attributes_of(executable));
    CALL(hsa_executable_get_info, executable, hsa_executable_info_t(draw_below(5)), or_null(Out<Answer>()));
    if (one_in(2)) CALL(hsa_executable_validate, or_none(executable), Out("result", 99u));
    else CALL(hsa_executable_validate_alt, executable, nullptr, or_null(Out("result", 99u)));
    size_t before = live_executables();
    CALL(hsa_executable_destroy, executable).effect("fewer executables", before - live_executables());
}

OPERATION(readers, 3) {
    const std::string &bytes = code_object();
    hsa_code_object_reader_t reader;
    int file = open(usually("code.co", {"absent"}), O_RDONLY);
    finally([=] { close(file); });
    Call call = one_in(2) ? CALL(hsa_code_object_reader_create_from_memory, or_null(bytes.data()), usually(bytes.size(), {0}),
                                 &reader)
                          : CALL(hsa_code_object_reader_create_from_file, file, &reader);
    if (!call) return;
    hsa_executable_t executable = new_executable();
    hsa_loaded_code_object_t loaded = {};
    Call load = CALL(hsa_executable_load_agent_code_object, executable, machine.gpus[0], or_none(reader), nullptr,
                     or_null(&loaded));
    joint_effect({call, load}, "data", load ? work_of(executable) : "");
    load.effect("has a handle", loaded.handle != 0);
    CALL(hsa_code_object_reader_destroy, reader).effect("the executable's symbols", symbols_of(executable));
}

OPERATION(code_objects, 2) {
    std::string bytes = code_object();
    hsa_code_object_t object;
    Call call = CALL(hsa_code_object_deserialize, or_null(bytes.data()), usually(bytes.size(), {0}), nullptr, &object);
    if (!call) return;
    hsa_status_t (*allocate)(size_t, hsa_callback_data_t, void **) = [](size_t size, hsa_callback_data_t refuses, void **room) {
        return refuses.handle ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : (*room = fresh_pages(size), HSA_STATUS_SUCCESS);
    };
    void *copy = nullptr;
    size_t size = 0;
    Call serialize = CALL(hsa_code_object_serialize, object, or_null(allocate), hsa_callback_data_t{one_in(8)}, nullptr, &copy,
                          &size);
    joint_effect({call, serialize}, "bytes", digest(copy, size));

    hsa_executable_t executable = new_executable();
    if (Call load = CALL(hsa_executable_load_code_object, executable, machine.gpus[0], or_none(object), nullptr))
        load.effect("data", work_of(executable));
    CALL(hsa_code_object_destroy, object).effect("the executable's symbols", symbols_of(executable));
}

OPERATION(hsa_code_object_get_info, 1) {
    std::string bytes = code_object();
    auto object = FETCH(hsa_code_object_t, hsa_code_object_deserialize(bytes.data(), bytes.size(), nullptr, &got));
    finally([=] { hsa_code_object_destroy(object); });
    // AMD's runtime fails an assertion at any other.
    auto attribute = one_of({HSA_CODE_OBJECT_INFO_VERSION, HSA_CODE_OBJECT_INFO_ISA, HSA_CODE_OBJECT_INFO_PROFILE});
    Answer answer;
    if (Call query = CALL(hsa_code_object_get_info, object, attribute, answer.room()))
        query.effect("answer", attribute == HSA_CODE_OBJECT_INFO_ISA       ? text(answer.as<hsa_isa_t>())
                               : attribute == HSA_CODE_OBJECT_INFO_VERSION ? answer.string()
                                                                           : answer.bytes());
}

OPERATION(load, 2) {
    OwnExecutable &own = per_sequence<OwnExecutable>();
    if (std::exchange(own.has_code, true)) return;
    hsa_code_object_reader_t reader = new_reader();
    finally([=] { hsa_code_object_reader_destroy(reader); });
    CALL(hsa_executable_load_agent_code_object, own.executable, usually(some_gpu(), {machine.cpu}), reader, nullptr, nullptr)
        .effect("symbols", symbols_of(own.executable));
}

OPERATION(hsa_executable_freeze, 1) {
    hsa_executable_t executable = per_sequence<OwnExecutable>().executable;
    CALL(hsa_executable_freeze, or_none(executable), one_of<const char *>({nullptr, ""}))
        .effect("attributes", attributes_of(executable));
}

OPERATION(define, 4) {
    hsa_executable_t executable = per_sequence<OwnExecutable>().executable;
    const char *variable = one_of({"outside", "beyond"});
    hsa_agent_t agent = some_agent();
    void *address = or_null(some_buffer(for_gpus, 1).start);
    unsigned choice = draw_below(3);
    note(variable);
    Call call = choice == 0   ? CALL(hsa_executable_global_variable_define, executable, or_null(variable), address)
                : choice == 1 ? CALL(hsa_executable_agent_global_variable_define, executable, agent, variable, address)
                              : CALL(hsa_executable_readonly_variable_define, executable, agent, variable, address);
    if (!call) return;
    auto symbol = FETCH(hsa_executable_symbol_t,
                        hsa_executable_get_symbol_by_name(executable, variable, choice ? &agent : nullptr, &got));
    call.effect("address", symbol_attribute<void *>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS));
    call.effect("segment", symbol_attribute<uint32_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SEGMENT));
    call.effect("allocation", symbol_attribute<uint32_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALLOCATION));
}

OPERATION(find_symbol, 3) {
    hsa_executable_t executable = some_executable();
    hsa_agent_t agent = usually(machine.gpus[0], {machine.gpus[1], machine.cpu});
    const char *wanted = usually(some_name(), {"mix", "", "outside"});
    hsa_executable_symbol_t symbol = {};
    note(wanted, "for", agent);
    Call call = one_in(2) ? CALL(hsa_executable_get_symbol_by_name, executable, or_null(wanted), or_null(&agent), &symbol)
                          : CALL(hsa_executable_get_symbol, executable, usually<const char *>(nullptr, {"", "module"}), wanted,
                                 agent, 0, &symbol);
    call.effect("name", name_of(symbol));
}

OPERATION(iterate_symbols, 2) {
    hsa_executable_t executable = some_executable();
    auto symbols = Visited<hsa_executable_symbol_t>::impatient();
    unsigned choice = draw_below(3);
    Call call = choice == 0   ? CALL(hsa_executable_iterate_symbols, or_none(executable), symbols.callback<hsa_executable_t>,
                                     &symbols)
                : choice == 1 ? CALL(hsa_executable_iterate_program_symbols, executable,
                                     or_null(symbols.callback<hsa_executable_t>), &symbols)
                              : CALL(hsa_executable_iterate_agent_symbols, executable, or_none(some_agent()),
                                     (symbols.callback<hsa_executable_t, hsa_agent_t>), &symbols);
    call.effect("names", names_of(symbols.all));
}

OPERATION(hsa_executable_symbol_get_info, 6) {
    const char *wanted = some_name();
    hsa_executable_symbol_t symbol = symbol_named(wanted);
    auto attribute = hsa_executable_symbol_info_t(usually<int>(draw_below(25), {100, 101}));
    Answer answer;
    note(wanted);
    Call call = CALL(hsa_executable_symbol_get_info, or_none(symbol), attribute, answer.room());
    if (!call) return;
    switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_AGENT: return call.effect("answer", answer.as<hsa_agent_t>());
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS: return call.effect("data there", read_memory(answer.as<void *>(), 4));
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALIGNMENT: {
        auto address = symbol_attribute<uint64_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS);
        return call.effect("misalignment", address % answer.as<uint32_t>());
    }
    default: return call.effect("answer", answer.bytes());
    }
}

// These are reached through a table, and are no exports.
OPERATION(loader_extension, 2) {
    void *kernel = symbol_attribute<void *>(symbol_named("mix.kd"), HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
    const void *address = usually(kernel, {nullptr, fresh_pages(1)});
    const void *on_host = nullptr;
    if (Call call = CALL(loader().hsa_ven_amd_loader_query_host_address, address, &on_host))
        call.effect("descriptor", digest(on_host, 64));
    hsa_executable_t owner = {};
    CALL(loader().hsa_ven_amd_loader_query_executable, address, &owner)
        .effect("is the one", owner.handle == shared_executable().handle);

    Visited<hsa_loaded_code_object_t> loaded;
    CALL(loader().hsa_ven_amd_loader_executable_iterate_loaded_code_objects, shared_executable(),
         loaded.callback<hsa_executable_t>, &loaded)
        .effect("count", loaded.all.size());
    auto attribute = one_of({HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_KIND,
                             HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE,
                             HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE,
                             HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE,
                             hsa_ven_amd_loader_loaded_code_object_info_t(0)});
    CALL(loader().hsa_ven_amd_loader_loaded_code_object_get_info, loaded.all.at(0), attribute, Out<Answer>());
}
