"""What the trainer and `Network` ask of a model, whichever library it is written in."""

import abc
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr
from jaxtyping import PRNGKeyArray, PyTree

from ...errors import Bounds, UsageError
from ..sites import Site
from .modes import Modes, mode_error

Extras = Mapping[str, PyTree]


@dataclass(frozen=True)
class Call:
    """How one forward pass is to be made."""

    training: bool = False
    key: PRNGKeyArray | None = None
    site: Site | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    """This run's values of the model's vmappable fields."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The caller's own, for the model."""
    fast: bool = False
    """Whether the model's fast form may stand in for it."""
    checked: bool = True
    """Whether a layer in the other mode is an error. A caller's own arguments may ask for that."""
    first_read: int = 0
    """Of a sequence's outputs. A fast form may put anything at earlier positions."""

    def any_key(self) -> PRNGKeyArray:
        """A fixed one by default, for a model that draws in evaluation too."""
        return jax.random.key(0) if self.key is None else self.key


class Field(NamedTuple):
    """One of a model's that changes no shape, so that it can differ between vmapped runs."""

    value: float
    bounds: Bounds = Bounds()
    shortcut: float | None = None
    """A value at which the fast form is cheaper."""


class Adapter(abc.ABC):
    modes: Modes = Modes()
    may_give_weights = False
    """Whether `init` may return arrays that were made beforehand."""

    @abc.abstractmethod
    def init(
        self, key: PRNGKeyArray, inputs: PyTree, fields: Mapping[str, Any]
    ) -> tuple[PyTree, Extras]:
        """The weights, and the other variables by collection."""

    @abc.abstractmethod
    def forward(
        self, params: PyTree, extras: Extras, inputs: PyTree, call: Call
    ) -> tuple[PyTree, Extras]:
        """The outputs, and the other variables as the call leaves them."""

    def vmappable_fields(self, also: tuple[str, ...]) -> dict[str, Field]:
        """Those that the model declares, and those that the user names."""
        if also:
            raise UsageError("`vmappable` names fields of a Linen module, and this model is none.")
        return {}

    def check_inputs(self, inputs: PyTree) -> None:  # noqa: B027
        """Refuse inputs that the model would misread. Most models cannot say."""

    def check_modes(self, params: PyTree, extras: Extras, inputs: PyTree) -> None:
        """Refuse a model that ignores its mode or its seed. It is only traced."""
        self.check_init(inputs)

        def is_random(training: bool) -> bool:
            call = functools.partial(self.keyed_call, training)
            return uses_key(lambda key: self.forward(params, extras, inputs, call(key))[0])

        # The library's own layers are checked in each pass. This finds what goes round them.
        in_evaluation, in_training = is_random(False), is_random(True)
        if in_evaluation and self.modes == Modes():
            raise mode_error("draws random numbers in evaluation, as dropout left on does")
        for path in filter(self.modes.checks, () if in_training else self.dropout_paths()):
            raise mode_error(f"does not use its dropout {path!r} in training", path)

    def check_init(self, inputs: PyTree) -> None:
        """Weights that are all zeros, say, need no key."""
        program, is_keyed = _needed(lambda key: self.init(key, inputs, {})[0])
        is_given = program.constvars and not self.may_give_weights
        if not is_keyed and (is_given or "random_bits" in str(program)):
            raise UsageError(
                "The model's weights do not depend on the key or rngs that it is given, so every "
                "seed would start the same. Make the model from that argument, each time. To start "
                "from given weights, use mi.train(..., init=weights)."
            )

    def keyed_call(self, training: bool, key: PRNGKeyArray) -> Call:
        """A call in which `key` is for whatever evaluation must switch off."""
        return Call(training, key)

    def dropout_paths(self) -> Iterable[str]:
        """Where the library can list its layers without a call."""
        return ()


def arguments_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def require_call(
    function: Any, wanted: str, *args: Any, optional: Iterable[str] = (), **kwargs: Any
) -> None:
    """`optional` names what it is also given, if it takes that after `args`."""
    try:
        signature = _signature(function)
        later = list(signature.parameters)[len(args) :]
        signature.bind(*args, **kwargs, **{name: None for name in optional if name in later})
    except TypeError as error:
        raise UsageError(f"This function is called as {wanted}: {error}.") from None
    except ValueError:  # it is written in C, and has no signature
        pass


def built_by(build: Callable[..., Any], name: str, value: Any) -> Any:
    """`build(value)`, by keyword if it has an argument of that name."""
    own = _signature(build).parameters.get(name)
    by_keyword = own is not None and own.kind is not own.POSITIONAL_ONLY
    args, kwargs = ((), {name: value}) if by_keyword else ((value,), {})
    require_call(build, f"build({name}), like `lambda {name}: Net(8, {name})`", *args, **kwargs)
    return build(*args, **kwargs)


def _signature(function: Any) -> inspect.Signature:
    def plain(each: Any) -> Any:
        if isinstance(each, functools.partial):
            return functools.partial(plain(each.func), *each.args, **each.keywords)
        # The metaclass of NNX hides the arguments of a class.
        return functools.partial(each.__init__, None) if inspect.isclass(each) else each

    return inspect.signature(plain(function))


def is_constant(leaf: object) -> bool:
    """NumPy's masks and indices are part of the program: a model may need their values to trace."""
    return isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biu"


def uses_key(function: Callable[[PRNGKeyArray], PyTree]) -> bool:
    """Whether the result depends on it."""
    return _needed(function)[1]


def _needed(function: Callable[[PRNGKeyArray], PyTree]) -> tuple[Any, bool]:
    """The part of its program that the result needs, and whether the key is in that."""
    program = jax.make_jaxpr(function)(jax.random.key(0)).jaxpr
    needed, used = dce_jaxpr(program, [True] * len(program.outvars))
    return needed, bool(used[-1])
