"""The file format: a tree of JSON values and NumPy arrays. docs/saving.md gives its bytes."""

import hashlib
import json
import math
import numbers
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcofast.storage.files import FilePath, write_atomically

type Tree = dict[str, Any]
type Place = list[str | int]

MAGIC = b"\x89BCO\r\n\x1a\n"
VERSION = 2
#: The magic, the version, and the lengths of the header and of the arrays.
PREFIX = struct.Struct("<8sQQQ")
DIGEST_SIZE = 32
TYPES = ("<f8", "<f4", "<i8", "<u8")


def write(path: FilePath, tree: Tree) -> None:
    write_atomically(path, encode(tree))


def read(path: FilePath) -> tuple[Tree, int]:
    """The tree and its format version. A ValueError gives the cause, but not the file's name."""
    with open(path, "rb") as file:
        prefix = file.read(PREFIX.size)
        _read_prefix(prefix)  # before a foreign file of any size is read
        return decode(prefix + file.read()), PREFIX.unpack(prefix)[1]


def encode(tree: Tree) -> list[bytes | memoryview]:
    """The file, in pieces."""
    found: list[tuple[Place, NDArray[Any]]] = []
    plain = _take_arrays(tree, [], found)
    table = [{"place": at, "type": array.dtype.str, "shape": array.shape} for at, array in found]
    header = json.dumps({"tree": plain, "arrays": table}, separators=(",", ":")).encode()
    data = [array.reshape(-1).view(np.uint8).data for _, array in found]
    chunks: list[bytes | memoryview] = [
        PREFIX.pack(MAGIC, VERSION, len(header), sum(map(len, data))),
        header,
        *data,
    ]
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return [*chunks, digest.digest()]


def _take_arrays(value: Any, place: Place, found: list[tuple[Place, NDArray[Any]]]) -> Any:
    """`value` as JSON, with null in place of each array."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _take_arrays(item, [*place, key], found) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_take_arrays(item, [*place, i], found) for i, item in enumerate(value)]
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        if math.isfinite(value):
            return float(value)
        value = np.array(float(value))  # JSON has no infinity
    if isinstance(value, np.ndarray) and value.ndim <= 2 and _stored(value) in TYPES:
        found.append((place, np.asarray(value, _stored(value), order="C")))
        return None
    raise TypeError(f"cannot save {value!r}, found at {place}: it is not a JSON value")


def _stored(array: NDArray[Any]) -> str:
    return str(array.dtype.newbyteorder("<").str)


def _read_prefix(content: bytes) -> tuple[int, int]:
    """Where the header ends, and where the arrays do."""
    if not content:
        raise ValueError("it is empty")
    if not MAGIC.startswith(content[: len(MAGIC)]):
        raise ValueError("it is not a file that bcofast saved")
    if len(content) < PREFIX.size:
        raise ValueError(f"it is truncated after {len(content)} bytes")
    _, version, header_size, data_size = PREFIX.unpack_from(content)
    if version > VERSION:
        raise ValueError(
            f"its format version, {version}, is newer than this release's {VERSION}; "
            "upgrade bcofast"
        )
    if version < 1:
        raise ValueError("it is damaged: there is no format version 0")
    return PREFIX.size + header_size, PREFIX.size + header_size + data_size


def decode(content: bytes) -> Tree:
    header_end, data_end = _read_prefix(content)
    if len(content) != data_end + DIGEST_SIZE:
        fault = "truncated" if len(content) < data_end + DIGEST_SIZE else "damaged"
        raise ValueError(
            f"it is {fault}: it has {len(content):,} bytes, not {data_end + DIGEST_SIZE:,}"
        )
    body = memoryview(content)[:data_end]
    if hashlib.sha256(body).digest() != content[data_end:]:
        raise ValueError("it is damaged or was altered: its checksum does not match")
    header = json.loads(content[PREFIX.size : header_end].decode())
    tree: Tree = header["tree"]
    data = body[header_end:]
    for entry in header["arrays"]:
        array = _read_array(data, entry["type"], entry["shape"])
        data = data[array.nbytes :]
        *way, last = entry["place"]
        branch = tree
        for key in way:
            branch = branch[key]
        if not isinstance(branch, dict | list) or branch[last] is not None:
            raise ValueError("an array's place in its header is taken")
        branch[last] = array if array.ndim else array.item()
    if len(data):
        raise ValueError("it holds more data than its header lists")
    return tree


def _read_array(data: memoryview, kind: str, shape: list[int]) -> NDArray[Any]:
    if kind not in TYPES or len(shape) > 2 or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("its header lists an array of unknown type or shape")
    dtype, count = np.dtype(kind), math.prod(shape)
    if count * dtype.itemsize > len(data):
        raise ValueError("its header lists more data than it holds")
    return np.frombuffer(data, dtype, count).reshape(shape).astype(dtype.newbyteorder("="))
