// Agents, their caches and their instruction sets.

#include "support.h"

namespace {

hsa_isa_t isa_named(const std::string &target) {
    return FETCH(hsa_isa_t, hsa_isa_from_name(("amdgcn-amd-amdhsa--" + target).c_str(), &got));
}

hsa_isa_t own_isa() { return FETCH(hsa_isa_t, hsa_agent_get_info(machine.gpus[0], HSA_AGENT_INFO_ISA, &got)); }

hsa_isa_t some_isa() {
    return one_in(2) ? or_none(own_isa()) : isa_named(one_of({"gfx906", "gfx90a:xnack+", "gfx1030", "gfx1201", "gfx11-generic"}));
}

} // namespace

ITERATION(hsa_iterate_agents, hsa_agent_t, "agents", hsa_iterate_agents)
ITERATION(hsa_agent_iterate_isas, hsa_isa_t, "isas", hsa_agent_iterate_isas, or_none(some_agent()))

OPERATION(hsa_agent_get_info, 12) {
    const int firsts[] = {0, 0, HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS, HSA_AMD_AGENT_INFO_CHIP_ID,
                          HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID};
    const int counts[] = {26, 26, 14, 24, 19};
    size_t run = draw_below(std::size(firsts));
    int attribute = firsts[run] + draw_below(counts[run]);
    Answer answer;
    Call call = CALL(hsa_agent_get_info, or_none(some_agent()), hsa_agent_info_t(attribute), or_null(answer.room()));
    if (!call) return;
    constexpr int clock_counters = 0xA118;
    switch (attribute) {
    case HSA_AGENT_INFO_NAME:
    case HSA_AGENT_INFO_VENDOR_NAME:
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: return call.effect("answer", answer.string());
    case HSA_AGENT_INFO_EXTENSIONS: return call.effect("extensions", extensions_in(answer));
    case HSA_AGENT_INFO_ISA: return call.effect("answer", answer.as<hsa_isa_t>());
    case HSA_AMD_AGENT_INFO_NEAREST_CPU: return call.effect("answer", answer.as<hsa_agent_t>());
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
    case HSA_AMD_AGENT_INFO_MEMORY_AVAIL:
    case clock_counters: return call.effect("is zero", answer.as<uint64_t>() == 0);
    default: return call.effect("answer", answer.bytes());
    }
}

OPERATION(hsa_amd_image_get_info_max_dim, 1) {
    auto attribute = hsa_agent_info_t(HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS + draw_below(10));
    CALL(hsa_amd_image_get_info_max_dim, or_none(some_agent()), attribute, or_null(Out<Answer>()));
}

OPERATION(exception_policies, 1) {
    CALL(hsa_agent_get_exception_policies, or_none(some_agent()), some_profile(), or_null(Out<uint16_t>("mask", 99)));
    CALL(hsa_isa_get_exception_policies, some_isa(), some_profile(), or_null(Out<uint16_t>("mask", 99)));
}

OPERATION(coherency, 1) {
    hsa_agent_t agent = or_none(some_agent());
    hsa_amd_coherency_type_t before = {}, type = {};
    CALL(hsa_amd_coherency_get_type, agent, &before).effect("type", before);
    auto wanted = some_member(HSA_AMD_COHERENCY_TYPE_COHERENT, HSA_AMD_COHERENCY_TYPE_NONCOHERENT);
    Call set = CALL(hsa_amd_coherency_set_type, agent, wanted);
    CALL(hsa_amd_coherency_get_type, agent, or_null(&type)).effect("type", type);
    set.effect("type", type);
    if (set) MUST(hsa_amd_coherency_set_type(agent, before));
}

OPERATION(hsa_amd_agent_set_async_scratch_limit, 1) {
    constexpr auto current = hsa_agent_info_t(HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT);
    hsa_agent_t agent = some_agent();
    auto limit = [&] { return FETCH(uint64_t, hsa_agent_get_info(agent, current, &got)); };
    const uint64_t before = limit();
    Call call = CALL(hsa_amd_agent_set_async_scratch_limit, agent, usually<size_t>(64 << 20, {0, SIZE_MAX}));
    call.effect("limit", limit());
    if (call) MUST(hsa_amd_agent_set_async_scratch_limit(agent, before));
}

OPERATION(caches, 2) {
    Visited<hsa_cache_t> caches;
    hsa_agent_t agent = or_none(some_agent());
    CALL(hsa_agent_iterate_caches, agent, or_null(caches.callback<>), &caches).effect("count", caches.all.size());
    if (caches.all.empty()) return;
    // A CPU's first cache is the only one that the runtimes agree on.
    hsa_cache_t cache = agent.handle == machine.cpu.handle ? caches.all[0] : one_of(caches.all);
    hsa_cache_info_t attribute = some_member(HSA_CACHE_INFO_NAME_LENGTH, HSA_CACHE_INFO_SIZE);
    Answer answer;
    Call call = CALL(hsa_cache_get_info, cache, attribute, or_null(answer.room()));
    call.effect("answer", attribute == HSA_CACHE_INFO_NAME ? answer.string() : answer.bytes());
}

OPERATION(hsa_isa_from_name, 2) {
    std::string name = usually("amdgcn-amd-amdhsa--", {"", "amdgcn-amd-amdhsa-"});
    name += usually(one_of({"gfx803", "gfx900", "gfx906", "gfx90a", "gfx942", "gfx1010", "gfx1100", "gfx9-generic"}),
                    {"", "gfx999"});
    name += one_of({"", "", ":xnack+", ":sramecc-", ":sramecc+:xnack-"});
    note(name);
    CALL(hsa_isa_from_name, or_null(name.c_str()), or_null(Out<hsa_isa_t>("isa")));
}

OPERATION(hsa_isa_get_info, 3) {
    auto attribute = hsa_isa_info_t(draw_below(HSA_ISA_INFO_FBARRIER_MAX_SIZE + 2));
    if (one_in(2)) CALL(hsa_isa_get_info_alt, some_isa(), attribute, or_null(Out<Answer>()));
    else CALL(hsa_isa_get_info, own_isa(), attribute, usually(0, {1}), Out<Answer>());
}

OPERATION(hsa_isa_get_round_method, 1) {
    auto type = usually(one_of({HSA_FP_TYPE_16, HSA_FP_TYPE_32, HSA_FP_TYPE_64}), {hsa_fp_type_t(3)});
    CALL(hsa_isa_get_round_method, some_isa(), type, some_member(HSA_FLUSH_MODE_FTZ, HSA_FLUSH_MODE_NON_FTZ),
         or_null(Out<hsa_round_method_t>("method")));
}

// AMD's runtime asserts that the two have the same features, and that the second's are set.
OPERATION(hsa_isa_compatible, 1) {
    bool has_features = one_in(2);
    hsa_isa_t code = isa_named(has_features ? one_of({"gfx906", "gfx90a", "gfx90a:xnack+", "gfx90a:sramecc+:xnack-"})
                                            : one_of({"gfx1030", "gfx1100", "gfx11-generic"}));
    hsa_isa_t agent = isa_named(has_features ? "gfx90a:sramecc+:xnack-" : "gfx1100");
    CALL(hsa_isa_compatible, or_none(code), agent, or_null(Out<bool>("result")));
}

OPERATION(wavefronts, 1) {
    auto wavefronts = Visited<hsa_wavefront_t>::impatient();
    CALL(hsa_isa_iterate_wavefronts, some_isa(), or_null(wavefronts.callback<>), &wavefronts)
        .effect("count", wavefronts.all.size());
    if (wavefronts.all.empty()) return;
    CALL(hsa_wavefront_get_info, or_none(wavefronts.all[0]), some_member(HSA_WAVEFRONT_INFO_SIZE, HSA_WAVEFRONT_INFO_SIZE),
         Out<Answer>());
}
