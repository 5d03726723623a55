"""Arrays in .npy and .npz files. Pickles are neither read nor written."""

import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.format import read_array, write_array
from numpy.typing import NDArray

import lanewise as lw
from lanewise.bench.files import replacing, require_writable
from lanewise.bench.models.inputs import Arrays


def read_arrays(path: Path) -> NDArray[Any] | Arrays:
    """A .npy file's array, or a .npz file's arrays by name."""
    try:
        with path.open("rb") as file:
            is_archive = file.read(2) == b"PK"
            file.seek(0)
            if not is_archive:
                return _read(file)
            with zipfile.ZipFile(file) as archive:
                names = archive.namelist()
                return {name.removesuffix(".npy"): _read(archive.open(name)) for name in names}
    except Exception as error:  # a damaged file fails in NumPy, zipfile or zlib, in many ways
        reason = getattr(error, "strerror", None) or f"it is no plain .npy or .npz file ({error})"
        raise lw.ConfigurationError(f"cannot read {path}: {reason}") from error


def require_room(path: Path, names: list[str]) -> None:
    """Refuse a path that `write_arrays` could not keep these arrays in."""
    require_writable("--output", path)
    if path.suffix not in (".npy", ".npz"):
        raise lw.ConfigurationError(f"--output must end in .npy or .npz, got {path}")
    if path.suffix == ".npy" and len(names) != 1:
        raise lw.ConfigurationError(f"the model has {len(names)} outputs; --output must be a .npz")
    if path.suffix == ".npz" and any("\0" in name or len(name.encode()) > 65_000 for name in names):
        raise lw.ConfigurationError("an output's name is too long for a .npz, or holds a NUL")


def write_arrays(path: Path, arrays: Arrays) -> None:
    with replacing(path) as file:
        if path.suffix == ".npy":
            _write(file, *arrays.values())
            return
        # `np.savez` would take the names "file" and "allow_pickle" for its own arguments.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _write(member, array)


def _read(file: IO[bytes]) -> NDArray[Any]:
    return read_array(file, allow_pickle=False)


def _write(file: IO[bytes], array: NDArray[Any]) -> None:
    # The format has no name for bfloat16, which float32 holds exactly.
    stored = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    write_array(file, stored, allow_pickle=False)
