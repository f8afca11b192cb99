"""Each hard case, with the error that we allow in float32 and in float64."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from experiments.accuracy import densities, posteriors
from experiments.accuracy.problems import WISHART_MODELS

PEERS = ("NumPyro", "TFP", "textbook")


class Target(NamedTuple):
    title: str
    errors: Callable
    float32: float
    float64: float
    peers: tuple[str, ...] = ("textbook",)

    @property
    def ours(self):
        """The subjects that stand for this library."""
        return WISHART_MODELS if self.errors.__module__ == posteriors.__name__ else ("jaxwishart",)

    def worst(self, subject, dtype, seed=0, **options):
        errors = self.errors(subject, np.random.default_rng(seed), np.dtype(dtype), **options)
        return np.max(list(errors))


# fmt: off
TARGETS = (
    Target("Student-t density, df 0.5 to 1e12 and inf; over max(1, abs)", densities.student_density, 5e-6, 1e-13, PEERS),  # noqa: E501
    Target("its gradient in df, to 1e8; relative", densities.student_gradient, 1e-4, 1e-11, PEERS),
    Target("a point 1e20 scales away; relative", densities.student_far_point, 1e-6, 1e-14, PEERS),
    Target("Wishart density, df 1e6; absolute", densities.wishart_density, 1e-3, 1e-11, PEERS),
    Target("Wishart entropy, df to 1e8; absolute", densities.wishart_entropy, 5e-5, 1e-12, PEERS),
    Target("Wishart KL, df to 1e8; absolute", densities.wishart_divergence, 5e-5, 1e-12),
    Target("evidence, N = 1e6; relative", posteriors.evidence_many_rows, 1e-6, 1e-13),
    Target("evidence, prior df to 1e8; absolute", posteriors.evidence_strong_prior, 1e-2, 1e-9),
    Target("scale, offset 1e6 spreads; relative", posteriors.offset_data, 2e-5, 1e-13),
    Target("log det, condition 1e8; absolute", posteriors.condition_1e8, 1e-3, 1e-10),
    Target("log det, condition 1e12; absolute", posteriors.condition_1e12, 0.1, 1e-9),
    Target("predictive, singular scatter; absolute", posteriors.singular_scatter, 1e-3, 1e-10),
    Target("columns scaled 1e-15 to 1e15; relative", posteriors.scaled_columns, 5e-6, 1e-13),
    Target("`merge` of 2e7 single rows; relative", posteriors.merged_rows, 1e-5, 1e-13),
    Target("`sequential_update`, 1e6 rows; relative", posteriors.sequential_rows, 2e-5, 1e-12),
    Target("1e5 single-row updates; relative", posteriors.single_updates, 1e-3, 1e-11),
)
# fmt: on
