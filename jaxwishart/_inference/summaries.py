"""Sufficient statistics, made in parts and joined."""

import functools

from jaxwishart._base.arrays import ArrayLike
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import explain_value
from jaxwishart._base.shapes import check_type
from jaxwishart._conjugate.summary import Summary
from jaxwishart._inference.arguments import check_alike
from jaxwishart._models.observations import as_observations, check_no_overflow, summary_of


def summarize(
    x: ArrayLike, *, inputs: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Summary:
    """Read rows once, into a `Summary` of size O(D^2) that serves any prior.

    Args:
        x: Rows (..., N, D), or one row (D,). N may be 0.
        inputs: The regressors (..., N, P), for a `MatrixNormalWishart`.
        weights: Row weights (..., N).

    Examples:
        >>> import jaxwishart as jw
        >>> both = jw.merge(jw.summarize([[1.0, 2.0], [3.0, 4.0]]), jw.summarize([[5.0, 9.0]]))
        >>> print(f"{both.count:.0f} rows, mean ({both.mean[0]:.1f}, {both.mean[1]:.1f})")
        3 rows, mean (3.0, 5.0)
    """
    x, inputs, weights = as_observations(x, inputs, weights)
    return x if isinstance(x, Summary) else summary_of(x, inputs, weights)


def merge(*summaries: Summary) -> Summary:
    """The summary of all the parts' rows. Order and grouping matter only to rounding."""
    if not summaries:
        raise TypeError("merge needs at least one Summary")
    for summary in summaries:
        check_type("each argument of merge", summary, Summary, "a Summary (unpack a list with *)")
    return functools.reduce(_merge, summaries)


@checked
def _merge(a: Summary, b: Summary) -> Summary:
    check_alike(**{"one Summary": a, "the next": b})
    explain_value("a Summary", a)
    explain_value("a Summary", b)
    return check_no_overflow(a._merge(b))
