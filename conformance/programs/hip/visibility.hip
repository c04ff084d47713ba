// The lists that hide and renumber GPUs. HIP reads them as it starts, so each is tried in a child.
// gpus: 3

#include <ctype.h>

#include "../child.h"
#include "../hip_harness.h"

using Variables = std::vector<std::pair<const char *, std::string>>;

// The UUID of each GPU that HIP shows with these variables set.
static std::vector<std::string> shown_with(const Variables &variables) {
    constexpr size_t LENGTH = sizeof(hipUUID);
    std::string all = capture_stdout([&] {
        in_child([&] {
            for (auto &[name, value] : variables) setenv(name, value.c_str(), 1);
            int count = 0;
            hipError_t status = hipGetDeviceCount(&count);
            CHECK_EQ(status, count ? hipSuccess : hipErrorNoDevice);
            for (int gpu = 0; gpu < count; gpu++) {
                hipUUID uuid = HIP_GET(hipUUID, hipDeviceGetUuid(&out, gpu));
                CHECK_EQ(write(STDOUT_FILENO, uuid.bytes, LENGTH), LENGTH);
            }
            _exit(0);
        });
    });
    std::vector<std::string> uuids;
    for (size_t at = 0; at < all.size(); at += LENGTH) uuids.push_back("GPU-" + all.substr(at, LENGTH));
    return uuids;
}

static const std::vector<std::string> &uuids() {
    static const auto all = shown_with({});
    CHECK_EQ(all.size(), 3);
    return all;
}

// `expected` has a digit for each GPU that is shown: its number when all are.
static void check_shows(const Variables &variables, const std::string &expected) {
    std::string shown;
    for (const std::string &uuid : shown_with(variables))
        for (int gpu = 0; gpu < 3; gpu++)
            if (uuid == uuids()[gpu]) shown += char('0' + gpu);
    if (shown != expected)
        FAIL("%s=%s shows '%s', not '%s'", variables[0].first, variables[0].second.c_str(), shown.c_str(),
             expected.c_str());
}

static const char *const HIP = "HIP_VISIBLE_DEVICES", *const CUDA = "CUDA_VISIBLE_DEVICES",
                         *const ROCR = "ROCR_VISIBLE_DEVICES";

CASE(a_blank_list_hides_every_gpu) {
    for (const char *list : {HIP, CUDA, ROCR}) check_shows({{list, ""}}, "");
    check_shows({{HIP, " "}}, "");
    check_shows({{HIP, ""}, {CUDA, "0"}}, "");
}

CASE(a_wrong_entry_ends_a_list) {
    for (const char *list : {HIP, ROCR}) {
        check_shows({{list, "2,0,"}}, "20");
        check_shows({{list, "1,3,0"}}, "1");
        check_shows({{list, "NoDevFiles"}}, "");
    }
}

CASE(a_repeated_entry_ends_only_hsas_list) {
    check_shows({{HIP, "1,1,0"}}, "10");
    check_shows({{ROCR, "1,1,0"}}, "1");
}

CASE(an_entry_may_be_a_uuid) {
    for (const char *list : {HIP, ROCR}) check_shows({{list, uuids()[2] + ",0"}}, "20");
    std::string shouted = uuids()[1];
    for (char &letter : shouted) letter = toupper(letter);
    check_shows({{ROCR, " 0x2, " + shouted}}, "21");
}

CASE(hips_list_numbers_what_hsas_leaves) { check_shows({{ROCR, "2,1"}, {CUDA, "1,2"}}, "1"); }

CASE(quotes_round_hips_list_are_dropped) { check_shows({{HIP, "\"2,1\""}}, "21"); }
