"""Each cell of the docs' table of SciPy and NumPyro parameters gives our density."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpyro import distributions
from scipy import stats

import jaxwishart as jw
from tests.support import assert_close, case, spd

PAGE = (Path(__file__).parents[1] / "docs/models.md").read_text()
ROWS = [
    row.split("|")[1:4] for row in PAGE.split("| ours |")[1].splitlines() if row.startswith("| `")
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0].split("`")[1])
def test_row(x64, rng, row):
    cov, x, coef = spd(rng, 3), rng.normal(size=3), rng.normal(size=(2, 3))
    n, r = case("NormalWishart", rng).prior, case("MatrixNormalWishart", rng).prior
    t, g = (jw.StudentT(df=df, loc=n.mean, scale=cov) for df in (3.5, np.inf))
    values = {"w": n.precision, "s": n.covariance, "t": t, "g": g, "n": n, "r": r}
    letter, precision = row[0].split("` ")[1][0], np.linalg.inv(cov)
    ours, point = values[letter], {"w": cov, "s": cov, "r": coef}.get(letter, x)
    if letter in "nr":
        unknowns = {"mean" if letter == "n" else "coef": point, "precision": precision}
        expected = ours.log_prob(unknowns) - ours.precision.log_prob(precision)
    else:
        expected = ours.log_prob(point)

    names = values | {"cov": cov, "inv": np.linalg.inv, "cholesky": np.linalg.cholesky}
    for library, method, cell in ((stats, "logpdf", row[1]), (distributions, "log_prob", row[2])):
        for code in re.findall("`(.*?)`", cell):
            theirs = eval(code, vars(library) | names)
            assert_close(getattr(theirs, method)(point), expected)
