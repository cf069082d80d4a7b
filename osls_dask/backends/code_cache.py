"""A cache of machine code that many workers can share. It builds on private names of Numba, so it may fail to load."""

import hashlib
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from osls_dask.version import __version__


class SharedCache(FunctionCache):
    """A Numba cache that many workers can fill at once. A full disk does not fail the job."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FileForEachKey(self._cache_path, self._impl.filename_base, _kernels_stamp())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first load all of its compiler, which takes a fifth of a small job. Cached code needs none."""
        with suppress(OSError, AttributeError, TypeError):
            rtsys.initialize(target_context)
            if found := self._load_overload(sig, target_context):
                return found
        _announce_compiling()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, AttributeError):
            super().save_overload(sig, data)


class _FileForEachKey(IndexDataCacheFile):
    """Names each cache file by a hash of all that its code depends on, and writes the file atomically.

    Numba's own index numbers the files, so two workers could give one number to code for different types or processors.
    """

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name_of(key), data)

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError, AttributeError):  # absent, or cut short by a crash
            return self._load_data(self._name_of(key))

    def _name_of(self, key: Any) -> str:
        digest = hashlib.sha256(repr((self._version, self._source_stamp, key)).encode()).hexdigest()
        return f"{self._index_name.removesuffix('.nbi')}.{digest[:32]}.nbc"


@cache
def _kernels_stamp() -> str:
    """Hash the back ends' source files. Numba would not notice a change to a helper inlined from another file."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr((__version__, sources)).encode()).hexdigest()


@cache
def _announce_compiling() -> None:
    logging.getLogger(__name__).info("Compiling for this processor, which takes a few seconds on the first run only.")
