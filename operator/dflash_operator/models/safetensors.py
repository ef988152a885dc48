"""The header of a safetensors file: what it holds, without any of its weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dflash_operator.models.damage import HEAD_BYTES, Damage, DamageError, refuse_impostor
from dflash_operator.models.documents import parse_object
from dflash_operator.models.limits import MAX_HEADER_BYTES

_LENGTH_BYTES = 8
_MAX_DIMENSIONS = 32
_BITS = {
    **dict.fromkeys(("BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"), 8),
    **dict.fromkeys(("U16", "I16", "F16", "BF16"), 16),
    **dict.fromkeys(("U32", "I32", "F32"), 32),
    **dict.fromkeys(("U64", "I64", "F64"), 64),
}

Shape = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Tensor:
    dtype: str
    shape: Shape
    start: int
    size: int


def read_header(read: Callable[[int, int], bytes], file_size: int | None) -> dict[str, Tensor]:
    """Parse and check the header, using `read(start, length)` to get the file's bytes."""
    head = read(0, HEAD_BYTES)
    length = int.from_bytes(head[:_LENGTH_BYTES], "little")
    if len(head) <= _LENGTH_BYTES or length > MAX_HEADER_BYTES or not head[_LENGTH_BYTES:].lstrip().startswith(b"{"):
        raise _why_no_header(head, length)
    end = _LENGTH_BYTES + length
    _require_size(file_size, end)
    header = (head + read(len(head), end - len(head)) if end > len(head) else head)[_LENGTH_BYTES:end]
    _require_size(_LENGTH_BYTES + len(header), end)
    try:
        entries = parse_object(header)
    except DamageError:
        raise _malformed("its header is not a JSON object") from None
    tensors = {name: _tensor(name, entry) for name, entry in entries.items() if name != "__metadata__"}
    end += _data_bytes(tensors)
    _require_size(file_size, end)
    if file_size is not None and file_size > end:
        raise _malformed(f"it has {file_size - end:,} bytes after its last tensor")
    return tensors


def _why_no_header(head: bytes, length: int) -> DamageError:
    refuse_impostor(head)
    if len(head) <= _LENGTH_BYTES:
        return DamageError(Damage.CUT_SHORT, f"is cut short: it has {len(head)} bytes")
    if head[_LENGTH_BYTES:].startswith(b'{"'):
        return DamageError(Damage.TOO_LARGE, f"has a header of {length:,} bytes; the limit is {MAX_HEADER_BYTES:,}")
    return _malformed("it is a zip archive, as torch.save writes" if head.startswith(b"PK") else "it has no header")


def _tensor(name: str, entry: Any) -> Tensor:
    match entry:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [start, end]} if len(
            shape
        ) <= _MAX_DIMENSIONS and all(type(n) is int and 0 <= n < 2**64 for n in (*shape, start, end)):
            # The size of an unknown dtype cannot be checked, so it is accepted.
            if start <= end and (dtype not in _BITS or math.prod(shape) * _BITS[dtype] == (end - start) * 8):
                return Tensor(dtype, tuple(shape), start, end - start)
            raise _malformed(f"the bytes of {name[:100]!a} do not fit its shape")
    raise _malformed(f"{name[:100]!a} lacks a type, a shape or offsets")


def _data_bytes(tensors: dict[str, Tensor]) -> int:
    position = 0
    for tensor in sorted(tensors.values(), key=lambda tensor: (tensor.start, tensor.size)):
        if tensor.start != position:
            raise _malformed("its tensors overlap or leave gaps")
        position += tensor.size
    return position


def _require_size(size: int | None, needed: int) -> None:
    if size is not None and size < needed:
        raise DamageError(Damage.CUT_SHORT, f"is cut short: it has {size:,} bytes, and its header needs {needed:,}")


def _malformed(why: str) -> DamageError:
    return DamageError(Damage.MALFORMED, f"is not a safetensors file: {why}")
