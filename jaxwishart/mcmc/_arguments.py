"""Arguments that several functions share."""

import operator
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from jaxwishart import Model, Summary
from jaxwishart._base.checks import explain_value
from jaxwishart._inference.arguments import check_model
from jaxwishart._models.observations import as_observations, conform_rows


def check_single(name: str, model: Model) -> None:
    """Require one valid model, without batch axes."""
    check_model(name, model)
    explain_value(name, model)
    if model.batch_shape:
        raise ValueError(
            f"{name} must be a single model, but it has the batch shape {model.batch_shape}. "
            "Take its elements one at a time"
        )


def checked_rows(prior: Model, x: Any, inputs: Any, weights: Any) -> tuple[Any, Any, Any]:
    """One data set for one model, as (N, D), (N, P) and (N,)."""
    check_single("prior", prior)
    if isinstance(x, Summary):
        raise TypeError("x must be the rows, not their Summary, for the check to be independent")
    data = conform_rows(prior._columns, *as_observations(x, inputs, weights))
    for name, array, rank in zip(("x", "inputs", "weights"), data, (2, 2, 1), strict=True):
        if array is not None and array.ndim > rank:
            raise ValueError(f"{name} must be one data set, without batch axes, got {array.shape}")
    return data


def check_count(name: str, value: int, least: int) -> None:
    """Require a whole number of at least `least`."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")


def progress_bar(items: Sequence[Any], title: str, unit: str, progress: bool | None) -> tqdm:
    """Iterate with a bar, which None shows only on a terminal."""
    hidden = None if progress is None else not progress
    return tqdm(items, desc=title, unit=unit, disable=hidden, leave=False)
