"""Turn what users hold into arrays of one floating type."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# An array, a number, nested lists, or a pandas or polars frame.
ArrayLike = Any


def as_array(name: str, value: ArrayLike) -> Any:
    """Return real numbers in a form that `jit` takes, without copying an array."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.where(value.mask, np.nan, value.data)
    elif isinstance(value, int | float) and not isinstance(value, np.generic):
        return float(value)  # stays weakly typed
    elif not isinstance(value, jax.Array | np.ndarray):
        value = _convert(name, value)
    if value.dtype.kind == "O":
        value = _from_objects(name, value)
    if value.dtype.kind not in "fiub" and not jnp.issubdtype(value.dtype, jnp.floating):
        kind = {"c": "complex numbers", "U": "text", "S": "text", "M": "dates"}
        held = kind.get(value.dtype.kind, f"values of type {value.dtype}")
        raise TypeError(f"{name} must hold real numbers, but it holds {held}")
    if isinstance(value, np.ndarray):
        # Without x64, JAX would wrap 64-bit integers around.
        if value.dtype.kind in "iu" and jax.dtypes.canonicalize_dtype(value.dtype) != value.dtype:
            return value.astype(np.float32)
        return np.asarray(value, value.dtype.newbyteorder("="))
    return value


def as_optional_array(name: str, value: ArrayLike | None) -> Any:
    """`as_array` for an argument that may be left out."""
    return None if value is None else as_array(name, value)


def as_shape(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    """A hashable sample shape, from one size or several."""
    return tuple(np.broadcast_shapes(shape))


def as_indices(indices: ArrayLike) -> Any:
    """A flat array of coordinate numbers, from one or several."""
    indices = indices if isinstance(indices, jax.Array) else np.asarray(indices)
    if indices.ndim > 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError(f"indices must be a sequence of integers, got {indices!r}")
    return indices.reshape(-1).astype(np.int32)


def float_type(tree: Any) -> np.dtype:
    """The widest floating type among the leaves, at least float32; else JAX's default."""
    types = [jax.typeof(leaf) for leaf in jax.tree.leaves(tree)]
    sizes = [
        t.dtype.itemsize for t in types if jnp.issubdtype(t.dtype, jnp.floating) and not t.weak_type
    ]
    return jax.dtypes.canonicalize_dtype(np.float64 if max(sizes, default=8) == 8 else np.float32)


def cast(tree: Any, dtype: np.dtype) -> Any:
    """Give every leaf the same, strong, type."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), tree)


def _convert(name: str, value: Any) -> np.ndarray | Array:
    if value is None:
        raise TypeError(f"{name} must be an array of numbers, not None")
    if hasattr(value, "to_frame"):
        return _from_frame(name, value.to_frame())[:, 0]
    if hasattr(value, "columns") and hasattr(value, "dtypes"):
        return _from_frame(name, value)
    try:
        return np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    except ValueError as error:
        raise ValueError(
            f"{name} is ragged. Pad groups to one length and give the padding weight 0"
        ) from error


def _from_frame(name: str, frame: Any) -> np.ndarray:
    """Read by position. Missing values become NaN; dates must not turn into numbers."""
    if hasattr(frame, "iloc"):
        frame = frame.infer_objects()
        numeric = [dtype.kind in "fiub" for dtype in frame.dtypes]
    else:
        numeric = [dtype.is_numeric() or dtype.to_python() is bool for dtype in frame.dtypes]
    if not all(numeric):
        columns = zip(frame.columns, frame.dtypes, numeric, strict=True)
        found = ", ".join(f"{column!r} ({dtype})" for column, dtype, ok in columns if not ok)
        raise TypeError(
            f"{name} has columns that are not real numbers: {found}. "
            "Drop them, convert them, or move them to the index"
        )
    if hasattr(frame, "iloc"):
        narrow = all(str(dtype).lower().startswith("float32") for dtype in frame.dtypes)
        return frame.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan)
    return frame.to_numpy()


def _from_objects(name: str, value: np.ndarray) -> np.ndarray:
    try:
        if any(isinstance(item, str | bytes) for item in value.flat):
            raise TypeError("it holds text")
        return value.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers, but {error}") from error
