"""How kernels are compiled: on first use, announced, and cached on disk."""

import logging
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba.core import event
from numba.extending import intrinsic, register_jitable

# Kernels allocate nothing, so they need no reference counts, which would make every array view cost an atomic write.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
# Nor do they have array expressions to rewrite, or callers in C. Providing for either costs compilation time.
_OPTIONS |= {"no_rewrites": True, "no_cfunc_wrapper": True}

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
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither can be written
        _Announcer.outlook = "No cache folder can be written, so every process repeats this: set NUMBA_CACHE_DIR."
        return numba.njit(**_OPTIONS)(function)
    compiled.compile = partial(_in_turn, compiled.compile, cache_file(compiled, "lock"))
    return compiled


def cache_file(compiled: Any, ending: str) -> Path:
    """A file of our own, beside the kernel's compiled code."""
    return Path(compiled.stats.cache_path, f"{compiled.py_func.__module__}.{compiled.py_func.__qualname__}.{ending}")


def _in_turn(load_or_compile: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Wait for another process that is compiling this kernel, and then load its work from the cache."""
    with FileLock(lock, mode=0o666):  # several users may share the cache
        return load_or_compile(signature)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. `njit` would compile it anew for each constant that it is called with."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper so small, and called so often, that handing over its arguments would cost more than its work."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def pasted(function: Callable[..., Any]) -> Any:
    """As `inlined`, but never compiled by itself. That is quicker to compile if only one place calls it."""
    return numba.njit(inline="always", **_OPTIONS)(function)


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

    def announce(self) -> None:
        if not self.announced:
            self.announced = True
            logging.getLogger("whybox").warning("Compiling the tree engine for this machine. %s", self.outlook)

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.announce()

    def on_end(self, compilation: Any) -> None:
        """There is nothing to add."""


announcer = _Announcer()
event.register("numba:compile", announcer)
