"""Minimise a function of a vector within a box, in one `while_loop` that evaluates it once a step.

Rounding shapes both searches. In float32 the evidence of a million rows is off by whole nats while
its gradient keeps several digits, so slopes decide wherever values cannot. Tolerances are distances
in the coordinates, turned into gradients by a measured curvature, so the function's scale and
offset do not matter.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxwishart._numerics.batching import varying_like

# The distance from the minimum to aim for, along the most curved direction.
_RESOLUTION = {"float32": 2e-5, "float64": 1e-8}
_SLACK = 50  # how many times farther a search that rounding has stopped may be, and have converged
_SHORT_STEP = 0.01  # over this distance, the slopes at both ends give the change in value
_STALLED_STEPS = 20

Loss = Callable[[Array], Array]


class Box(NamedTuple):
    """Bounds, which may be infinite."""

    lower: Array
    upper: Array

    def clip(self, x: Array) -> Array:
        """The nearest point inside."""
        return jnp.clip(x, self.lower, self.upper)

    def blocks(self, x: Array, direction: Array) -> Array:
        """The coordinates that cannot move that way."""
        return ((x <= self.lower) & (direction < 0)) | ((x >= self.upper) & (direction > 0))


class Point(NamedTuple):
    """A place where the function was evaluated."""

    x: Array
    value: Array
    gradient: Array
    held: Array  # the coordinates that press against a bound

    @property
    def free_gradient(self) -> Array:
        """The gradient in the coordinates that can follow it."""
        return jnp.where(self.held, 0, self.gradient)

    @property
    def finite(self) -> Array:
        """Whether the value and the gradient are usable."""
        return jnp.isfinite(self.value) & jnp.isfinite(self.gradient).all()


class Found(NamedTuple):
    """Where a search ended."""

    point: Point
    converged: Array
    steps: Array


class _Gauge(NamedTuple):
    """The largest recent curvature, measured over distances long enough to stand above rounding."""

    anchor: Point
    curvature: Array

    def after(self, point: Point) -> "_Gauge":
        distance = _length(point.x - self.anchor.x)
        change = _length(jnp.where(point.held, 0, point.gradient - self.anchor.gradient))
        usable = point.finite & (distance > _SLACK * _resolution(point.x))
        moved = _Gauge(point, jnp.maximum(self.curvature / 2, change / distance))
        first = _Gauge(point, self.curvature)
        return _choose(self.anchor.finite, _choose(usable, moved, self), first)

    def is_near_minimum(self, point: Point, slack: float) -> Array:
        allowed = slack * _resolution(point.x) * self.curvature
        return point.finite & (_length(point.free_gradient) <= allowed)


class _State(NamedTuple):
    point: Point
    gauge: _Gauge
    trial: Array
    method: Any
    steps: Array
    converged: Array
    stuck: Array


class _Line(NamedTuple):
    step: Array  # the next trial, from the current point
    first_gradient: Array  # where this line began
    memory: optax.OptState
    quiet: Array  # steps in a row with nothing left to gain


def lbfgs(loss: Loss, start: Array, box: Box, max_steps: Array, magnitude: Array) -> Found:
    """Projected L-BFGS. `magnitude` is the size of terms that may have cancelled in the value.

    optax gives the directions. Its line searches know no bounds, and each would compile `loss`
    again, so here a trial is one step of the loop: it is taken, taken and extended, or shortened.
    """
    directions = optax.scale_by_lbfgs(memory_size=min(2 * len(start), 30))
    patience = min(2 + len(start) // 2, 10)  # a flat direction shows only once the rest is done
    blank = jax.tree.map(
        lambda a: a.astype(start.dtype) if a.dtype.kind == "f" else a, directions.init(start)
    )

    def advance(state: _State, new: Point, gauge: _Gauge) -> _State:
        old, line = state.point, state.method
        first, moved = ~old.finite, new.x - old.x
        before, after = (old.gradient * moved).sum(), (new.gradient * moved).sum()
        taken = first | _improves(old, new, before, after, magnitude)
        point = _choose(taken, new, old)
        gradient = point.free_gradient

        # A line ends once its slope has eased. Curvature learnt under other bounds is no use.
        restart = taken & (first | (new.held != old.held).any())
        eased = after > 0.9 * (line.first_gradient * moved).sum()
        turn = restart | (taken & eased)
        ascent, memory = directions.update(gradient, _choose(restart, blank, line.memory), point.x)
        shrink = jnp.where(after > before, jnp.clip(before / (before - after), 0.1, 0.5), 0.25)
        step = jnp.where(turn, -ascent, jnp.where(taken, 4, shrink) * line.step)
        step = jnp.where(point.held | box.blocks(point.x, step), 0, step)

        lost = ~((step * gradient).sum() < 0)
        steepest = -gradient / jnp.maximum(gauge.curvature, _length(gradient))
        step = jnp.where(restart | lost, steepest, step)
        step *= jnp.minimum(1, jnp.maximum(2, 4 * _length(moved)) / _length(step))
        line = _choose(
            turn | lost,
            _Line(step, gradient, _choose(lost, blank, memory), line.quiet),
            line._replace(step=step),
        )

        slight = jnp.abs(before) <= _resolution(start) ** 2 * gauge.curvature
        quiet = jnp.where(slight & ~first, line.quiet + (eased | ~taken).astype(jnp.int32), 0)
        settled = (quiet >= patience) | ~gradient.any()
        return state._replace(
            point=point,
            trial=box.clip(point.x + step),
            method=line._replace(quiet=quiet),
            converged=settled & gauge.is_near_minimum(point, _SLACK),
            stuck=quiet >= _STALLED_STEPS,
        )

    line = _Line(jnp.zeros_like(start), jnp.zeros_like(start), blank, jnp.int32(0))
    return _run(loss, start, box, max_steps, line, advance)


def descend(
    optimizer: optax.GradientTransformation, loss: Loss, start: Array, box: Box, max_steps: Array
) -> Found:
    """Follow any optax optimiser, and put each of its steps back into the box."""
    extended = optax.with_extra_args_support(optimizer)

    def advance(state: _State, new: Point, gauge: _Gauge) -> _State:
        def within(x: Array) -> Array:
            inside = (box.lower <= x) & (x <= box.upper) & ~new.held
            return loss(jnp.where(inside, x, jnp.where(new.held, new.x, box.clip(x))))

        gradient = new.free_gradient
        step, method = extended.update(
            gradient, state.method, new.x, value=new.value, grad=gradient, value_fn=within
        )
        return state._replace(
            point=_choose(new.finite | ~state.point.finite, new, state.point),
            trial=jnp.where(new.held, new.x, box.clip(new.x + step)).astype(start.dtype),
            method=method,
            converged=gauge.is_near_minimum(new, 5),
            stuck=~new.finite,
        )

    return _run(loss, start, box, max_steps, extended.init(start), advance)


def _run(
    loss: Loss,
    start: Array,
    box: Box,
    max_steps: Array,
    method: Any,
    advance: Callable[[_State, Point, _Gauge], _State],
) -> Found:
    def unfinished(state: _State) -> Array:
        return ~state.converged & ~state.stuck & (state.steps < max_steps)

    def step(state: _State) -> _State:
        value, gradient = jax.value_and_grad(loss)(state.trial)
        new = Point(state.trial, value, gradient, box.blocks(state.trial, -gradient))
        gauge = state.gauge.after(new)
        state = advance(state, new, gauge)
        stuck = state.stuck | ~state.point.finite
        return state._replace(gauge=gauge, steps=state.steps + 1, stuck=stuck)

    # The start is evaluated inside the loop too, as step 0, so that `loss` is compiled once.
    zero, no = jnp.zeros((), start.dtype), jnp.zeros((), bool)
    nowhere = Point(start, zero + jnp.nan, jnp.zeros_like(start), jnp.zeros(start.shape, bool))
    state = _State(nowhere, _Gauge(nowhere, zero), start, method, jnp.int32(-1), no, no)
    state = lax.while_loop(unfinished, step, varying_like(state, start))
    return Found(state.point, state.converged, state.steps)


def _improves(old: Point, new: Point, before: Array, after: Array, magnitude: Array) -> Array:
    """Armijo's test, or Hager and Zhang's form of it in the slopes `before` and `after` a step."""
    rise = new.value - old.value
    noise = 16 * float(jnp.finfo(rise.dtype).eps) * (jnp.abs(old.value) + magnitude)
    unclear = (jnp.abs(rise) <= noise) | (_length(new.x - old.x) < _SHORT_STEP)
    lower = jnp.where(unclear, after <= -0.8 * before, rise <= 1e-4 * before)
    return new.finite & (before < 0) & lower


def _resolution(x: Array) -> float:
    return _RESOLUTION[x.dtype.name]


def _length(x: Array) -> Array:
    return jnp.abs(x).max()


def _choose(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
