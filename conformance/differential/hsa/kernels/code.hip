// The device code that the operations load. It needs no hidden arguments.

#define KERNEL extern "C" __attribute__((global))

__attribute__((device)) unsigned total = 40;
__attribute__((device)) __attribute__((used)) unsigned long table[5] = {1, 2, 3, 4, 5};

static __attribute__((device)) unsigned item() {
    return __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
}

KERNEL void store(unsigned *words, unsigned long value) { words[item()] = value; }

KERNEL void mix(unsigned *words, unsigned long addend) { words[item()] = words[item()] * 3 + addend; }

KERNEL void mix_privately(unsigned *words, unsigned long addend) {
    volatile unsigned spilled[16];
    for (unsigned i = 0; i < 16; i++) spilled[i] = words[item()] + i;
    words[item()] = spilled[addend % 16];
}

KERNEL void add_to_total(unsigned *sum, unsigned long addend) { *sum = total += addend; }

using Descriptor = __attribute__((address_space(4))) unsigned *;
using Texel = __attribute__((ext_vector_type(4))) float;
using Point = __attribute__((ext_vector_type(2))) float;

extern "C" __attribute__((device)) Texel __ockl_image_sample_2D(Descriptor image, Descriptor sampler, Point at);

// Samples points in and around an image. The first of `texels` brings the two descriptors' addresses.
KERNEL void sample(Texel *texels) {
#ifndef __HIP_NO_IMAGE_SUPPORT
    auto descriptors = reinterpret_cast<unsigned long *>(texels);
    Point at = {item() % 8 * 0.375f - 0.75f, item() / 8 * 0.375f - 0.75f};
    texels[1 + item()] = __ockl_image_sample_2D(Descriptor(descriptors[0]), Descriptor(descriptors[1]), at);
#endif
}

KERNEL void wait_for_gate(int *gate) {
    while (!__atomic_load_n(gate, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(64);
}
