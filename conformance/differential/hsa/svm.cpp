// Advice about the program's own pages, and prefetches.

#include "support.h"

namespace {

using Pair = hsa_amd_svm_attribute_pair_t;

struct Range {
    char *start;
    size_t size;
};

struct Pages {
    static constexpr size_t size = 6 * page_size;
    char *start = fresh_pages(size);

    Pages() { name(start, size, "pages"); }

    Range some_range() const {
        size_t offset = one_of<size_t>({0, 16, page_size, 2 * page_size});
        return {start + offset, one_of<size_t>({1, page_size, 5000, 3 * page_size})};
    }
};

hsa_agent_t agent_of(uint64_t handle) { return {handle}; }

// Notes the advice, since the call's arguments do not show it.
Pair some_advice() {
    uint64_t attribute = one_of<uint64_t>(
        {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_ATTRIB_READ_ONLY, HSA_AMD_SVM_ATTRIB_HIVE_LOCAL,
         HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY, HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, HSA_AMD_SVM_ATTRIB_READ_MOSTLY,
         HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE,
         HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS});
    attribute = usually<uint64_t>(attribute, {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, 99});
    if (attribute == HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION || attribute >= HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE) {
        hsa_agent_t agent = or_none(some_agent());
        note(attribute, agent);
        return {attribute, agent.handle};
    }
    uint64_t value = usually<uint64_t>(draw_below(2), {2, 40});
    note(attribute, value);
    return {attribute, value};
}

void describe(const Call &call, Range range) {
    auto ask = [&](uint64_t attribute, uint64_t value = 0) {
        Pair pair = {attribute, value};
        MUST(hsa_amd_svm_attributes_get(range.start, range.size, &pair, 1));
        return pair;
    };
    call.effect("grain", ask(HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG).value);
    call.effect("read only", ask(HSA_AMD_SVM_ATTRIB_READ_ONLY).value);
    call.effect("hive local", ask(HSA_AMD_SVM_ATTRIB_HIVE_LOCAL).value);
    call.effect("read mostly", ask(HSA_AMD_SVM_ATTRIB_READ_MOSTLY).value);
    call.effect("granularity", ask(HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY).value);
    call.effect("preferred", agent_of(ask(HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION).value));
    call.effect("prefetched", agent_of(ask(HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION).value));
    call.effect("access", ask(HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, some_agent().handle).attribute);
}

} // namespace

OPERATION(hsa_amd_svm_attributes_set, 4) {
    const Pages &pages = per_sequence<Pages>();
    std::vector<Pair> advice = {some_advice()};
    if (one_in(3)) advice.push_back(some_advice());
    Range range = pages.some_range();
    Call call = CALL(hsa_amd_svm_attributes_set, range.start, range.size, advice.data(), advice.size());
    describe(call, pages.some_range());
}

OPERATION(hsa_amd_svm_attributes_get, 1) {
    Range range = per_sequence<Pages>().some_range();
    Pair pair = some_advice();
    CALL(hsa_amd_svm_attributes_get, range.start, range.size, &pair, 1);
}

OPERATION(hsa_amd_svm_prefetch_async, 2) {
    const Pages &pages = per_sequence<Pages>();
    Range range = pages.some_range();
    hsa_signal_t done = new_signal(1);
    Call call = CALL(hsa_amd_svm_prefetch_async, range.start, range.size, some_agent(), 0, nullptr, done);
    if (call) await_value(done);
    describe(call, pages.some_range());
}
