// The calls that came after ROCm 7.2.
// gpus: 2
// env: GPU_MAX_HW_QUEUES=2
// env: HSA_COUNTED_QUEUE_SIZE=256
// env: HSA_XNACK=1
// code: basic.co kernels/basic.hip -DVERSION=1
#include <hsa/amd_hsa_signal.h>

#include "support.h"

BEFORE_EACH_CASE(start)

#define REFUSED(call) FAILS(call, HSA_STATUS_ERROR_INVALID_ARGUMENT)
#define QUEUE_INFO(name, queue) GET(uint32_t, hsa_amd_queue_get_info(queue, HSA_QUEUE_INFO_##name, &out))

enum { PAGE = 4096 };

static bool works(hsa_queue_t *queue) { return word_after(queue, basic_kernel(machine.gpu, "count.kd"), 3) == 3; }

static hsa_queue_t *acquire(hsa_agent_t gpu, hsa_amd_queue_priority_t priority) {
    return GET(hsa_queue_t *, hsa_amd_counted_queue_acquire(gpu, HSA_QUEUE_TYPE_MULTI, priority, NULL, NULL, 0, &out));
}

ISOLATED_CASE(counted_queues_share_the_least_used_of_a_few) {
    start();
    const hsa_amd_queue_priority_t normal = HSA_AMD_QUEUE_PRIORITY_NORMAL;
    hsa_queue_t *queues[4];
    for (int i = 0; i < 4; i++) queues[i] = acquire(machine.gpu, normal);
    CHECK(QUEUE_INFO(HW_ID, queues[0]) != QUEUE_INFO(HW_ID, queues[1]));
    CHECK(QUEUE_INFO(HW_ID, queues[0]) == QUEUE_INFO(HW_ID, queues[2]) && queues[0] != queues[2]);
    for (int i = 0; i < 4; i++) CHECK(QUEUE_INFO(USE_COUNT, queues[i]) == 2 && queues[i]->size == 256 && works(queues[i]));
    CHECK_EQ(hsa_queue_load_write_index_relaxed(queues[0]), 2);
    CHECK_EQ(QUEUE_INFO(USE_COUNT, acquire(machine.gpu, HSA_AMD_QUEUE_PRIORITY_HIGH)), 1);
    CHECK_EQ(QUEUE_INFO(USE_COUNT, acquire(machine.gpus[1], normal)), 1);

    OK(hsa_amd_counted_queue_release(queues[1]));
    CHECK(QUEUE_INFO(USE_COUNT, queues[3]) == 1 && works(queues[3]));
    CHECK_EQ(QUEUE_INFO(HW_ID, acquire(machine.gpu, normal)), QUEUE_INFO(HW_ID, queues[3]));
    stop();
    start();
    CHECK_EQ(QUEUE_INFO(USE_COUNT, acquire(machine.gpu, normal)), 1);
}

CASE(a_counted_queue_finishes_its_work_after_its_release) {
    hsa_queue_t *queue = acquire(machine.gpu, HSA_AMD_QUEUE_PRIORITY_LOW);
    hsa_barrier_and_packet_t barrier = barrier_of(HSA_PACKET_TYPE_BARRIER_AND, new_signal(1));
    barrier.dep_signal[0] = new_signal(1);
    submit(queue, &barrier);
    OK(hsa_amd_counted_queue_release(queue));
    hsa_signal_store_screlease(barrier.dep_signal[0], 0);
    await(barrier.completion_signal);
}

CASE(a_counted_queue_is_not_its_users_own) {
    hsa_queue_t *queue = acquire(machine.gpu, HSA_AMD_QUEUE_PRIORITY_LOW), *own = new_queue(machine.gpu, 64);
    FAILS(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH), HSA_STATUS_ERROR_INVALID_QUEUE);
    FAILS(hsa_amd_queue_cu_set_mask(queue, 32, &(uint32_t){3}), HSA_STATUS_ERROR_INVALID_QUEUE);
    FAILS(hsa_amd_counted_queue_release(own), HSA_STATUS_ERROR);
    CHECK_EQ(QUEUE_INFO(USE_COUNT, own), UINT32_MAX);
    FAILS(hsa_amd_counted_queue_acquire(machine.gpu, HSA_QUEUE_TYPE_SINGLE, 1, NULL, NULL, 0, &own), HSA_STATUS_ERROR_INVALID_QUEUE_CREATION);
    FAILS(hsa_amd_counted_queue_acquire(machine.cpu, HSA_QUEUE_TYPE_MULTI, 1, NULL, NULL, 0, &own), HSA_STATUS_ERROR_INVALID_AGENT);
}

CASE(one_bad_request_for_a_queue_does_not_stop_the_others) {
    OK(hsa_amd_agent_preload(machine.gpu, 0));
    FAILS(hsa_amd_agent_preload(machine.cpu, 0), HSA_STATUS_ERROR_INVALID_AGENT);
    hsa_amd_queue_create_desc_t good = {
        .version = HSA_AMD_QUEUE_CREATE_DESC_VERSION,
        .queue_size_bytes = 128 * 64,
        .priority = HSA_AMD_QUEUE_PRIORITY_HIGH,
        .engine.compute = {.type = HSA_QUEUE_TYPE_MULTI, .private_segment_size = HSA_AMD_PRIVATE_SEGMENT_SIZE_DEFAULT},
    };
    hsa_amd_queue_create_desc_t requests[] = {good, good, good};
    requests[0].queue = (hsa_queue_t *)&good, requests[0].reserved[19] = 1;
    requests[2].engine.compute.cu_mask = &(uint32_t){0xc}, requests[2].engine.compute.cu_mask_count = 32;
    REFUSED(hsa_amd_queue_create(machine.gpu, requests, 3));
    CHECK(!requests[0].queue && requests[1].queue->size == 128 && works(requests[1].queue));
    CHECK_EQ(GET(uint32_t, hsa_amd_queue_cu_get_mask(requests[2].queue, 32, &out)), 0xc);
    for (int i = 1; i < 3; i++) OK(hsa_queue_destroy(requests[i].queue));
    REFUSED(hsa_amd_queue_create(machine.gpu, requests, 0));
}

CASE(signals_are_made_in_batches) {
    hsa_amd_signal_create_desc_t requests[] = {
        {HSA_AMD_SIGNAL_CREATE_DESC_VERSION, .initial_value = 7},
        {HSA_AMD_SIGNAL_CREATE_DESC_VERSION + 1, .signal = {1}},
        {HSA_AMD_SIGNAL_CREATE_DESC_VERSION, .initial_value = 8, .num_consumers = 1, .consumers = &machine.gpu},
    };
    REFUSED(hsa_amd_signal_create_v2(requests, 3));
    CHECK(hsa_signal_load_relaxed(requests[0].signal) == 7 && hsa_signal_load_relaxed(requests[2].signal) == 8);
    CHECK_EQ(requests[1].signal.handle, 0);
    uint32_t id = GET(uint32_t, hsa_amd_signal_get_event_id(requests[0].signal, &out));
    CHECK(id != 0 && id == ((amd_signal_t *)requests[0].signal.handle)->event_id);
    CHECK_EQ(GET(uint32_t, hsa_amd_signal_get_event_id(requests[2].signal, &out)), 0);
}

static hsa_amd_memory_copy_op_t operation(uint16_t type, uint16_t entries, hsa_agent_t from, hsa_signal_t done) {
    return (hsa_amd_memory_copy_op_t){HSA_AMD_MEMORY_COPY_OP_VERSION, type, entries, .completion_signal = done, .src_agent = from};
}

CASE(each_operation_of_a_batch_completes_its_signal_once) {
    char *host = allocate_shared(6 * PAGE), *vram = allocate(machine.vram, 3 * PAGE);
    scribble(host, 3 * PAGE, 1);
    hsa_signal_t gate = new_signal(1), uploaded[] = {new_signal(1), new_signal(1)}, downloaded = new_signal(1);
    hsa_amd_memory_copy_op_t up[] = {operation(HSA_AMD_MEMORY_COPY_OP_LINEAR, 0, machine.cpu, uploaded[0]),
                                     operation(HSA_AMD_MEMORY_COPY_OP_LINEAR, 2, machine.cpu, uploaded[1])};
    up[0].src = host, up[0].dst = vram, up[0].dst_agent = machine.gpu, up[0].size = PAGE;
    up[1].src_list = (void *[]){host + PAGE, host + PAGE + 100}, up[1].dst_list = (void *[]){vram + PAGE, vram + PAGE + 100};
    up[1].dst_agent_list = (hsa_agent_t[]){machine.gpu, machine.gpu}, up[1].size_list = (size_t[]){100, 2 * PAGE - 100};
    hsa_amd_memory_copy_op_t down = operation(HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST, 3, machine.gpu, downloaded);
    down.src = vram + PAGE / 2, down.dst_list = (void *[]){host + 3 * PAGE, host + 4 * PAGE, host + 5 * PAGE};
    down.dst_agent_list = (hsa_agent_t[]){machine.cpu, machine.cpu, machine.cpu}, down.size = PAGE;
    OK(hsa_amd_memory_async_batch_copy(up, 2, 1, &gate));
    OK(hsa_amd_memory_async_batch_copy(&down, 1, 2, uploaded));
    usleep(20000);
    CHECK_EQ(hsa_signal_load_relaxed(uploaded[1]), 1);
    hsa_signal_store_screlease(gate, 0);
    await(downloaded);
    for (int page = 3; page < 6; page++) CHECK(!memcmp(host + page * PAGE, host + PAGE / 2, PAGE));

    up[1].size_list[1] = 0;
    REFUSED(hsa_amd_memory_async_batch_copy(up, 2, 0, NULL));
    up[0].dst_agent = machine.cpu;
    FAILS(hsa_amd_memory_async_batch_copy(up, 1, 0, NULL), HSA_STATUS_ERROR_INVALID_AGENT);
    for (int i = 0; i < 2; i++) CHECK_EQ(hsa_signal_load_relaxed(uploaded[i]), 0);
}

CASE(a_discard_needs_xnack_and_keeps_what_is_outside_its_ranges) {
    char *pages = GET(void *, hsa_amd_vmem_address_reserve(&out, 4 * PAGE, 0, HSA_AMD_VMEM_ADDRESS_NO_REGISTER));
    void *starts[] = {pages + PAGE, pages + 3 * PAGE}, *pooled = allocate_shared(PAGE);
    size_t sizes[] = {PAGE, PAGE};
    const hsa_signal_t none = {0};
    if (!GET(bool, hsa_system_get_info((hsa_system_info_t)HSA_AMD_SYSTEM_INFO_XNACK_ENABLED, &out))) {
        FAILS(hsa_amd_svm_discard_batch_async(starts, sizes, 2, 0, NULL, none), HSA_STATUS_ERROR_XNACK_DISABLED);
        return;
    }
    memset(pages, 5, 4 * PAGE);
    hsa_signal_t gate = new_signal(1), discarded = new_signal(1);
    OK(hsa_amd_svm_discard_batch_async(starts, sizes, 2, 1, &gate, discarded));
    usleep(20000);
    CHECK_EQ(hsa_signal_load_relaxed(discarded), 1);
    hsa_signal_store_screlease(gate, 0);
    await(discarded);
    COMPLETE(hsa_amd_svm_discard_and_prefetch_batch_async(starts, sizes, 2, machine.gpus, 2, 0, NULL, done));
    for (int i = 0; i < 2; i++) {
        hsa_amd_svm_attribute_pair_t place = {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, 0};
        OK(hsa_amd_svm_attributes_get(starts[i], PAGE, &place, 1));
        CHECK(place.value == machine.gpus[i].handle && pages[2 * i * PAGE] == 5);
    }
    REFUSED(hsa_amd_svm_discard_batch_async(&pooled, sizes, 1, 0, NULL, none));
    REFUSED(hsa_amd_svm_discard_batch_async(starts + 1, &(size_t){2 * PAGE}, 1, 0, NULL, none));
}

CASE(an_image_of_one_level_is_an_ordinary_image) {
    if (!AGENT_INFO(bool, machine.gpu, HSA_EXT_AGENT_INFO_IMAGE_SUPPORT)) SKIP("the GPU has no texture unit");
    const hsa_ext_image_format_t format = {HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32, HSA_EXT_IMAGE_CHANNEL_ORDER_R};
    hsa_ext_image_descriptor_v2_t described = {HSA_EXT_IMAGE_GEOMETRY_2D, 3, 2, 0, 0, format, 1};
    hsa_ext_image_data_info_t needs;
    OK(hsa_ext_image_data_get_info_v2(machine.gpu, &described, HSA_ACCESS_PERMISSION_RW, &needs));
    void *data = allocate(machine.vram, needs.size);
    hsa_ext_image_t image = GET(hsa_ext_image_t, hsa_ext_image_create_v2(machine.gpu, &described, data, HSA_ACCESS_PERMISSION_RW, &out));
    uint32_t texels[2][3] = {{1, 2, 3}, {4, 5, 6}}, seen = 0;
    OK(hsa_ext_image_import(machine.gpu, texels, 0, 0, image, &(hsa_ext_image_region_t){{0, 0, 0}, {3, 2, 1}}));
    OK(hsa_ext_image_export(machine.gpu, image, &seen, 0, 0, &(hsa_ext_image_region_t){{1, 1, 0}, {1, 1, 1}}));
    CHECK_EQ(seen, 5);
    OK(hsa_ext_image_destroy_v2(machine.gpu, image));
    described.mipmap_levels = 2;
    FAILS(hsa_ext_image_data_get_info_v2(machine.gpu, &described, HSA_ACCESS_PERMISSION_RW, &needs), HSA_STATUS_ERROR_NOT_SUPPORTED);
}

CASE(a_dmabuf_is_mapped_whatever_size_is_expected) {
    if (!GET(bool, hsa_system_get_info((hsa_system_info_t)HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED, &out))) SKIP("the driver has no dma-bufs");
    const size_t whole = 2 << 20;
    void *vram = allocate(machine.vram, whole);
    OK(hsa_amd_memory_fill(vram, 42, 1));
    int dmabuf = GET(int, hsa_amd_portable_export_dmabuf(vram, whole, &out, &(uint64_t){0}));
    size_t size;
    void *mapped = GET(void *, hsa_amd_interop_map_buffer_with_size(1, &machine.gpu, dmabuf, 0, PAGE, &size, &out, NULL, NULL));
    CHECK(size == whole && GET(uint32_t, hsa_memory_copy(&out, mapped, sizeof out)) == 42);
    OK(hsa_amd_interop_unmap_buffer(mapped));
}

// ROCm 10's rocminfo stops if the first has no answer.
CASE(newer_features_are_said_to_be_absent) {
    CHECK(!GET(bool, hsa_system_get_info((hsa_system_info_t)HSA_AMD_SYSTEM_INFO_FABRIC_HANDLES_SUPPORTED, &out)));
    CHECK(!AGENT_INFO(bool, machine.gpu, HSA_AMD_AGENT_INFO_PM4_EMULATION));
    CHECK_EQ(AGENT_INFO(uint64_t, machine.gpu, HSA_AMD_AGENT_INFO_CLUSTER_MAX_SIZE), 1);
}
