// Device and pinned memory, copies, memsets and symbols.

#include "ordering.h"

using Bytes = std::vector<uint8_t>;

static Bytes pattern(size_t size) {
    Bytes bytes(size);
    for (size_t i = 0; i < size; i++) bytes[i] = i * 131 + (i >> 8) * 7 + (i >> 16) + 1;
    return bytes;
}

__global__ void increment(uint8_t *bytes) { bytes[blockIdx.x * blockDim.x + threadIdx.x]++; }

CASE(allocations_are_aligned_and_apart) {
    std::vector<std::pair<uint8_t *, size_t>> all;
    for (size_t size : {1, 3, 256, 257, 4096, 70000, 3 << 20, 1, 1}) {
        auto pointer = HIP_GET(uint8_t *, hipMalloc(&out, size));
        CHECK_EQ(uintptr_t(pointer) % 256, 0);
        for (auto [other, other_size] : all) CHECK(pointer + size <= other || other + other_size <= pointer);
        all.push_back({pointer, size});
    }
    for (auto [pointer, size] : all) HIP_OK(hipFree(pointer));
}

CASE(nothing_is_allowed) {
    CHECK(HIP_GET(void *, hipMalloc(&out, 0)) == nullptr);
    HIP_OK(hipFree(nullptr));
    HIP_OK(hipHostFree(nullptr));
    HIP_OK(hipMemcpy(nullptr, nullptr, 0, hipMemcpyDeviceToHost));
}

CASE(free_memory_follows_allocation) {
    constexpr size_t size = 128 << 20;
    size_t total, before = HIP_GET(size_t, hipMemGetInfo(&out, &total));
    void *pointer = HIP_GET(void *, hipMalloc(&out, size));
    const size_t during = free_memory();
    HIP_OK(hipFree(pointer));
    const size_t after = free_memory();
    CHECK(before <= total && during + size <= before && during + size <= after);
}

// Sizes on both sides of where runtimes change from one way of copying to another.
CASE(round_trips_touch_only_their_bytes) {
    constexpr size_t margin = 16;
    for (size_t size : {1, 3, 4, 63, 4097, 65536, (1 << 20) + 5, (9 << 20) + 1}) {
        for (size_t offset : {0, 1, 6}) {
            Bytes source = pattern(size + margin), back(size + margin), expected(size + margin);
            DeviceArray<uint8_t> first(size + margin), second(size + margin);
            HIP_OK(hipMemcpy(first + offset, &source[1], size, hipMemcpyHostToDevice));
            HIP_OK(hipMemcpy(second + 2 * offset, first + offset, size, hipMemcpyDeviceToDevice));
            HIP_OK(hipMemcpy(&back[2 * offset], second + 2 * offset, size, hipMemcpyDeviceToHost));
            memcpy(&expected[2 * offset], &source[1], size);
            CHECK(back == expected && second.read() == expected);
        }
    }
}

CASE(direction_can_be_inferred) {
    Bytes source = pattern(5000), middle(5000), back(5000);
    DeviceArray<uint8_t> first(5000), second(5000);
    HIP_OK(hipMemcpy(middle.data(), source.data(), 5000, hipMemcpyDefault));
    HIP_OK(hipMemcpy(first, middle.data(), 5000, hipMemcpyDefault));
    HIP_OK(hipMemcpyDtoD(second, first, 5000));
    HIP_OK(hipMemcpy(back.data(), second, 5000, hipMemcpyDefault));
    CHECK(back == source);
}

CASE(copies_and_kernels_keep_stream_order) {
    constexpr size_t size = 1 << 16;
    DeviceArray<uint8_t> device(size);
    Pinned<uint8_t> pinned(size);
    Stream stream = HIP_GET(hipStream_t, hipStreamCreate(&out));
    for (int round = 0; round < 20; round++) {
        HIP_OK(hipMemcpyAsync(device, pinned, size, hipMemcpyHostToDevice, stream));
        increment<<<size / 256, 256, 0, stream>>>(device);
        HIP_OK(hipMemcpyAsync(pinned, device, size, hipMemcpyDeviceToHost, stream));
    }
    HIP_OK(hipStreamSynchronize(stream));
    CHECK(Bytes(&pinned[0], pinned + size) == Bytes(size, 20));
}

CASE(an_asynchronous_copy_has_consumed_pageable_memory) {
    Bytes source = pattern(3000);
    DeviceArray<uint8_t> device(source.size());
    HIP_OK(hipMemcpyAsync(device, source.data(), source.size(), hipMemcpyHostToDevice, nullptr));
    source.assign(source.size(), 0);
    CHECK(device.read() == pattern(3000));
}

CASE(memsets_touch_only_their_bytes) {
    for (size_t size : {1, 2, 5, 64, 1001, (1 << 20) + 3}) {
        for (size_t offset : {0, 1, 4}) {
            Bytes expected = pattern(size + 8);
            DeviceArray<uint8_t> device(expected);
            HIP_OK(hipMemset(device + offset, 0x1ab, size));
            memset(&expected[offset], 0xab, size);
            CHECK(device.read() == expected);
        }
    }
}

CASE(wide_memsets) {
    DeviceArray<uint16_t> device(8);
    HIP_OK(hipMemsetD16(device + 1, 0x1234, 2));
    HIP_OK(hipMemsetD32Async(device + 4, 0x56789abc, 1, nullptr));
    CHECK(device.read() == std::vector<uint16_t>({0, 0x1234, 0x1234, 0, 0x9abc, 0x5678, 0, 0}));
}

CASE(kernels_use_pinned_memory) {
    for (unsigned flags : {hipHostMallocDefault, hipHostMallocMapped, hipHostMallocCoherent}) {
        Pinned<uint8_t> host(512, flags);
        memset(host, 4, 512);
        RUN_KERNEL(increment<<<1, 256>>>(ON_DEVICE(uint8_t, host)));
        CHECK(host[0] == 5 && host[255] == 5 && host[256] == 4);
    }
}

CASE(kernels_use_registered_memory) {
    Bytes host(10000, 4);
    HIP_OK(hipHostRegister(&host[3], 9000, hipHostRegisterMapped));
    RUN_KERNEL(increment<<<9, 1000>>>(ON_DEVICE(uint8_t, &host[3])));
    HIP_OK(hipHostUnregister(&host[3]));
    CHECK(host[2] == 4 && host[3] == 5 && host[9002] == 5 && host[9003] == 4);
}

static hipMemoryType type_of(const void *pointer) {
    auto attributes = HIP_GET(hipPointerAttribute_t, hipPointerGetAttributes(&out, pointer));
#if HIP_VERSION_MAJOR >= 6
    return attributes.type;
#else
    return attributes.memoryType;
#endif
}

CASE(pointers_are_known_from_within) {
    DeviceArray<uint8_t> device(1000);
    Pinned<uint8_t> pinned(1000);
    CHECK_EQ(type_of(device + 999), hipMemoryTypeDevice);
    CHECK_EQ(type_of(pinned + 1), hipMemoryTypeHost);
    size_t size;
    auto base = HIP_GET(hipDeviceptr_t, hipMemGetAddressRange(&out, &size, device + 500));
    CHECK(base == device && size == 1000);
}

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int factor;

__global__ void scale_table() { table[threadIdx.x] *= factor; }

CASE(symbols) {
    int ten = 10, seven = 7, values[4];
    HIP_OK(hipMemcpyToSymbol(HIP_SYMBOL(factor), &ten, sizeof ten));
    HIP_OK(hipMemcpyToSymbolAsync(HIP_SYMBOL(table), &seven, sizeof seven, 2 * sizeof(int), hipMemcpyHostToDevice, nullptr));
    scale_table<<<1, 4>>>();
    HIP_OK(hipMemcpyFromSymbol(values, HIP_SYMBOL(table), sizeof values));
    CHECK(values[0] == 10 && values[1] == 20 && values[2] == 70 && values[3] == 40);

    CHECK_EQ(HIP_GET(size_t, hipGetSymbolSize(&out, HIP_SYMBOL(table))), sizeof values);
    int *address = HIP_GET(int *, hipGetSymbolAddress((void **)&out, HIP_SYMBOL(table)));
    CHECK_EQ(READ_INT(address + 3), 40);

    HIP_FAILS(hipMemcpyToSymbol(HIP_SYMBOL(table), values, sizeof values, 4), hipErrorInvalidValue);
    HIP_FAILS(hipGetSymbolAddress((void **)&address, (const void *)&ten), hipErrorInvalidSymbol);
}
