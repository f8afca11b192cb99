"""The Kullback-Leibler divergence."""

from typing import TypeVar

from jax import Array

from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import all_finite, explain_value, poison
from jaxwishart._distributions.wishart_family import WishartFamily
from jaxwishart._inference.arguments import check_alike
from jaxwishart._models.model import Model

T = TypeVar("T", WishartFamily, Model)


def kl_divergence(p: T, q: T) -> Array:
    """`E_p[log p - log q]` for two Wisharts, two inverse Wisharts, or two models of one type.

    For models it compares the distributions of the unknowns. Known parameters do not enter.
    """
    if not isinstance(p, WishartFamily | Model):
        raise TypeError(
            f"p must be a Wishart, an InverseWishart or a model, got {type(p).__name__}"
        )
    check_alike(p=p, q=q)
    return _checked_divergence(p, q)


@checked
def _checked_divergence(p: T, q: T) -> Array:
    explain_value("p", p)
    explain_value("q", q)
    return _divergence(p, q)


@batched(0, 0)
def _divergence(p: T, q: T) -> Array:
    return poison(p._kl_divergence(q), ~all_finite((p, q)))
