"""A JAX all-reduce on two GPUs, against NumPy."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

gpus = jax.devices("rocm")
assert len(gpus) == 2, gpus
mesh, rows = Mesh(gpus, "gpu"), PartitionSpec("gpu")


def sum_of_squares(row: jax.Array) -> jax.Array:
    return jax.lax.psum(row * row, "gpu")


# Small whole numbers add up exactly, in any order.
host = np.random.default_rng(0).integers(-99, 100, (2, 100_000)).astype(np.float32)
on_both = jax.jit(jax.shard_map(sum_of_squares, mesh=mesh, in_specs=rows, out_specs=rows))
result = on_both(jax.device_put(host, NamedSharding(mesh, rows)))
assert result.devices() == set(gpus)
for row in np.asarray(result):
    np.testing.assert_array_equal(row, (host * host).sum(axis=0))
print(f"JAX {jax.__version__} is right on two of {gpus[0].device_kind}")
