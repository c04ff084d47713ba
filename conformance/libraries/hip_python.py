"""hip_python.py CODE: checks that all of AMD's Python bindings resolve, and uses some of the newest.

Run it under `wavehost run`, with hip-python installed. CODE is `kernels/scale.hip`, compiled.
"""

import array
import ctypes
import re
import sys
from pathlib import Path
from typing import Any

from rocm.bindings import cyhip, hip


def ok(answer: tuple[Any, ...]) -> Any:
    """A call's result, if it has one."""
    status, *results = answer
    assert status == hip.hipError_t.hipSuccess, status
    return results[0] if results else None


def every_function_resolves() -> None:
    source = Path(cyhip.__file__).with_name("cyhip.pyx").read_text()
    names = set(re.findall(r'__init_symbol\(&\w+, ?"(\w+)"', source))
    missing = sorted(name for name in names if not hip.has_symbol(name))
    assert "hipMalloc" in names and not missing, missing
    print(f"all {len(names)} functions resolve")


def a_pool_is_found_by_its_place() -> None:
    place = hip.hipMemLocation(type=hip.hipMemLocationType.hipMemLocationTypeDevice, id=0)
    pinned = hip.hipMemAllocationType.hipMemAllocationTypePinned
    usual = int(ok(hip.hipDeviceGetDefaultMemPool(0)))
    assert int(ok(hip.hipMemGetDefaultMemPool(place, pinned))) == usual
    assert int(ok(hip.hipMemGetMemPool(place, pinned))) == usual


def a_librarys_kernel_sees_its_variable(path: str) -> None:
    # The binding of this call takes its options for results, and fails on what it never set.
    load, library = ctypes.CDLL("libamdhip64.so").hipLibraryLoadFromFile, ctypes.c_void_p()
    assert load(ctypes.byref(library), path.encode(), None, None, 0, None, None, 0) == 0
    kernel = ok(hip.hipLibraryGetKernel(library, b"scale"))
    _, offset, size = hip.hipKernelGetParamInfo(kernel, 2)
    assert (offset, size) == (16, 8)
    bias, value = ok(hip.hipLibraryGetGlobal(library, b"bias")), ok(hip.hipMalloc(4))
    anywhere, seen = hip.hipMemcpyKind.hipMemcpyDefault, array.array("i", [0])
    ok(hip.hipMemcpy(bias, array.array("i", [1000]), 4, anywhere))
    ok(hip.hipMemcpy(value, array.array("i", [7]), 4, anywhere))
    function = ok(hip.hipKernelGetFunction(kernel))
    arguments = (value, ctypes.c_int8(3), ctypes.c_int64(1))
    ok(hip.hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, None, arguments))
    ok(hip.hipMemcpy(seen, value, 4, anywhere))
    assert seen[0] == 7 * 3 + 1000


def what_is_not_built_says_so() -> None:
    assert hip.hipDeviceGetExecutionCtx(0)[0] == hip.hipError_t.hipErrorNotSupported


every_function_resolves()
assert ok(hip.hipRuntimeGetVersion()) >= 71_500_000
a_pool_is_found_by_its_place()
a_librarys_kernel_sees_its_variable(sys.argv[1])
what_is_not_built_says_so()
