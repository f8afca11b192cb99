"""A user's function as a pytree: its arrays are the leaves, and its program is compared by value.

Passing the function itself to `jit` would compile each new lambda afresh, and would keep stale data
for one whose globals have changed. Tracing it on every call does neither, and brings out the arrays
that it closes over, so that the tuned prior can be differentiated in them.
"""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun

from jaxwishart._base.shapes import check_type
from jaxwishart._models.model import Model


@dataclasses.dataclass(frozen=True)
class _Program:
    jaxpr: Jaxpr = dataclasses.field(compare=False)
    fingerprint: Hashable


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Objective:
    """A traced function from a prior to one number."""

    arrays: list[Any]
    program: _Program = dataclasses.field(metadata={"static": True})

    @classmethod
    def traced(cls, function: Callable[[Any], Array], prior: Model) -> "Objective":
        """Trace `function` for priors of this type and size."""
        check_type("objective", function, Callable, "a function of the prior")  # type: ignore[arg-type]

        def score(prior: Model) -> Array:
            value = jnp.asarray(function(prior))
            if value.shape or not jnp.issubdtype(value.dtype, jnp.floating):
                raise ValueError(
                    "objective must return one real number to maximise, got "
                    f"{value.dtype} of shape {value.shape}. Sum scores over rows and groups"
                )
            return value.astype(prior.dtype)

        closed = jax.make_jaxpr(score)(prior)
        return cls(list(closed.consts), _Program(closed.jaxpr, _fingerprint(closed.jaxpr)))

    def __call__(self, prior: Model) -> Array:
        program = jaxpr_as_fun(ClosedJaxpr(self.program.jaxpr, self.arrays))
        return program(*jax.tree.leaves(prior))[0]


def _fingerprint(jaxpr: Jaxpr) -> Hashable:
    """Equal only for equal programs. Nested ones compare by identity, which `jit` preserves."""
    made = [*jaxpr.constvars, *jaxpr.invars, *(v for eqn in jaxpr.eqns for v in eqn.outvars)]
    numbers = {var: number for number, var in enumerate(made)}

    def read(atom: Any) -> Hashable:
        return atom.aval, np.asarray(atom.val).tobytes() if isinstance(atom, Literal) else numbers[
            atom
        ]

    steps = [(e.primitive, *e.params.items(), *map(read, e.invars)) for e in jaxpr.eqns]
    return *map(read, made), *steps, *map(read, jaxpr.outvars)
