"""One view of the four models, read from their public attributes."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxwishart import KnownMean, KnownPrecision, MatrixNormalWishart, Model, NormalWishart


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Form:
    """A model as a regression, in which `row_tril.T @ (B - coef) @ R` is standard normal.

    R is a root of the precision, whose Wishart has `df` and the inverse scale `tril @ tril.T`.
    With a known precision `df` is None, and R is `tril`, the factor of the mean's precision.
    """

    df: Any
    tril: Any
    coef: Any  # (P, D): P is 0 for a known mean, and 1 for an unknown one
    row_tril: Any
    known: Any  # the known mean, or the factor of the known precision
    name: str | None = dataclasses.field(metadata={"static": True})  # B's name as an unknown

    @property
    def dim(self) -> int:
        return self.tril.shape[-1]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each unknown."""
        shapes = {"mean": (self.dim,), "coef": self.coef.shape}
        found = {self.name: shapes[self.name]} if self.name else {}
        return found if self.df is None else found | {"precision": (self.dim, self.dim)}

    def as_coef(self, value: Any) -> Any:
        """Values of the unknown called `name`, with the shape (..., P, D)."""
        return value[..., None, :] if self.name == "mean" else value


def form_of(model: Model) -> Form:
    """The form of one model, without batch axes."""
    if isinstance(model, KnownPrecision):
        tril, one = model.mean_precision_tril, np.ones((1, 1), model.dtype)
        return Form(None, tril, model.mean[None], one, model.precision_tril, "mean")
    assert isinstance(model, KnownMean | NormalWishart | MatrixNormalWishart)
    wishart = model.precision.df, model.precision.inverse_scale_tril
    if isinstance(model, KnownMean):
        empty = np.zeros((0, model.dim), model.dtype)
        return Form(*wishart, empty, empty[:, :0], model.mean, None)
    if isinstance(model, NormalWishart):
        return Form(*wishart, model.mean[None], model.mean_count[None, None] ** 0.5, None, "mean")
    return Form(*wishart, model.coef, model.coef_precision_tril, None, "coef")


def on_host(tree: Any) -> Any:
    """The same pytree, with NumPy float64 leaves."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), tree)


def entry_labels(name: str, shape: tuple[int, ...]) -> list[str]:
    """A label for each number that `entries` keeps."""
    labels = [f"{name}[{','.join(map(str, i))}]" if i else name for i in np.ndindex(shape)]
    return entries(name, np.reshape(labels, shape), len(shape)).tolist()


def entries(name: str, value: np.ndarray, rank: int) -> np.ndarray:
    """The last `rank` axes as one, keeping only the upper triangle of a precision."""
    if name == "precision":
        return value[..., *np.triu_indices(value.shape[-1])]
    return value.reshape(*value.shape[: value.ndim - rank], -1)
