"""Compiling dominates these tests, so they share shapes: D = 3, N = 40, 4 x 1000 draws."""

import numpy as np
import pytest

from experiments.validation_problems import MODELS, make_problem


@pytest.fixture(params=MODELS)
def problem(request):
    return make_problem(np.random.default_rng(1), request.param, 3, 40)


@pytest.fixture
def known_mean():
    return make_problem(np.random.default_rng(2), "KnownMean", 3, 40)


@pytest.fixture
def normal_wishart():
    return make_problem(np.random.default_rng(3), "NormalWishart", 3, 40)
