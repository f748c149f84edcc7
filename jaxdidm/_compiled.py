"""How the numba kernels are compiled. Import this lazily: it loads numba."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _Cache(FunctionCache):
    """A damaged file or a full disk costs a compilation, where numba would raise."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile without the GIL, and keep the machine code on disk where a folder is writable.

    numba's cache misses edits to a callee in another file, so a kernel calls only its own file's.
    """
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with contextlib.suppress(RuntimeError):  # no writable cache folder
        compiled._cache = _Cache(function)  # what `cache=True` does, with our class
    return compiled


def inner_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """A kernel that allocates nothing and is called only by other kernels.

    Without numba's runtime it skips the atomic reference counts on its array arguments, which
    would cost more than a small transport problem does.
    """
    return numba.njit(
        function, nogil=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True, **options
    )


def inlined_kernel(function: Callable[..., Any]) -> Any:
    """An inner kernel whose arguments would take longer to pass than it takes to run."""
    return inner_kernel(function, forceinline=True)
