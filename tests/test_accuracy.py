"""Every row of the accuracy table, against mpmath. float32 runs with x64 off."""

import jax
import pytest

from experiments.accuracy import posteriors
from experiments.accuracy.targets import TARGETS

CASES = [
    pytest.param(target, subject, id=f"{target.errors.__name__}-{subject}")
    for target in TARGETS
    for subject in target.ours
]


@pytest.mark.parametrize(("target", "subject"), CASES)
def test_target(target, subject, dtype):
    options = {}
    # A summary is the same for all models, so one case goes past 2**24 rows. A GPU would take long.
    in_full = (subject, dtype, jax.default_backend()) == ("KnownMean", "float32", "cpu")
    if target.errors is posteriors.merged_rows and not in_full:
        options = {"rows": 10**5}
    assert target.worst(subject, dtype, **options) <= getattr(target, dtype.name)
