"""Fitted state, as files of named arrays that any worker can map."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from aeke.store.cache import get_or_build_cache, load_array
from aeke.store.location import Location
from aeke.store.manifest import Manifest

type Arrays = dict[str, np.ndarray]


def write_arrays(file: Location, arrays: Arrays) -> None:
    file.write_bytes(_serialize_arrays(arrays))


def read_arrays(file: Location) -> Arrays:
    return safetensors.numpy.load(file.read_bytes())


def save_state(
    directory: Location, state: Mapping[str, Arrays], existing: Iterable[Location] = ()
) -> list[Location]:
    """Write a file for each item of `state`, unless one of `existing` has the same contents."""
    files = {file.name: file for file in existing}
    return [_save_arrays(directory, name, arrays, files) for name, arrays in state.items()]


def _serialize_arrays(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in arrays.items()})


def _save_arrays(
    directory: Location, name: str, arrays: Arrays, existing: dict[str, Location]
) -> Location:
    data = _serialize_arrays(arrays)
    # The name has a content digest, so that a worker never uses the cache of a failed run's file.
    file = directory / f"state/{name}-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"
    if file.name not in existing:
        file.write_bytes(data)
    return existing.get(file.name, file)


def load_state(manifest: Manifest, table: str) -> dict[str, Arrays]:
    """Return the memory-mapped arrays of each file of `table`."""
    stage = manifest.find_writer_stage(table)
    files = manifest.list_shards(table)
    return {file.name.rpartition("-")[0]: _map_arrays(manifest, stage, file) for file in files}


def _map_arrays(manifest: Manifest, stage: str, file: Location) -> Arrays:
    def build(directory: Path) -> None:
        np.save(directory / "bytes.npy", np.frombuffer(file.read_bytes(), np.uint8))

    directory = get_or_build_cache(manifest, stage, file.name.removesuffix(".safetensors"), build)
    return _view_arrays(load_array(directory, "bytes"))


def _view_arrays(data: np.ndarray) -> Arrays:
    """Return views into the bytes of a safetensors file. The library's loaders would copy them."""
    header_end = 8 + int(data[:8].view("<u8")[0])
    arrays, buffer = {}, data[header_end:]
    for name, entry in json.loads(data[8:header_end].tobytes()).items():
        code = entry["dtype"]  # such as F32 or U8
        dtype = "bool" if code == "BOOL" else f"<{code[0].lower()}{int(code[1:]) // 8}"
        arrays[name] = buffer[slice(*entry["data_offsets"])].view(dtype).reshape(entry["shape"])
    return arrays
