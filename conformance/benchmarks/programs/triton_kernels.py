"""triton_kernels.py TRIES SCALE NAME...: times Triton's kernels, and NumPy on the same values.

SCALE multiplies the work. NumPy computes in single precision, but for the product of doubles.
Figures are printed as `trial.h` prints them. With TRITON_INTERPRET=1, Triton's interpreter is timed.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial

import ml_dtypes
import numpy as np
import triton
import triton.language as tl

import wavehost

generator = np.random.default_rng(0)


def argument(array: np.ndarray) -> object:
    """The interpreter takes only PyTorch's tensors."""
    if not triton.knobs.runtime.interpret:
        return array
    import torch

    return torch.from_numpy(array)


class Trial:
    def __init__(self, name: str, tries: int, scale: int) -> None:
        self.name, self.tries, self.scale = name, tries, scale

    def measure(self, figure: str, action: Callable[[], object]) -> None:
        """The first call, which may compile, is a figure of its own."""
        for name, tries in ((f"{figure}-first", 1), (figure, self.tries)):
            least = min(timeit.repeat(action, repeat=tries, number=1))
            print(f"= {name} {least:.9g}", file=sys.stderr)

    def compare(
        self,
        launch: Callable[[], object],
        result: np.ndarray,
        natively: Callable[[], np.ndarray],
        tolerance: float,
    ) -> None:
        """`tolerance` is a fraction of the largest expected value."""
        self.measure(self.name, launch)
        self.measure(f"{self.name}-native", natively)
        expected = natively()
        error = np.abs(result - expected).max() / np.abs(expected).max()
        if not error <= tolerance:
            sys.exit(f"{self.name} differs from NumPy by {error}")


@triton.jit  # type: ignore[misc]
def product(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE: tl.constexpr,
    SLAB: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    a += rows * k + tl.arange(0, SLAB)[None, :]
    b += tl.arange(0, SLAB)[:, None] * n + columns
    sums = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for _ in range(0, k, SLAB):
        sums = tl.dot(
            tl.load(a),
            tl.load(b),
            sums,
            input_precision="ieee",
            out_dtype=c.dtype.element_ty,
        )
        a += SLAB
        b += SLAB * n
    tl.store(c + rows * n + columns, sums)


@triton.jit  # type: ignore[misc]
def scaled_product(
    a: tl.tensor,
    a_scales: tl.tensor,
    b: tl.tensor,
    b_scales: tl.tensor,
    c: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    FORMAT: tl.constexpr,
    IN_BYTE: tl.constexpr,
    TILE: tl.constexpr,
    SLAB: tl.constexpr,
) -> None:
    """Both factors have k along their rows, and a scale for every 32 values of it."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    along, blocks = tl.arange(0, SLAB // IN_BYTE), tl.arange(0, SLAB // 32)[None, :]
    a += rows * (k // IN_BYTE) + along[None, :]
    b += columns[None, :] * (k // IN_BYTE) + along[:, None]
    a_scales += rows * (k // 32) + blocks
    b_scales += columns[:, None] * (k // 32) + blocks
    sums = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, k, SLAB):
        x, x_scales, y, y_scales = (
            tl.load(a),
            tl.load(a_scales),
            tl.load(b),
            tl.load(b_scales),
        )
        sums = tl.dot_scaled(x, x_scales, FORMAT, y, y_scales, FORMAT, sums)
        a += SLAB // IN_BYTE
        b += SLAB // IN_BYTE
        a_scales += SLAB // 32
        b_scales += SLAB // 32
    tl.store(c + rows * n + columns[None, :], sums)


@triton.jit  # type: ignore[misc]
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    keys: tl.tensor,
    scale: tl.tensor,
    HEAD: tl.constexpr,
    TILE: tl.constexpr,
    SLAB: tl.constexpr,
) -> None:
    across = tl.arange(0, HEAD)[None, :]
    own = (tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]) * HEAD + across
    queries = tl.load(q + own)
    largest = tl.full((TILE,), float("-inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    result = tl.zeros((TILE, HEAD), tl.float32)
    for start in range(0, keys, SLAB):
        slab = (start + tl.arange(0, SLAB)[:, None]) * HEAD + across
        scores = tl.dot(queries, tl.trans(tl.load(k + slab))) * scale
        next_largest = tl.maximum(largest, tl.max(scores, 1))
        weights = tl.exp(scores - next_largest[:, None])
        correction = tl.exp(largest - next_largest)
        largest = next_largest
        total = total * correction + tl.sum(weights, 1)
        result = tl.dot(
            weights.to(tl.float16), tl.load(v + slab), result * correction[:, None]
        )
    tl.store(out + own, result / total[:, None])


@triton.jit  # type: ignore[misc]
def add(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, TILE: tl.constexpr
) -> None:
    index = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = index < n
    tl.store(c + index, tl.load(a + index, inside) + tl.load(b + index, inside), inside)


@triton.jit  # type: ignore[misc]
def softmax(a: tl.tensor, c: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> None:
    index, inside = tl.program_id(0) * n + tl.arange(0, TILE), tl.arange(0, TILE) < n
    row = tl.load(a + index, inside, float("-inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(c + index, weights / tl.sum(weights, 0), inside)


def time_add(trial: Trial) -> None:
    n, tile = 1_000_000 * trial.scale, 1024
    a, b, c, expected = generator.standard_normal((4, n), np.float32)
    launch = partial(add[(triton.cdiv(n, tile),)], *map(argument, (a, b, c)), n, tile)
    trial.compare(launch, c, lambda: np.add(a, b, expected), 0)


def time_softmax(trial: Trial) -> None:
    rows, n = 1000 * trial.scale, 1000
    a, c = generator.standard_normal((2, rows, n), np.float32)

    def natively() -> np.ndarray:
        weights = np.exp(a - a.max(1, keepdims=True))
        return np.asarray(weights / weights.sum(1, keepdims=True))

    launch = partial(softmax[(rows,)], argument(a), argument(c), n, 1024)
    trial.compare(launch, c, natively, 1e-5)


def time_product(element: type, sums: type, trial: Trial) -> None:
    m, n, k, tile = 512 * trial.scale, 512, 512, 64
    a, b = (generator.normal(0, 4, shape).astype(element) for shape in ((m, k), (k, n)))
    wide_a, wide_b = (
        it.astype(np.float64 if sums == np.float64 else np.float32) for it in (a, b)
    )
    expected = wide_a @ wide_b
    c: np.ndarray = np.zeros((m, n), sums)
    kernel = product[m // tile, n // tile]
    launch = partial(kernel, *map(argument, (a, b, c)), n, k, tile, 32)
    tolerance = 0 if sums == np.int32 else 100 * np.finfo(expected.dtype).eps
    trial.compare(launch, c, lambda: np.matmul(wide_a, wide_b, out=expected), tolerance)


def time_fp8_product(trial: Trial) -> None:
    """gfx942 has a format of its own."""
    if triton.runtime.driver.active.get_current_target().arch == "gfx942":
        time_product(ml_dtypes.float8_e4m3fnuz, np.float32, trial)
    else:
        time_product(ml_dtypes.float8_e4m3fn, np.float32, trial)


def time_scaled_product(element: type, name: str, trial: Trial) -> None:
    m, n, k, tile = 512 * trial.scale, 512, 512, 64
    in_byte = 8 // ml_dtypes.finfo(element).bits

    def factor(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = generator.normal(0, 2, (rows, k)).astype(element)
        scales = generator.integers(124, 131, (rows, k // 32), np.uint8)
        bits = values.view(np.uint8)
        packed = bits if in_byte == 1 else bits[:, ::2] | bits[:, 1::2] << 4
        powers = np.exp2(scales.astype(np.float32) - 127).repeat(32, 1)
        wide = values.astype(np.float32) * powers
        return wide, packed, scales

    (wide_a, *a), (wide_b, *b) = factor(m), factor(n)
    expected = wide_a @ wide_b.T
    c = np.zeros_like(expected)
    kernel = scaled_product[m // tile, n // tile]
    launch = partial(kernel, *a, *b, c, n, k, name, in_byte, tile, 128)
    tolerance = 100 * np.finfo(np.float32).eps
    trial.compare(launch, c, lambda: np.matmul(wide_a, wide_b.T, expected), tolerance)


def time_attention(trial: Trial) -> None:
    queries, keys, head, tile, scale = 1024 * trial.scale, 1024, 64, 64, 0.125
    halves = [
        generator.normal(size=(rows, head)).astype(np.float16)
        for rows in (queries, keys, keys)
    ]
    q, k, v = (it.astype(np.float32) for it in halves)

    def natively() -> np.ndarray:
        scores = (q * scale) @ k.T
        scores -= scores.max(1, keepdims=True)
        np.exp(scores, out=scores)
        return np.asarray(scores @ v / scores.sum(1, keepdims=True))

    out = np.zeros_like(q)
    kernel = attention[(queries // tile,)]
    launch = partial(
        kernel, *map(argument, (*halves, out)), keys, scale, head, tile, 32
    )
    trial.compare(launch, out, natively, 2e-3)


WORKLOADS: dict[str, Callable[[Trial], None]] = {
    "add": time_add,
    "softmax": time_softmax,
    "f16": partial(time_product, np.float16, np.float32),
    "bf16": partial(time_product, ml_dtypes.bfloat16, np.float32),
    "int8": partial(time_product, np.int8, np.int32),
    "fp8": time_fp8_product,
    "attention": time_attention,
    "mxfp8": partial(time_scaled_product, ml_dtypes.float8_e4m3fn, "e4m3"),
    "mxfp4": partial(time_scaled_product, ml_dtypes.float4_e2m1fn, "e2m1"),
    "f32": partial(time_product, np.float32, np.float32),
    "f64": partial(time_product, np.float64, np.float64),
}

if __name__ == "__main__":
    wavehost.activate()
    triton.knobs.language.default_fp_fusion = True
    tries, scale, *names = sys.argv[1:]
    for name in names:
        WORKLOADS[name](Trial(name, int(tries), int(scale)))
