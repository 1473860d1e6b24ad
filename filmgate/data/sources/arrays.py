"""One video's features in a `.npy` or an HDF5 file. Nothing is ever unpickled."""

from pathlib import Path
from typing import Any

import numpy as np

from filmgate import storage
from filmgate.data import BadRecord

SUFFIXES = (".npy", ".h5", ".hdf5")
MAX_VALUES = 1 << 29


def read_array(uri: str, dataset: str = "") -> np.ndarray:
    """[frames, width], or [width] for a video-level one. Bytes stay bytes, and other numbers become float32."""
    with storage.fetched(uri) as path:
        try:
            values = _from_npy(path) if uri.lower().endswith(".npy") else _from_hdf5(path, dataset)
        except (ValueError, OSError, EOFError, KeyError) as error:
            raise BadRecord("bad array", f"expected an array of numbers in {uri}: {error}") from None
    if values.dtype != np.uint8 and not np.isfinite(values).all():
        raise BadRecord("not finite", f"expected finite values, but {uri} holds NaN or infinity")
    return values


def _from_npy(path: Path) -> np.ndarray:
    # This reads the header alone, and maps the rest. It takes neither objects, pickles nor archives.
    return _numbers(np.lib.format.open_memmap(path, mode="r"))


def _from_hdf5(path: Path, dataset: str) -> np.ndarray:
    import h5py

    with h5py.File(path, "r") as file:
        names = [dataset] if dataset else []
        if not dataset:
            file.visititems(lambda name, node: names.append(name) if isinstance(node, h5py.Dataset) else None)
        if len(names) != 1 or not isinstance(file[names[0]], h5py.Dataset):
            raise ValueError(f"it has the datasets {names[:5]}; name one in the file column, as in video.h5:rgb")
        return _numbers(file[names[0]])


def _numbers(stored: Any) -> np.ndarray:
    shape = stored.shape or ()
    if stored.dtype.kind not in "fiub" or len(shape) not in (1, 2) or not 0 < stored.size <= MAX_VALUES:
        found = f"{stored.dtype} of shape {shape}"
        raise ValueError(f"it must be [frames, width] or [width], with 1 to {MAX_VALUES:,} values, but is {found}")
    with np.errstate(over="ignore"):
        return np.array(stored[()], np.uint8 if stored.dtype == np.uint8 else np.float32, order="C")
