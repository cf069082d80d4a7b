"""How this package compiles a function, and keeps the machine code for the next process."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # for what Python never calls


def compiled(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk if any folder can take it."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    # The cache is optional: there may be no writable folder, or Numba may have renamed the private names that it uses.
    with suppress(RuntimeError, ImportError, AttributeError, TypeError):
        from osls_dask.backends.code_cache import SharedCache

        dispatcher._cache = SharedCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """A helper that LLVM merges into its compiled callers, so that its vectors stay in registers."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **NO_WRAPPERS)(function))


def reordered(function: Function) -> Function:
    """A helper whose sums may be added in any order, so that LLVM can vectorise them."""
    return cast(Function, numba.njit(fastmath={"reassoc"}, error_model="numpy", **NO_WRAPPERS)(function))
