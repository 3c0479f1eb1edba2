"""Finds the address of a compiled function, after checking its signature."""

import ctypes
import re
import sys
from _ctypes import FUNCFLAG_PYTHONAPI
from typing import Any

import numpy as np

_INT64_NAMES = {
    "int64_t": ctypes.c_int64,
    "long": ctypes.c_long,
    "long long": ctypes.c_longlong,
    "intptr_t": ctypes.c_ssize_t,
    "npy_intp": ctypes.c_ssize_t,
    "ssize_t": ctypes.c_ssize_t,
    "Py_ssize_t": ctypes.c_ssize_t,
    "ptrdiff_t": ctypes.c_ssize_t,
}


def native_addresses(function: Any, signature: str, data: Any = None) -> tuple[int, int] | None:
    """The addresses of a native function and of its data; None for any other object.

    `function` may be a Numba `cfunc`, a ctypes or cffi function, or a `scipy.LowLevelCallable`.
    The caller must keep it and `data` alive.
    """
    found = _describe(function)
    if found is None:
        if data is not None:
            raise TypeError("data is for native functions; a Python one can close over its own")
        return None
    address, spelling, own_data = found
    if _types(spelling) != _types(signature):
        raise TypeError(f"a native function must have the signature {signature}, not {spelling}")
    if not address:
        raise ValueError("the native function is a null pointer")
    if _needs_gil(function):
        raise TypeError(
            "a native function runs without the GIL, which one from ctypes.PyDLL or PYFUNCTYPE "
            "needs; load it with ctypes.CDLL if it does not use Python, or else call it from a "
            "Python function"
        )
    return address, own_data if data is None else _data_address(data)


def _needs_gil(function: Any) -> bool:
    function = getattr(function, "function", function)  # what a LowLevelCallable wraps
    return bool(getattr(function, "_flags_", 0) & FUNCFLAG_PYTHONAPI)


def _types(signature: str) -> list[str]:
    """The return and argument types, without names, `const`, or the spellings of int64_t."""
    text = re.sub(r"\bconst\b|\(\s*\*\s*\)", " ", signature).replace("*", " * ")
    types = [" ".join(part.split()) for part in re.split(r"[(,)]", text) if part.strip()]
    is_int64 = {name: ctypes.sizeof(kind) == 8 for name, kind in _INT64_NAMES.items()}
    return ["int64_t" if is_int64.get(name) else name for name in types]


def _describe(function: Any) -> tuple[int, str, int] | None:
    # None of these libraries is imported here: whoever has one of their objects has done so.
    scipy, cffi = sys.modules.get("scipy"), sys.modules.get("_cffi_backend")
    if scipy is not None and isinstance(function, scipy.LowLevelCallable):
        return _describe_capsule(tuple.__getitem__(function, 0), function.signature)
    if cffi is not None and isinstance(function, cffi.FFI.CData):
        ffi = cffi.FFI()
        return int(ffi.cast("uintptr_t", function)), ffi.typeof(function).cname, 0
    if hasattr(function, "native_name"):  # a Numba cfunc
        function = function.ctypes
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        if function.argtypes is None:
            arguments = "argtypes not set"
        else:
            arguments = ", ".join(map(_ctype_name, function.argtypes))
        address = ctypes.cast(function, ctypes.c_void_p).value or 0
        return address, f"{_ctype_name(function.restype)} ({arguments})", 0
    return None


def _describe_capsule(capsule: object, name: str) -> tuple[int, str, int]:
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    context = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name.encode())
    return address, name, context(("PyCapsule_GetContext", ctypes.pythonapi))(capsule) or 0


def _ctype_name(kind: Any) -> str:
    if kind is None:
        return "void"
    if issubclass(kind, ctypes._Pointer):
        return _ctype_name(kind._type_) + " *"
    special = {ctypes.c_void_p: "void *", ctypes.c_int64: "int64_t"}
    return special.get(kind) or str(kind.__name__).removeprefix("c_")


def _data_address(data: Any) -> int:
    if isinstance(data, np.ndarray):
        if not data.flags.c_contiguous:
            raise ValueError("data must be a C-contiguous array")
        return int(data.ctypes.data)
    if isinstance(data, ctypes.c_void_p | ctypes._Pointer):
        return ctypes.cast(data, ctypes.c_void_p).value or 0
    raise TypeError(f"data must be a NumPy array or a ctypes pointer, not {type(data).__name__}")
