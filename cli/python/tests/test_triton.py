"""Triton on arrays and tensors. Run this with --wavehost-gpu."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import triton
from kernels import accumulate, copy, copy_through_table, square

import wavehost


def counting(length: int = 64) -> np.ndarray:
    return np.arange(length, dtype=np.float32)


def test_the_target_is_the_gpu_that_was_asked_for() -> None:
    target = triton.runtime.driver.active.get_current_target()
    assert (target.backend, target.arch) == ("hip", os.environ["WAVEHOST_GPUS"])


def test_a_product_of_arrays() -> None:
    a = np.random.default_rng(0).integers(-4, 5, (32, 32)).astype(np.float16)
    c = np.zeros((32, 32), np.float32)
    square[(1,)](a, c=c, N=32)
    np.testing.assert_array_equal(c, a @ a)


def test_a_product_of_tensors() -> None:
    torch = pytest.importorskip("torch")
    a, c = torch.randint(-4, 5, (32, 32)).bfloat16(), torch.zeros(32, 32)
    square[(1,)](a, c, 32)
    assert torch.equal(c, a.float() @ a.float())


@pytest.mark.parametrize(
    "view", [np.s_[3:67], np.s_[::3], np.s_[::-1], np.s_[150:22:-2]]
)
def test_a_view_is_read_where_it_lies(view: slice) -> None:
    x, sums = counting(192)[view], np.ones(64, np.float32)
    accumulate[(2,)](x, x.strides[0] // x.itemsize, sums)
    np.testing.assert_array_equal(sums, 2 * x[:64] + 1)


def test_arguments_may_share_a_buffer() -> None:
    buffer = bytearray(counting(192).tobytes())
    first, last = (np.frombuffer(buffer, np.float32, 128, at) for at in (0, 256))
    copy[(1,)]((first, last[64:]))
    np.testing.assert_array_equal(last[64:], counting())


def test_a_read_only_mapping_can_be_read(tmp_path: os.PathLike[str]) -> None:
    np.save(file := os.path.join(tmp_path, "x.npy"), counting())
    out = np.zeros(64, np.float32)
    copy[(1,)]((np.load(file, mmap_mode="r"), out))
    np.testing.assert_array_equal(out, counting())


def test_swapped_bytes_are_refused() -> None:
    with pytest.raises(TypeError, match="bytes are swapped"):
        copy[(1,)]((counting().astype(">f4"), counting()))


def test_a_table_reaches_what_is_shared() -> None:
    x, out = counting(), np.zeros(64, np.float32)
    with wavehost.sharing(x):
        copy_through_table[(1,)](np.array([x.ctypes.data]), out)
    np.testing.assert_array_equal(out, x)


def test_threads_may_launch_on_one_array() -> None:
    x, sums = counting(), np.zeros(64, np.float32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: accumulate[(1,)](x, 1, sums), range(100)))
    np.testing.assert_array_equal(sums, 100 * x)


@pytest.mark.parametrize("undo, kept", [("reset_to_zero", 0), ("restore_value", 5)])
def test_autotuning_undoes_its_trials(undo: str, kept: int) -> None:
    configs = [triton.Config({}, num_warps=count) for count in (1, 2)]
    tuned = triton.autotune(configs, key=[], **{undo: ["sums"]})(accumulate)
    sums = np.full(64, 5, np.float32)
    tuned[(1,)](counting(), 1, sums)
    np.testing.assert_array_equal(sums, counting() + kept)
    assert all(0 < times[0] < float("inf") for times in tuned.configs_timings.values())


def test_do_bench_counts_the_kernels_time() -> None:
    x, sums = counting(), counting()

    def milliseconds(programs: int) -> float:
        launch = accumulate[(programs,)]
        return float(
            triton.testing.do_bench(lambda: launch(x, 1, sums), 1, 5, return_mode="min")
        )

    assert milliseconds(20000) > 3 * milliseconds(1) > 0
