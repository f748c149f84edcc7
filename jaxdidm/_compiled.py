"""How the numba kernels are compiled. Import this lazily: it loads numba."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile without the GIL, and keep the machine code on disk where a folder is writable.

    numba's cache misses edits to a callee in another file, so a kernel calls only its own file's.
    """
    options.update(nogil=True, error_model="numpy")
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no writable cache folder
        return numba.njit(function, **options)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing and is called only by other kernels.

    Without numba's runtime it skips the atomic reference counts on its array arguments, which
    would cost more than a small transport problem does.
    """
    return numba.njit(
        function, nogil=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True
    )
