"""The one contract of a model, and the adapters that meet it for each library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
from jaxtyping import PRNGKeyArray, PyTree

from ..errors import UsageError
from .adapters.adapter import Adapter, Call, require_call
from .adapters.functions import FunctionAdapter
from .adapters.linen import LinenAdapter
from .adapters.modes import Flags, Modes


@dataclass(frozen=True)
class Model:
    """Any model, as two pure functions of a batch, whose inputs and outputs may be pytrees.

    Args:
        init: `init(key, inputs)` returns the weights.
        apply: `apply(params, inputs)` returns the outputs. If it has an argument `site`, it can
            name its activations. If it has one called `key`, that is a random key in training and
            None in evaluation; and one called `train` says which it is.
    """

    init: Callable[[PRNGKeyArray, PyTree], PyTree]
    apply: Callable[..., PyTree]

    def __post_init__(self) -> None:
        if not (callable(self.init) and callable(self.apply)):
            raise UsageError(
                "A Model takes two functions: init(key, inputs), apply(params, inputs)."
            )
        require_call(self.init, "init(key, inputs)", None, None)
        optional = ("key", "site", *Modes().values(training=True))
        require_call(self.apply, "apply(params, inputs)", None, None, optional=optional)

    @staticmethod
    def from_linen(
        module: nn.Module, *, training_flags: Flags | None = None, fixed_layers: Sequence[str] = ()
    ) -> "Model":
        """A model from a Linen module whose training flag has an unusual name.

        Any other Linen module serves as it is.

        Args:
            module: an instance of a `flax.linen.Module`.
            training_flags: its flags, as arguments or fields, each with its value in training, or
                with a pair of values for training and evaluation. With {}, nothing is checked.
            fixed_layers: the paths of dropout and batch norm layers, or of modules that hold them,
                which are meant to keep one mode. In a path, * stands for anything.
        """
        if not isinstance(module, nn.Module):
            raise UsageError(
                f"from_linen needs an instance of a flax.linen.Module; got {module!r}."
            )
        return _adapted(LinenAdapter(module, _modes(training_flags, fixed_layers)))

    @staticmethod
    def from_nnx(
        build: Callable[[Any], Any],
        *,
        training_flags: Flags | None = None,
        fixed_layers: Sequence[str] = (),
    ) -> "Model":
        """A model from a Flax NNX module.

        Args:
            build: a function such as `lambda rngs: Net(rngs)`, which each run calls with its own.
            training_flags: the module's flags, if their names are unusual, as in `from_linen`.
            fixed_layers: the paths of layers that are meant to keep one mode, as in `from_linen`.

        Example:
            >>> import jax
            >>> from flax import nnx
            >>> model = mi.Model.from_nnx(lambda rngs: nnx.Linear(3, 2, rngs=rngs))
            >>> inputs = jax.numpy.ones((4, 3))
            >>> params = model.init(jax.random.key(0), inputs)
            >>> sorted(params), model.apply(params, inputs).shape
            (['bias', 'kernel'], (4, 2))
        """
        from .adapters.nnx import NNXAdapter

        _require_builder(build, "from_nnx(lambda rngs: Net(rngs))")
        return _adapted(NNXAdapter(build, _modes(training_flags, fixed_layers)))

    @staticmethod
    def from_equinox(
        build: Callable[[PRNGKeyArray], Any],
        *,
        training_flags: Flags | None = None,
        fixed_layers: Sequence[str] = (),
    ) -> "Model":
        """A model from an Equinox module, which is written for one example.

        Args:
            build: a function such as `lambda key: Net(key)`, which each run calls with its own.
            training_flags: the module's flags, if their names are unusual, as in `from_linen`.
            fixed_layers: the paths of layers that are meant to keep one mode, as in `from_linen`.
        """
        _require_builder(build, "from_equinox(lambda key: Net(key))")
        try:
            from .adapters.equinox import EquinoxAdapter
        except ModuleNotFoundError as error:
            raise UsageError(
                'This needs Equinox: pip install ".[equinox]" in the clone.'
            ) from error
        return _adapted(EquinoxAdapter(build, _modes(training_flags, fixed_layers)))


AnyModel = Model | nn.Module


def adapter_of(model: AnyModel) -> Adapter:
    if isinstance(model, nn.Module):
        return LinenAdapter(model)
    if not isinstance(model, Model):
        raise UsageError(
            "The model must be an instance of a flax.linen.Module, or a mechinterp.Model; got "
            f"{type(model).__name__}. See Model.from_nnx and Model.from_equinox."
        )
    if isinstance(model.apply, _Apply) and model.init == _Init(model.apply.adapter):
        return model.apply.adapter
    return FunctionAdapter(model.init, model.apply)


@dataclass(frozen=True)
class _Init:
    adapter: Adapter

    def __call__(self, key: PRNGKeyArray, inputs: PyTree) -> PyTree:
        params, extras = self.adapter.init(key, inputs, {})
        if extras:
            raise UsageError(
                f"Besides its weights this model has {', '.join(extras)}, which init and apply "
                "cannot carry. Give the whole model to mechinterp.supervised."
            )
        return params


@dataclass(frozen=True)
class _Apply:
    adapter: Adapter

    def __call__(
        self, params: PyTree, inputs: PyTree, key: PRNGKeyArray | None = None, **arguments: Any
    ) -> PyTree:
        """With a key, in training mode."""
        call = Call(training=key is not None, key=key, arguments=arguments, checked=not arguments)
        return self.adapter.forward(params, {}, inputs, call)[0]


def _adapted(adapter: Adapter) -> Model:
    return Model(_Init(adapter), _Apply(adapter))


def _modes(flags: Flags | None, fixed: Sequence[str]) -> Modes:
    return Modes(flags, (fixed,) if isinstance(fixed, str) else tuple(fixed))


def _require_builder(build: object, example: str) -> None:
    is_a_module = any(kind.__name__ == "Module" for kind in type(build).__mro__)
    if is_a_module or not callable(build):
        raise UsageError(f"Each run draws its own weights, so pass a function: Model.{example}.")
