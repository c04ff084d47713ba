// A module with texture references, for the driver-style calls.

#include <hip/hip_runtime.h>

texture<float4, hipTextureType1D> linear_reference;
texture<float4, hipTextureType2D> plane_reference;

extern "C" __global__ void sample_references(bool is_linear, const float3 *points, float4 *out) {
    float3 point = points[threadIdx.x];
    out[threadIdx.x] = is_linear ? tex1Dfetch(linear_reference, int(point.x)) : tex2D(plane_reference, point.x, point.y);
}
