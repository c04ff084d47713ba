// The kernels of textures.h. They take every texel as four words, whatever its format.

#include "kernels/references.hip"
#include "textures.h"

static __global__ void sample(hipTextureObject_t texture, unsigned shape, const float3 *points, float4 *out) {
    const float x = points[threadIdx.x].x, y = points[threadIdx.x].y, z = points[threadIdx.x].z;
    float4 &texel = out[threadIdx.x];
    if (shape == line) texel = tex1D<float4>(texture, x);
    else if (shape == plane) texel = tex2D<float4>(texture, x, y);
    else if (shape == volume) texel = tex3D<float4>(texture, x, y, z);
    else if (shape == lines) texel = tex1DLayered<float4>(texture, x, int(z));
    else if (shape == planes) texel = tex2DLayered<float4>(texture, x, y, int(z));
    else texel = tex1Dfetch<float4>(texture, int(x));
}

static __global__ void move_texel(hipSurfaceObject_t surface, unsigned shape, int x, int y, int z) {
    float4 texel;
    if (shape == line) surf1Dread(&texel, surface, 0), surf1Dwrite(texel, surface, x);
    if (shape == plane) surf2Dread(&texel, surface, 0, 0), surf2Dwrite(texel, surface, x, y);
    if (shape == volume) surf3Dread(&texel, surface, 0, 0, 0), surf3Dwrite(texel, surface, x, y, z);
}

extern const void *const sample_kernel = (const void *)sample;
extern const void *const move_texel_kernel = (const void *)move_texel;
extern const void *const sample_references_kernel = (const void *)sample_references;

textureReference *declared_reference(bool is_linear) {
    return is_linear ? static_cast<textureReference *>(&linear_reference) : &plane_reference;
}
