// Pools, pointers and every kind of copy.
#include "support.h"

BEFORE_EACH_CASE(start)

static hsa_amd_pointer_info_t info_of(const void *pointer) {
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_pointer_info(pointer, &info, NULL, NULL, NULL));
    return info;
}

CASE(allocations_are_aligned_and_apart) {
    enum { COUNT = 600 };
    char *starts[COUNT];
    size_t sizes[COUNT], alignment = POOL_INFO(size_t, machine.vram, RUNTIME_ALLOC_ALIGNMENT);
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < COUNT; i += 1 + pass) {
            if (pass) OK(hsa_amd_memory_pool_free(starts[i]));
            sizes[i] = 1 + (i + pass) * 7919 % (i % 50 ? 40000 : 3000000);
            starts[i] = allocate(machine.vram, sizes[i]);
            CHECK_EQ((uintptr_t)starts[i] % alignment, 0);
        }
    for (int i = 0; i < COUNT; i++)
        for (int j = 0; j < i; j++) CHECK(starts[i] + sizes[i] <= starts[j] || starts[j] + sizes[j] <= starts[i]);
    for (int i = 0; i < COUNT; i++) OK(hsa_amd_memory_pool_free(starts[i]));
}

CASE(a_pointer_leads_to_its_allocation) {
    char *device = allocate(machine.vram, 10000), *host = malloc(10000), *alias;
    OK(hsa_amd_pointer_info_set_userdata(device, host));
    hsa_amd_pointer_info_t info = info_of(device + 9999);
    CHECK(info.type == HSA_EXT_POINTER_TYPE_HSA && info.agentBaseAddress == device && info.sizeInBytes == 10000);
    CHECK(info.agentOwner.handle == machine.gpu.handle && info.userData == host);
    CHECK_EQ(info.global_flags, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
    CHECK_EQ(info_of(host).type, HSA_EXT_POINTER_TYPE_UNKNOWN);

    OK(hsa_amd_memory_lock(host, 10000, NULL, 0, (void **)&alias));
    for (int side = 0; side < 2; side++) {
        info = info_of((side ? alias : host) + 5000);
        CHECK(info.type == HSA_EXT_POINTER_TYPE_LOCKED && info.hostBaseAddress == host && info.agentBaseAddress == alias);
    }
    OK(hsa_amd_memory_unlock(host));
    CHECK_EQ(info_of(host).type, HSA_EXT_POINTER_TYPE_UNKNOWN);
    free(host);
}

static bool is_locked(const void *pointer) { return info_of(pointer).type == HSA_EXT_POINTER_TYPE_LOCKED; }

static char *lock(void *host, size_t size) { return GET(void *, hsa_amd_memory_lock(host, size, NULL, 0, &out)); }

// Has the GPU read `size` bytes at `alias`, which must be those at `host`.
static void check_shows(const char *alias, char *host, size_t size) {
    char *device = allocate(machine.vram, size), *seen = malloc(size);
    scribble(host, size, size);
    COMPLETE(hsa_amd_memory_async_copy(device, machine.gpu, alias, machine.cpu, size, 0, NULL, done));
    OK(hsa_memory_copy(seen, device, size));
    CHECK_EQ(memcmp(seen, host, size), 0);
    OK(hsa_amd_memory_pool_free(device));
    free(seen);
}

enum { SHORT = 8192, LONG = 524288 };

// UCX locks a cached range again with a larger size, and then unlocks it to be rid of the first lock.
ISOLATED_CASE(an_unlock_leaves_every_mapping_of_an_address_that_is_still_locked) {
    start();
    for (int order = 0; order < 2; order++) {
        size_t sizes[] = {order ? LONG : SHORT, order ? SHORT : LONG};
        char *host = aligned_alloc(4096, LONG), *first = lock(host, sizes[0]), *second = lock(host, sizes[1]);
        OK(hsa_amd_memory_unlock(host));
        CHECK(is_locked(first) && is_locked(second));
        check_shows(first, host, sizes[0]);
        check_shows(second, host, sizes[1]);
    }
}

ISOLATED_CASE(the_last_unlock_ends_every_mapping_of_an_address) {
    start();
    char *host = aligned_alloc(4096, LONG), *first = lock(host, SHORT), *second = lock(host, LONG);
    for (int i = 0; i < 2; i++) OK(hsa_amd_memory_unlock(host));
    CHECK(!is_locked(first) && !is_locked(second) && !is_locked(host));
}

CASE(repeated_and_nested_locks_are_counted_apart) {
    char *host = aligned_alloc(4096, LONG), *outer = lock(host, LONG), *inner = lock(host + 5000, SHORT);
    CHECK(lock(host, LONG) == outer);
    CHECK(info_of(host + 6000).agentBaseAddress == inner && info_of(host + 5000 + SHORT).agentBaseAddress == outer);
    OK(hsa_amd_memory_unlock(host));
    check_shows(outer, host, LONG);
    OK(hsa_amd_memory_unlock(outer));
    CHECK(!is_locked(outer) && !is_locked(host));
    check_shows(inner, host + 5000, SHORT);
    OK(hsa_amd_memory_unlock(host + 5000));
    CHECK(!is_locked(inner) && !is_locked(host + 6000));
    free(host);
}

CASE(vram_is_held_in_blocks) {
    enum { BLOCK = 2 << 20 };
    uint64_t before = available();
    void *memory = allocate(machine.vram, 2 * BLOCK + 1);
    CHECK_EQ(before - available(), 3 * BLOCK);
    OK(hsa_amd_memory_pool_free(memory));
    CHECK_EQ(available(), before);
}

static void note_free(void *pointer, void *freed) { *(void **)freed = pointer; }

CASE(freeing_calls_back) {
    void *memory = allocate(machine.vram, 64), *freed = NULL;
    OK(hsa_amd_register_deallocation_callback(memory, note_free, &freed));
    OK(hsa_amd_memory_pool_free(memory));
    CHECK(freed == memory);
}

CASE(a_blocking_copy_takes_any_host_memory) {
    static const char constant[] = "in a read-only page";
    size_t size = (9 << 20) + 5;
    char *device = allocate(machine.vram, size), *from = malloc(size), *to = malloc(size);
    scribble(from, size, 1);
    OK(hsa_memory_copy(device, from, size));
    OK(hsa_memory_copy(to, device, size));
    CHECK_EQ(memcmp(to, from, size), 0);
    OK(hsa_memory_copy(device + 1, constant, sizeof constant));
    OK(hsa_memory_copy(to, device + 1, sizeof constant));
    CHECK_EQ(strcmp(to, constant), 0);
    OK(hsa_amd_memory_pool_free(device));
    free(from), free(to);
}

CASE(a_fill_stays_within_its_words) {
    enum { WORDS = 5000 };
    static uint32_t expected[WORDS], seen[WORDS];
    uint32_t *device = allocate(machine.vram, sizeof seen);
    const unsigned ranges[][2] = {{0, WORDS}, {1, 1}, {3, 2}, {6, 7}, {17, 4099}, {4996, 4}};
    for (unsigned step = 0; step < 6; step++) {
        OK(hsa_amd_memory_fill(device + ranges[step][0], 0xabcd0000 + step, ranges[step][1]));
        for (unsigned i = 0; i < ranges[step][1]; i++) expected[ranges[step][0] + i] = 0xabcd0000 + step;
    }
    OK(hsa_memory_copy(seen, device, sizeof seen));
    CHECK_EQ(memcmp(seen, expected, sizeof seen), 0);
}

// Host to device, within the device, and back, each waiting for the last and the first for the host.
static void relay(size_t size, size_t shift) {
    size_t room = size + 64;
    char *from = allocate_shared(room), *to = allocate_shared(room), *expected = calloc(1, room);
    char *near = allocate(machine.vram, room), *far = allocate(machine.vram, room);
    hsa_signal_t steps[4] = {new_signal(1), new_signal(1), new_signal(1), new_signal(1)};
    hsa_agent_t cpu = machine.cpu, gpu = machine.gpu;
    OK(hsa_amd_memory_async_copy(near + shift, gpu, from, cpu, size, 1, &steps[0], steps[1]));
    OK(hsa_amd_memory_async_copy(far + 3 * shift, gpu, near + shift, gpu, size, 1, &steps[1], steps[2]));
    OK(hsa_amd_memory_async_copy(to + shift, cpu, far + 3 * shift, gpu, size, 3, steps, steps[3]));
    scribble(from, room, size);
    hsa_signal_store_screlease(steps[0], 0);
    await(steps[3]);
    memcpy(expected + shift, from, size);
    CHECK_EQ(memcmp(to, expected, room), 0);
    void *allocations[] = {from, to, near, far};
    for (int i = 0; i < 4; i++) {
        OK(hsa_amd_memory_pool_free(allocations[i]));
        OK(hsa_signal_destroy(steps[i]));
    }
    free(expected);
}

static void relay_every_shape(void) {
    const size_t sizes[] = {1, 3, 16, 17, 255, 4097, 100003};
    for (int i = 0; i < 7; i++)
        for (size_t shift = 0; shift < 16; shift += 5) relay(sizes[i], shift);
    // More than one packet of an older copy engine holds.
    relay(5 << 20, 1);
}

CASE(copies_of_every_shape_wait_for_their_signals) { relay_every_shape(); }

ISOLATED_CASE(kernels_stand_in_for_the_copy_engines) {
    setenv("HSA_ENABLE_SDMA", "0", 1);
    start();
    relay_every_shape();
}

CASE(a_copy_engines_ring_wraps) {
    enum { COPIES = 12000 };
    uint32_t *from = allocate_shared(4 * COPIES), *device = allocate(machine.vram, 4 * COPIES);
    static uint32_t seen[COPIES];
    static hsa_signal_t done[COPIES];
    scribble(from, 4 * COPIES, 9);
    for (int i = 0; i < COPIES; i++) {
        done[i] = new_signal(1);
        OK(hsa_amd_memory_async_copy(device + i, machine.gpu, from + i, machine.cpu, 4, 0, NULL, done[i]));
    }
    for (int i = 0; i < COPIES; i++) await(done[i]);
    OK(hsa_memory_copy(seen, device, sizeof seen));
    CHECK_EQ(memcmp(seen, from, sizeof seen), 0);
    for (int i = 0; i < COPIES; i++) OK(hsa_signal_destroy(done[i]));
}

CASE(a_copy_of_nothing_leaves_its_signal_alone) {
    char *host = allocate_shared(8), *device = allocate(machine.vram, 8);
    hsa_signal_t untouched = new_signal(1);
    OK(hsa_amd_memory_async_copy(device, machine.gpu, host, machine.cpu, 0, 0, NULL, untouched));
    COMPLETE(hsa_amd_memory_async_copy(device, machine.gpu, host, machine.cpu, 8, 0, NULL, done));
    CHECK_EQ(hsa_signal_load_scacquire(untouched), 1);
}

CASE(the_hosts_pool_of_extended_scope_has_only_that_flag) {
    pool_of(machine.cpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED);
}

CASE(a_copy_between_host_buffers_waits_too) {
    char *from = allocate_shared(100), *to = allocate_shared(100);
    hsa_signal_t after[2] = {new_signal(1), new_signal(0)}, done = new_signal(1);
    OK(hsa_amd_memory_async_copy(to, machine.cpu, from, machine.cpu, 100, 2, after, done));
    usleep(5000);
    scribble(from, 100, 4);
    hsa_signal_store_screlease(after[0], 0);
    await(done);
    CHECK_EQ(memcmp(to, from, 100), 0);
}

CASE(boxes_are_copied_between_pitches) {
    enum { ROWS = 9, SLICES = 4, HOST_PITCH = 96, DEVICE_PITCH = 128, SIZE = DEVICE_PITCH * ROWS * SLICES };
    static char expected[SIZE], seen[SIZE];
    char *host = allocate_shared(SIZE), *device = allocate(machine.vram, SIZE);
    hsa_pitched_ptr_t from = {host, HOST_PITCH, HOST_PITCH * ROWS}, to = {device, DEVICE_PITCH, DEVICE_PITCH * ROWS};
    const hsa_dim3_t shapes[][3] = {{{16, 1, 0}, {32, 2, 1}, {48, 5, 3}}, {{3, 0, 1}, {6, 3, 0}, {41, 6, 2}},
                                    {{4, 2, 2}, {8, 0, 0}, {7, 7, 1}}};
    for (int i = 0; i < 3; i++) {
        hsa_dim3_t at = shapes[i][0], there = shapes[i][1], range = shapes[i][2];
        scribble(host, SIZE, i);
        OK(hsa_amd_memory_fill(device, 0, SIZE / 4));
        COMPLETE(hsa_amd_memory_async_copy_rect(&to, &there, &from, &at, &range, machine.gpu, hsaHostToDevice,
                                                0, NULL, done));
        memset(expected, 0, SIZE);
        for (unsigned z = 0; z < range.z; z++)
            for (unsigned y = 0; y < range.y; y++)
                memcpy(expected + (there.z + z) * to.slice + (there.y + y) * to.pitch + there.x,
                       host + (at.z + z) * from.slice + (at.y + y) * from.pitch + at.x, range.x);
        OK(hsa_memory_copy(seen, device, SIZE));
        CHECK_EQ(memcmp(seen, expected, SIZE), 0);
    }
}

ISOLATED_CASE(copies_are_timed) {
    start();
    enum { SIZE = 1 << 20 };
    char *host = allocate_shared(SIZE), *device = allocate(machine.vram, 2 * SIZE);
    OK(hsa_amd_profiling_async_copy_enable(true));
    for (int within = 0; within < 2; within++) {
        hsa_signal_t done = new_signal(1);
        uint64_t before = now(), slack = SECOND / 1000;
        OK(hsa_amd_memory_async_copy(device + within * SIZE, machine.gpu, within ? device : host,
                                     within ? machine.gpu : machine.cpu, SIZE, 0, NULL, done));
        await(done);
        hsa_amd_profiling_async_copy_time_t time;
        OK(hsa_amd_profiling_get_async_copy_time(done, &time));
        CHECK(before - slack <= time.start && time.start < time.end && time.end <= now() + slack);
    }
    OK(hsa_amd_profiling_async_copy_enable(false));
}

static hsa_ext_image_t new_image(const hsa_ext_image_descriptor_t *descriptor) {
    hsa_ext_image_data_info_t needs;
    OK(hsa_ext_image_data_get_info(machine.gpu, descriptor, HSA_ACCESS_PERMISSION_RW, &needs));
    uintptr_t data = (uintptr_t)allocate(machine.vram, needs.size + needs.alignment);
    data += -data % needs.alignment;
    hsa_ext_image_t image;
    OK(hsa_ext_image_create(machine.gpu, descriptor, (void *)data, HSA_ACCESS_PERMISSION_RW, &image));
    return image;
}

static bool has_images(void) { return AGENT_INFO(uint32_t, machine.gpu, HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES) > 0; }

CASE(a_cleared_image_has_the_colour_in_its_own_order) {
    if (!has_images()) SKIP("the GPU has no texture unit");
    hsa_ext_image_descriptor_t plane = {HSA_EXT_IMAGE_GEOMETRY_2D, 2, 2, 0, 0,
        {HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8, HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA}};
    hsa_ext_image_t image = new_image(&plane);
    hsa_ext_image_region_t whole = {{0, 0, 0}, {2, 2, 1}};
    const float color[] = {1, 0.2f, 0, 0.6f};
    uint32_t *seen = allocate_shared(4 * sizeof *seen);
    OK(hsa_ext_image_clear(machine.gpu, image, color, &whole));
    OK(hsa_ext_image_export(machine.gpu, image, seen, 0, 0, &whole));
    for (int i = 0; i < 4; i++) CHECK_EQ(seen[i], 0x99ff3300);
}

CASE(a_box_passes_through_two_images) {
    if (!has_images()) SKIP("the GPU has no texture unit");
    enum { WIDTH = 37, HEIGHT = 5, DEPTH = 4, PITCH = 40 };
    hsa_ext_image_descriptor_t volume = {HSA_EXT_IMAGE_GEOMETRY_3D, WIDTH, HEIGHT, DEPTH, 0,
        {HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16, HSA_EXT_IMAGE_CHANNEL_ORDER_RG}};
    hsa_ext_image_t first = new_image(&volume), second = new_image(&volume);
    uint32_t (*texels)[HEIGHT][PITCH] = allocate_shared(DEPTH * sizeof *texels), (*seen)[3][20] = allocate_shared(2 * sizeof *seen);
    scribble(texels, DEPTH * sizeof *texels, 3);
    hsa_ext_image_region_t whole = {{0, 0, 0}, {WIDTH, HEIGHT, DEPTH}}, box = {{1, 2, 0}, {20, 3, 2}};
    hsa_dim3_t corner = {9, 1, 2};
    OK(hsa_ext_image_import(machine.gpu, texels, sizeof **texels, sizeof *texels, first, &whole));
    OK(hsa_ext_image_copy(machine.gpu, first, &corner, second, &box.offset, &box.range));
    OK(hsa_ext_image_export(machine.gpu, second, seen, 0, 0, &box));
    for (int z = 0; z < 2; z++)
        for (int y = 0; y < 3; y++) CHECK_EQ(memcmp(seen[z][y], &texels[2 + z][1 + y][9], sizeof **seen), 0);
    OK(hsa_ext_image_destroy(machine.gpu, first));
    OK(hsa_ext_image_destroy(machine.gpu, second));

    hsa_ext_image_data_info_t needs;
    volume.width = 1 << 20;
    FAILS(hsa_ext_image_data_get_info(machine.gpu, &volume, HSA_ACCESS_PERMISSION_RW, &needs),
          HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED);
}
