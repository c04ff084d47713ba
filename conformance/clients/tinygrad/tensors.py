"""Sums, products, a softmax and a gradient, eagerly and replayed by the JIT, against NumPy."""

import numpy as np
from tinygrad import Device, Tensor, TinyJit

random = np.random.default_rng(0)
vector = random.standard_normal(1 << 20, np.float32)
matrix = random.standard_normal((128, 128), np.float32)
halves = matrix.astype(np.float16)


def compare(result: Tensor, expected: np.ndarray, tolerance: float = 1e-4) -> None:
    np.testing.assert_allclose(result.numpy(), expected, rtol=0, atol=tolerance * np.abs(expected).max())


def step(state: Tensor) -> Tensor:
    return (state @ state).tanh().contiguous().sum(axis=0).realize()


compare(Tensor(vector) + 1, vector + 1)
compare(Tensor(matrix) @ Tensor(matrix), matrix @ matrix)
compare(Tensor(halves) @ Tensor(halves), halves.astype(np.float32) @ halves.astype(np.float32), 2e-3)
compare(Tensor(matrix).softmax(), np.exp(matrix) / np.exp(matrix).sum(axis=1, keepdims=True))

weights, active = Tensor(matrix), matrix @ matrix > 0
compare((weights @ weights).relu().sum().gradient(weights)[0], active @ matrix.T + matrix.T @ active, 1e-3)

replayed = TinyJit(step)
for scale in (0.1, 0.2, 0.3, 0.4):
    scaled = matrix * scale
    compare(replayed(Tensor(scaled).realize()), np.tanh(scaled @ scaled).sum(axis=0))

print(f"right on {Device.DEFAULT}, a {Device[Device.DEFAULT].arch}")
