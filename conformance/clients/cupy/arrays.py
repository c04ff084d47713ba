"""CuPy's elementwise, reduction and raw kernels, against NumPy."""

import cupy
import numpy as np

SOURCE = """extern "C" __global__ void reverse(const float *from, float *to, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) to[count - 1 - i] = from[i];
}"""

host = np.random.default_rng(0).standard_normal((300, 500), np.float32)
device = cupy.asarray(host)
np.testing.assert_allclose((cupy.tanh(device) * 2).get(), np.tanh(host) * 2, atol=1e-5)
np.testing.assert_allclose(device.sum(axis=0).get(), host.sum(axis=0), atol=1e-3)
np.testing.assert_array_equal(device.argmax(axis=1).get(), host.argmax(axis=1))

backwards = cupy.empty_like(device)
cupy.RawKernel(SOURCE, "reverse")((host.size // 256 + 1,), (256,), (device, backwards, host.size))
np.testing.assert_array_equal(backwards.get(), host[::-1, ::-1])
print(f"CuPy {cupy.__version__} is right")
