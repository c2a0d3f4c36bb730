"""How kernels are compiled: on first use, announced, and cached on disk."""

import logging
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic, register_jitable

# Kernels allocate nothing, so they need no reference counts, which would make every array view cost an atomic write.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}

# Numba notices a change only in a kernel's own file, and before it does, it unpickles an index that may name classes
# which have since moved. It names its files after the function, so with this in the name it never opens an old one.
_SOURCES_DIGEST = sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:8]

# An index of this type spares the test for a negative one. With a signed number its sum would be a float.
unsigned: Any = np.uint64
signed: Any = np.int64


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. The cache lies beside the package, or else in the user's cache folder."""
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither can be written
        _Announcer.outlook = "No cache folder can be written, so every process repeats this: set NUMBA_CACHE_DIR."
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. `njit` would compile it anew for each constant that it is called with."""
    return register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper so small, and called so often, that handing over its arguments would cost more than its work."""
    return register_jitable(no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


@intrinsic
def lowest_bit(context: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""
    return bits(bits), lambda context, builder, _, args: builder.cttz(args[0], context.get_constant(numba.boolean, 1))


@intrinsic
def count_bits(context: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, _, args: builder.ctpop(args[0])


class _Announcer(event.Listener):
    """Numba reports only real compilations, not loads from its cache."""

    outlook = "This takes some seconds, and later runs reuse the result."
    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.announced = True
            logging.getLogger("whybox").warning("Compiling the tree engine for this machine. %s", self.outlook)

    def on_end(self, compilation: Any) -> None:
        """There is nothing to add."""


event.register("numba:compile", _Announcer())
