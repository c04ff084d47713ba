"""compiled_model.py GPU: compiles model.mlir for that GPU, runs it through HIP, and compares with NumPy."""

import sys

import numpy as np
from iree import compiler, runtime

gpu = sys.argv[1]
binary = compiler.compile_file("model.mlir", extra_args=["--iree-hal-target-device=hip", f"--iree-rocm-target={gpu}"])
module = runtime.load_vm_flatbuffer(binary, driver="hip")

random = np.random.default_rng(0)
x = random.standard_normal((128, 256)).astype(np.float16)
w = (random.standard_normal((256, 64)) / 8).astype(np.float16)
powers = np.exp(x.astype(np.float64) @ w.astype(np.float64))
np.testing.assert_allclose(module.main(x, w).to_host(), powers / powers.sum(axis=1, keepdims=True), rtol=1e-4)
print(f"right on {gpu}")
