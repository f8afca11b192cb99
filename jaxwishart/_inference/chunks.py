"""Summaries of streams, in constant memory."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxwishart._base.arrays import ArrayLike, as_array, float_type
from jaxwishart._base.checks import explain_rows, explain_weights
from jaxwishart._conjugate.summary import Summary
from jaxwishart._inference.summaries import merge, summarize
from jaxwishart._models.observations import Columns, conform_shapes, own_columns

_BUFFER_BYTES = 2**23
_ARGUMENTS = ("x", "inputs", "weights")

Chunk = dict[str, np.ndarray]  # weights too have a last axis here, of length 1


def summarize_chunks(
    chunks: Iterable[ArrayLike | Mapping[str, ArrayLike]], *, progress: bool | None = None
) -> Summary:
    """The `Summary` of a stream of any length. Chunks may differ in length without recompiling.

    Args:
        chunks: Arrays or frames (..., N, D), or dicts of `summarize`'s arguments: a generator, say,
            or slices of a memory-mapped file.
        progress: Whether to show a progress bar. By default it shows on a terminal.

    Raises:
        ValueError: For a bad chunk, naming it and its bad rows, both counted from 0.
    """
    from tqdm import tqdm  # kept out of `import jaxwishart`

    if hasattr(chunks, "shape") or isinstance(chunks, Mapping):
        raise TypeError("chunks must be an iterable of chunks. For a single one use summarize")
    buffer, columns = _Buffer(), None
    hidden = None if progress is None else not progress
    for number, given in enumerate(tqdm(chunks, unit="chunk", disable=hidden)):
        try:
            chunk, columns = _read(given, columns)
        except (TypeError, ValueError) as error:
            raise type(error)(f"chunk {number}: {error}") from error
        buffer.add(number, chunk)
    buffer.flush()
    if buffer.total is None:
        raise ValueError("chunks is empty, so the number of columns is unknown")
    return buffer.total


class _Buffer:
    """Collects rows into arrays of one fixed length, so that one compiled program reads them."""

    def __init__(self) -> None:
        self.total: Summary | None = None
        self.layout: Any = None
        self.arrays: Chunk = {}
        self.filled = 0
        self.pieces: list[tuple[int, int, slice]] = []  # chunk, its first row here, and where

    def add(self, number: int, chunk: Chunk) -> None:
        dtype = float_type([a[..., :0, :] for name, a in chunk.items() if name != "weights"])
        layout = dtype, {name: (a.shape[:-2], a.shape[-1]) for name, a in chunk.items()}
        if layout != self.layout:
            self.flush()
            self._allocate(layout)
        length, done = chunk["x"].shape[-2], 0
        while done < length or not self.pieces:
            if self.filled == self.capacity:
                self.flush()
            size = min(length - done, self.capacity - self.filled)
            place = slice(self.filled, self.filled + size)
            for name, array in chunk.items():
                self.arrays[name][..., place, :] = array[..., done : done + size, :]
            self.pieces.append((number, done, place))
            self.filled, done = self.filled + size, done + size

    def flush(self) -> None:
        if not self.pieces:
            return
        x, inputs, weights = map(self.arrays.get, _ARGUMENTS)
        weights = None if weights is None else weights[..., 0]
        if self.filled < self.capacity:
            live = np.arange(self.capacity) < self.filled
            weights = np.where(live, 1 if weights is None else weights, 0).astype(self.layout[0])
        try:
            part = summarize(x, inputs=inputs, weights=weights)
        except ValueError:
            self._blame_chunk()
            raise
        self.total = part if self.total is None else merge(self.total, part)
        self.filled, self.pieces = 0, []

    def _allocate(self, layout: Any) -> None:
        dtype, shapes = self.layout = layout
        row_bytes = dtype.itemsize * sum(np.prod(b, dtype=int) * n for b, n in shapes.values())
        self.capacity = int(max(_BUFFER_BYTES // max(row_bytes, 1), 8 * shapes["x"][1]))
        self.arrays = {k: _aligned((*b, self.capacity, n), dtype) for k, (b, n) in shapes.items()}

    def _blame_chunk(self) -> None:
        for number, first_row, place in self.pieces:
            piece = {name: array[..., place, :] for name, array in self.arrays.items()}
            weights = piece.pop("weights")[..., 0] if "weights" in piece else None
            try:
                explain_weights(weights, first_row)
                for name, rows in piece.items():
                    explain_rows(name, rows, weights, first_row=first_row)
            except ValueError as error:
                raise ValueError(f"chunk {number}: {error}") from None


def _read(given: Any, columns: Columns | None) -> tuple[Chunk, Columns]:
    given = given if isinstance(given, Mapping) else {"x": given}
    if "x" not in given or set(given) - set(_ARGUMENTS):
        raise TypeError(
            f"a dict needs the key 'x' and may have {_ARGUMENTS[1:]}, got {list(given)}"
        )
    arrays = {k: np.asarray(as_array(k, v)) for k, v in given.items() if k == "x" or v is not None}
    x, inputs, weights = map(arrays.get, _ARGUMENTS)
    columns = columns or own_columns(x, inputs)
    if bool(columns[2]) != (inputs is not None):
        raise TypeError("either every chunk has inputs, or none has")
    x, inputs, weights = conform_shapes(columns, x, inputs, weights)
    chunk = {"x": x, "inputs": inputs, "weights": None if weights is None else weights[..., None]}
    return {name: np.asarray(array) for name, array in chunk.items() if array is not None}, columns


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros on a 64-byte boundary, which JAX reads on CPU without a copy."""
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
