"""Triton's tutorials, unchanged. Only their benchmarks, which are sized for a real GPU, are not run."""

import os
import runpy
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pytest
import torch


def exact_layer_norm(x: Any, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    """On a CPU, PyTorch's gradients in halves miss the tutorial's tolerance eightfold."""
    wide = torch.layer_norm(x.double(), shape, weight.double(), bias.double(), eps)
    return wide.to(x.dtype)


@cache
def tutorial(name: str) -> dict[str, Any]:
    """Runs it, and so its own assertions, and gives its variables."""
    path = Path(os.environ["WAVEHOST_TRITON_TUTORIALS"], f"{name}.py")
    reference = patch("torch.nn.functional.layer_norm", exact_layer_norm)
    with patch("triton.testing.Mark.run"), reference:
        return runpy.run_path(str(path))


def test_addition() -> None:
    results = tutorial("01-vector-add")
    assert torch.equal(results["output_triton"], results["x"] + results["y"])


def test_softmax() -> None:
    results = tutorial("02-fused-softmax")
    assert torch.allclose(results["y_triton"], torch.softmax(results["x"], 1))


def test_product() -> None:
    results = tutorial("03-matrix-multiplication")
    expected = results["a"].float() @ results["b"].float()
    assert torch.allclose(results["triton_output"].float(), expected, atol=1e-2, rtol=0)


def test_layer_norm() -> None:
    tutorial("05-layer-norm")["test_layer_norm"](100, 777, torch.float32)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("head", [64, 128])
@pytest.mark.parametrize(
    "mode, provider", [("fwd", "triton-fp8"), ("bwd", "triton-fp16")]
)
def test_attention(causal: bool, head: int, mode: str, provider: str) -> None:
    """The backward test also checks the forward result, in halves."""
    tutorial("06-fused-attention")["test_op"](
        1, 2, 256, head, causal, False, mode, provider
    )
