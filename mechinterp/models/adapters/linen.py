"""Flax Linen modules."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.errors import ModifyScopeVariableError
from jaxtyping import PRNGKeyArray, PyTree

from ...errors import Bounds, UsageError, unknown_name
from ..sites import Site, through_site
from .adapter import Adapter, Call, Extras, Field, arguments_of
from .modes import LayerKind, Modes

# By the function that Flax runs, which every subclass reaches in the end.
_KINDS = {
    kind.base.__call__.__wrapped__: kind
    for kind in (
        LayerKind(nn.Dropout, "deterministic", "rate"),
        LayerKind(nn.MultiHeadDotProductAttention, "deterministic", "dropout_rate"),
        LayerKind(nn.BatchNorm, "use_running_average"),
    )
}
_SITE_CALLS = itertools.count()


@dataclass(frozen=True)
class LinenAdapter(Adapter):
    """A module may also have `check_inputs`, `VMAPPABLE`, fast forms and `SHORTCUTS`."""

    module: Any
    modes: Modes = field(default_factory=Modes)

    def __post_init__(self) -> None:
        self.modes.require_flags_in(self.module.__call__, vars(self.module))

    def init(
        self, key: PRNGKeyArray, inputs: PyTree, fields: Mapping[str, Any]
    ) -> tuple[PyTree, Extras]:
        call = Call(fields=fields, checked=False)
        module, arguments = self._in_mode(call)
        with _layers_in_mode(self.modes, call):
            extras = dict(module.init(key, inputs, method=self._method(arguments, call)))
        return extras.pop("params"), extras

    def forward(
        self, params: PyTree, extras: Extras, inputs: PyTree, call: Call
    ) -> tuple[PyTree, Extras]:
        module, arguments = self._in_mode(call)
        if call.fast and self._stands_in("fast_form") and module.has_fast_form(len(inputs)):
            return module.fast_form(params, inputs), extras
        if call.fast and call.first_read and self._stands_in("fast_form_from"):
            return module.fast_form_from(params, inputs, call.first_read), extras
        takes_site = "site" in arguments_of(module.__call__)
        if call.site and takes_site:
            arguments["site"] = call.site
        options = {"rngs": call.any_key(), **call.arguments}
        if "method" in options:
            options = arguments | options
        else:
            options["method"] = self._method(arguments, call)
        if call.training:
            # What a model sows is appended on every call, so it cannot be carried through a loop.
            options["mutable"] = [name for name in extras if not _is_sown(extras[name])]
        with contextlib.ExitStack() as interceptors:
            interceptors.enter_context(_layers_in_mode(self.modes, call))
            if call.site and not takes_site:
                interceptors.enter_context(_submodules_as_sites(call.site))
            result = module.apply({"params": params, **extras}, inputs, **options)
        return (result[0], {**extras, **result[1]}) if call.training else (result, extras)

    def vmappable_fields(self, also: tuple[str, ...]) -> dict[str, Field]:
        bounds = dict.fromkeys(also, Bounds()) | getattr(self.module, "VMAPPABLE", {})
        if unknown := sorted(bounds.keys() - vars(self.module).keys()):
            raise unknown_name("model field", unknown[0], self.module.__dataclass_fields__)
        shortcuts = getattr(self.module, "SHORTCUTS", {}) if self._stands_in("fast_form") else {}
        return {
            name: Field(getattr(self.module, name), bounds[name], shortcuts.get(name))
            for name in bounds
        }

    def check_inputs(self, inputs: PyTree) -> None:
        if self._has("check_inputs"):
            self.module.check_inputs(jax.tree.map(np.asarray, inputs))

    def check_modes(self, params: PyTree, extras: Extras, inputs: PyTree) -> None:
        try:
            super().check_modes(params, extras, inputs)
        except ModifyScopeVariableError as error:
            raise UsageError(
                "The model changes a variable in evaluation, as batch statistics left on do. Give "
                f"it an argument `train`, and change variables only if that is true. {error}"
            ) from error

    def check_init(self, inputs: PyTree) -> None:
        """Linen hands each weight its key."""

    def keyed_call(self, training: bool, key: PRNGKeyArray) -> Call:
        """Streams other than dropout's may draw in evaluation, as a variational model's does."""
        return Call(training, arguments={"rngs": {"params": jax.random.key(0), "dropout": key}})

    def _in_mode(self, call: Call) -> tuple[Any, dict[str, Any]]:
        """The module, and its arguments. A flag may be either."""
        fields = self.modes.fields(self.module, call.training)
        arguments = self.modes.arguments(self.module.__call__, call.training, fields)
        fields = {name: value for name, value in fields.items() if name not in arguments}
        return self.module.clone(**call.fields, **fields), arguments

    def _method(self, arguments: Mapping[str, Any], call: Call) -> Callable[..., Any]:
        """`__call__`, with what a model under `nn.jit` or `nn.remat` needs."""
        variant = repr((self.modes, call.training, call.checked)), call.site and next(_SITE_CALLS)

        def method(module: Any, inputs: PyTree, /, **callers: Any) -> Any:
            # `nn.jit` reuses a trace made under other interceptors, unless these flags differ.
            for scope in nn.transforms.get_module_scopes(module)[0]:
                scope.flags = scope.flags.copy({"mechinterp": variant})
            ours = {name: value for name, value in arguments.items() if name not in callers}
            args, kwargs = _past_transforms(module.__call__, ours)
            return module(inputs, *args, **kwargs, **callers)

        return method

    def _has(self, method: str) -> bool:
        return hasattr(type(self.module), method)

    def _stands_in(self, fast_form: str) -> bool:
        """A subclass with a `__call__` of its own is another function than its parent's form."""
        for kind in type(self.module).__mro__:
            if fast_form in vars(kind) or "__call__" in vars(kind):
                return fast_form in vars(kind)
        return False


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Static:
    """Carries a value through a transform, which would trace it."""

    value: Any


def _past_transforms(call: Any, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """For a model such as `nn.remat(Net)()`. By position, where `static_argnums` may name them."""
    if getattr(call, "__globals__", None) is not vars(nn.transforms):
        return [], arguments
    kwargs = {name: _Static(value) for name, value in arguments.items()}
    later = list(arguments_of(call).values())[1:]
    positions = [each.name for each in later if each.kind is not each.KEYWORD_ONLY]
    args = [kwargs.pop(name) for name in itertools.takewhile(kwargs.__contains__, positions)]
    return args, kwargs


def _layers_in_mode(modes: Modes, call: Call) -> contextlib.AbstractContextManager[None]:
    """Sets the layers that no flag reaches, such as those in an `nn.Sequential`, and checks all."""

    def in_mode(call_next: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        module = context.module
        args, kwargs = list(map(_plain, args)), {k: _plain(v) for k, v in kwargs.items()}
        if kind := _KINDS.get(context.orig_method.func):
            if kind.mode_in_call(module, args, kwargs) is None:
                given = dict(zip(arguments_of(context.orig_method), args, strict=False)) | kwargs
                args, kwargs = (), given | {kind.flag: not call.training}
            path = "/".join(module.path)
            is_checked = call.checked and modes.checks(path)
            if is_checked and (fault := kind.fault(module, args, kwargs, path, call.training)):
                # Programs with a plain module and a frozen layer must go on working.
                if not call.training or modes != Modes():
                    raise fault
                warnings.warn(str(fault), stacklevel=1)
        return call_next(*args, **kwargs)

    return nn.intercept_methods(in_mode)


def _plain(argument: Any) -> Any:
    return argument.value if isinstance(argument, _Static) else argument


def _submodules_as_sites(site: Site) -> contextlib.AbstractContextManager[None]:
    running: list[nn.Module] = []
    wrappers: list[nn.Module] = []

    def as_site(call_next: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        module = context.module
        is_call_of_super = any(module is each for each in running)
        if context.method_name != "__call__" or not module.path or is_call_of_super:
            return call_next(*args, **kwargs)
        # A transform such as `nn.scan` calls a copy at the same path, which is the one to name.
        wrappers.extend(each for each in running if each.path == module.path)
        running.append(module)
        outputs = call_next(*args, **kwargs)
        running.pop()
        if any(module is each for each in wrappers):
            return outputs
        return through_site(site, "/".join(module.path), outputs)

    return nn.intercept_methods(as_site)


def _is_sown(collection: PyTree) -> bool:
    leaves = jax.tree.leaves(collection, is_leaf=lambda node: isinstance(node, tuple))
    return any(isinstance(leaf, tuple) for leaf in leaves)
