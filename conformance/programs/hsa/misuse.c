// Each mistake earns its status and leaves the process usable.
// code: basic.co kernels/basic.hip -DVERSION=1
// env: WAVEHOST_VRAM=256M
#include "support.h"

BEFORE_EACH_CASE(start)

static void check_still_usable(void) {
    hsa_queue_t *queue = new_queue(machine.gpu, 64);
    CHECK_EQ(word_after(queue, basic_kernel(machine.gpu, "count.kd"), 3), 3);
    OK(hsa_queue_destroy(queue));
}

// Passes `handle` as each kind of handle but a signal's or a queue's.
static void check_refused(uint64_t handle) {
    uint64_t out[16];
    FAILS(hsa_agent_get_info((hsa_agent_t){handle}, HSA_AGENT_INFO_NODE, out), HSA_STATUS_ERROR_INVALID_AGENT);
    FAILS(hsa_amd_memory_pool_allocate((hsa_amd_memory_pool_t){handle}, 64, 0, (void **)out), HSA_STATUS_ERROR_INVALID_MEMORY_POOL);
    FAILS(hsa_region_get_info((hsa_region_t){handle}, HSA_REGION_INFO_SIZE, out), HSA_STATUS_ERROR_INVALID_REGION);
    FAILS(hsa_isa_get_info_alt((hsa_isa_t){handle}, HSA_ISA_INFO_NAME_LENGTH, out), HSA_STATUS_ERROR_INVALID_ISA);
    FAILS(hsa_executable_freeze((hsa_executable_t){handle}, NULL), HSA_STATUS_ERROR_INVALID_EXECUTABLE);
    FAILS(hsa_code_object_reader_destroy((hsa_code_object_reader_t){handle}), HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER);
}

CASE(null_handles_and_pointers) {
    check_refused(0);
    FAILS(hsa_signal_destroy((hsa_signal_t){0}), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_queue_destroy(NULL), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_iterate_agents(NULL, NULL), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_signal_create(0, 0, NULL, NULL), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_agent_get_info(machine.gpu, HSA_AGENT_INFO_NODE, NULL), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_memory_copy(NULL, &machine, 1), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    check_still_usable();
}

ISOLATED_CASE(wild_handles) {
    start();
    const uint64_t wild[] = {8, 0xdeadbeef, 0xdeadbeef000, UINT64_MAX};
    for (int i = 0; i < 4; i++) {
        check_refused(wild[i]);
        FAILS(hsa_signal_destroy((hsa_signal_t){wild[i]}), HSA_STATUS_ERROR_INVALID_SIGNAL);
        FAILS(hsa_queue_destroy((hsa_queue_t *)wild[i]), HSA_STATUS_ERROR_INVALID_QUEUE);
        hsa_signal_store_relaxed((hsa_signal_t){wild[i]}, 1);
        hsa_queue_add_write_index_relaxed((hsa_queue_t *)wild[i], 1);
    }
    FAILS(hsa_signal_destroy((hsa_signal_t){new_signal(0).handle + 8}), HSA_STATUS_ERROR_INVALID_SIGNAL);
    check_still_usable();
}

ISOLATED_CASE(stale_handles) {
    start();
    hsa_signal_t signal = new_signal(1);
    hsa_queue_t *queue = new_queue(machine.gpu, 64);
    hsa_executable_t code = load(machine.gpu, "basic.co");
    hsa_executable_symbol_t symbol = symbol_of(code, machine.gpu, "count.kd");
    void *memory = allocate(machine.vram, 64);
    OK(hsa_signal_destroy(signal));
    OK(hsa_queue_destroy(queue));
    OK(hsa_executable_destroy(code));
    OK(hsa_amd_memory_pool_free(memory));
    new_signal(1), new_executable();

    uint64_t out;
    FAILS(hsa_signal_destroy(signal), HSA_STATUS_ERROR_INVALID_SIGNAL);
    FAILS(hsa_queue_destroy(queue), HSA_STATUS_ERROR_INVALID_QUEUE);
    FAILS(hsa_executable_destroy(code), HSA_STATUS_ERROR_INVALID_EXECUTABLE);
    FAILS(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &out), HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL);
    FAILS(hsa_amd_memory_pool_free(memory), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    hsa_queue_load_read_index_relaxed(queue);
    check_still_usable();
}

CASE(bad_queue_shapes) {
    hsa_queue_t *queue;
    FAILS(hsa_queue_create(machine.gpu, 0, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_queue_create(machine.gpu, 100, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_queue_create(machine.gpu, 64, 7, NULL, NULL, 0, 0, &queue), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_queue_create(machine.gpu, 1u << 30, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
}

CASE(an_exhausted_pool) {
    size_t size = POOL_INFO(size_t, machine.vram, SIZE);
    void *parts[8];
    FAILS(hsa_amd_memory_pool_allocate(machine.vram, 0, 0, parts), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    FAILS(hsa_amd_memory_pool_allocate(machine.vram, size + 4096, 0, parts), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    FAILS(hsa_amd_memory_pool_allocate(machine.vram, SIZE_MAX, 0, parts), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    for (int round = 0; round < 2; round++) {
        int count = 0;
        hsa_status_t status;
        while ((status = hsa_amd_memory_pool_allocate(machine.vram, size / 7 * 2, 0, &parts[count])) == HSA_STATUS_SUCCESS)
            CHECK(++count <= 3);
        FAILS(status, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        CHECK(count >= 2);
        while (count) OK(hsa_amd_memory_pool_free(parts[--count]));
    }
    check_still_usable();
}

static hsa_status_t load_bytes(const void *bytes, size_t size) {
    // A copy of exactly this size, so that a checker would catch a read past its end.
    void *copy = memcpy(malloc(size), bytes, size);
    hsa_code_object_reader_t reader;
    OK(hsa_code_object_reader_create_from_memory(copy, size, &reader));
    hsa_executable_t executable = new_executable();
    hsa_status_t status = hsa_executable_load_agent_code_object(executable, machine.gpu, reader, NULL, NULL);
    OK(hsa_executable_destroy(executable));
    OK(hsa_code_object_reader_destroy(reader));
    free(copy);
    return status;
}

static char elf[1 << 20];

static size_t read_elf(void) {
    ssize_t size = read(open("basic.co", O_RDONLY), elf, sizeof elf);
    CHECK(size > 0 && size < (ssize_t)sizeof elf);
    return size;
}

ISOLATED_CASE(a_truncated_code_object) {
    start();
    size_t size = read_elf();
    OK(load_bytes(elf, size));
    const size_t cuts[] = {1, 4, 63, 64, 200, size / 2, size - 1};
    for (int i = 0; i < 7; i++) FAILS(load_bytes(elf, cuts[i]), HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
    check_still_usable();
}

CASE(code_for_another_gpu) {
    enum { PROCESSOR_BYTE = 48, GFX803 = 0x2a };
    size_t size = read_elf();
    elf[PROCESSOR_BYTE] = GFX803, elf[PROCESSOR_BYTE + 1] = 0;
    FAILS(load_bytes(elf, size), HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
}

CASE(executables_keep_their_rules) {
    hsa_executable_t frozen = load(machine.gpu, "basic.co"), open = new_executable();
    hsa_executable_symbol_t symbol;
    void *memory = allocate(machine.vram, 4);
    FAILS(hsa_executable_get_symbol_by_name(frozen, "absent.kd", &machine.gpu, &symbol), HSA_STATUS_ERROR_INVALID_SYMBOL_NAME);
    FAILS(hsa_executable_freeze(frozen, NULL), HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
    FAILS(hsa_executable_agent_global_variable_define(frozen, machine.gpu, "v", memory), HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
    OK(hsa_executable_agent_global_variable_define(open, machine.gpu, "v", memory));
    FAILS(hsa_executable_agent_global_variable_define(open, machine.gpu, "v", memory), HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED);
    OK(hsa_executable_freeze(open, NULL));
    CHECK(SYMBOL_INFO(void *, symbol_of(open, machine.gpu, "v"), VARIABLE_ADDRESS) == memory);
}
