// A GPU's faults and traps reach the program, and explain themselves.
// code: basic.co kernels/basic.hip -DVERSION=1
#include "support.h"

enum { LARGE = 4 << 20, NEVER = -1 };
static hsa_signal_t reported;
static hsa_queue_t *queue;

static void on_queue_error(hsa_status_t status, hsa_queue_t *source, void *data) {
    CHECK(source == queue && data == &reported);
    hsa_signal_store_screlease(reported, status);
}

static hsa_kernel_dispatch_packet_t prepare(const char *name, bool with_callback) {
    start();
    reported = new_signal(0);
    OK(hsa_queue_create(machine.gpu, 64, HSA_QUEUE_TYPE_MULTI, with_callback ? on_queue_error : NULL,
                        &reported, 0, 0, &queue));
    return dispatch_of(basic_kernel(machine.gpu, name), 1, NULL, NULL, 0);
}

static void check_reports(hsa_kernel_dispatch_packet_t packet, hsa_signal_value_t report) {
    submit(queue, &packet);
    await_value(reported, report);
}

static void count_at(hsa_kernel_dispatch_packet_t packet, void *address, hsa_signal_value_t report) {
    *(void **)packet.kernarg_address = address;
    check_reports(packet, report);
}

static void overrun(void) {
    hsa_kernel_dispatch_packet_t packet = prepare("count.kd", false);
    count_at(packet, (char *)allocate(machine.vram, LARGE - 100) + LARGE, NEVER);
}

FATAL_CASE(a_stray_access_aborts, SIGABRT, "Memory access fault by GPU") {
    count_at(prepare("count.kd", false), (void *)0x7000, NEVER);
}

FATAL_CASE(the_report_names_the_kernel, SIGABRT, "kernel running or lately run: count") { overrun(); }

FATAL_CASE(the_report_names_the_allocation, SIGABRT, "100 bytes past the end of the live 4194204-byte allocation") {
    overrun();
}

FATAL_CASE(the_report_names_a_freed_allocation, SIGABRT, "8192 bytes into the freed 4194304-byte allocation") {
    hsa_kernel_dispatch_packet_t packet = prepare("count.kd", false);
    char *memory = allocate(machine.vram, LARGE);
    // Unoptimised, the kernel needs scratch, which must not be given the freed addresses.
    *(void **)packet.kernarg_address = memory;
    run(queue, packet);
    OK(hsa_amd_memory_pool_free(memory));
    count_at(packet, memory + 8192, NEVER);
}

static hsa_status_t on_event(const hsa_amd_event_t *event, void *unused) {
    (void)unused;
    CHECK(event->event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT && event->memory_fault.agent.handle == machine.gpu.handle);
    CHECK(event->memory_fault.fault_reason_mask & HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT);
    hsa_signal_store_screlease(reported, event->memory_fault.virtual_address);
    return HSA_STATUS_SUCCESS;
}

ISOLATED_CASE(a_handler_can_take_a_fault) {
    hsa_kernel_dispatch_packet_t packet = prepare("count.kd", false);
    OK(hsa_amd_register_system_event_handler(on_event, NULL));
    count_at(packet, (void *)0x7008, 0x7000);
    usleep(20000);
    _exit(0);
}

ISOLATED_CASE(a_setting_makes_a_fault_an_error) {
    setenv("WAVEHOST_ON_FAULT", "error", 1);
    count_at(prepare("count.kd", true), (void *)0x7000, HSA_STATUS_ERROR_MEMORY_FAULT);
    unsigned word = 0;
    CHECK(hsa_memory_copy(allocate(machine.vram, 4), &word, 4) != HSA_STATUS_SUCCESS);
    stop();
}

ISOLATED_CASE(a_trap_stops_only_its_queue) {
    hsa_kernel_dispatch_packet_t packet = prepare("trap.kd", true);
    packet.completion_signal = new_signal(1);
    check_reports(packet, HSA_STATUS_ERROR_EXCEPTION);
    CHECK_EQ(hsa_signal_load_relaxed(packet.completion_signal), 1);
    OK(hsa_queue_destroy(queue));

    packet = prepare("count.kd", true);
    unsigned *counter = *(void **)packet.kernarg_address = allocate_shared(sizeof *counter);
    run(queue, packet);
    CHECK_EQ(*counter, 1);
}

FATAL_CASE(a_trap_without_a_callback_aborts, SIGABRT, "") { check_reports(prepare("trap.kd", false), NEVER); }

ISOLATED_CASE(bad_packets_name_their_flaw) {
    const hsa_status_t statuses[] = {HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS, HSA_STATUS_ERROR_INVALID_ALLOCATION,
                                     HSA_STATUS_ERROR_INVALID_CODE_OBJECT, HSA_STATUS_ERROR_INVALID_ARGUMENT,
                                     HSA_STATUS_ERROR_INVALID_PACKET_FORMAT};
    for (int flaw = 0; flaw < 5; flaw++) {
        hsa_kernel_dispatch_packet_t packet = prepare("count.kd", true);
        if (flaw == 0) packet.setup = 0;
        if (flaw == 1) packet.group_segment_size = UINT32_MAX;
        if (flaw == 2) packet.kernel_object = 0;
        if (flaw == 3) packet.grid_size_x = packet.workgroup_size_x = 2048;
        if (flaw == 4) packet.header = header_of((hsa_packet_type_t)0x7f);
        check_reports(packet, statuses[flaw]);
        OK(hsa_queue_destroy(queue));
    }
}
