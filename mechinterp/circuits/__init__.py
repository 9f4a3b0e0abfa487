"""Find circuits, in one network or in a whole population. Each function returns a tidy table.

Runs go through one compiled program, as many at a time as fit in memory. The first columns say
which network a row is of. Under jit or vmap, the result is a dict of the table's numeric columns.

Shared args:
    networks: a `Network`, a stack of them, a `Run`, or `Runs`, of which those that are done count.
    sites: names or patterns, such as "blocks.*.attn.hook_z".
    inputs: a batch for the model, with examples on the first axis.
    source_inputs: a batch of the same shape, whose activations are patched in, row for row.
    metric: maps the outputs to a number, or to an array whose mean is taken. It is traced.
    by: the axes along which a site is split into rows: "head", "position", "key", "unit", or an
        axis's number. It may also name them itself, as in {"head": 2}. With none, a site is one
        row.
    steps: the snapshots of runs to look at: "all", or a list. By default the step that they are at.
"""

from .attribution import attribution_patching, gradients
from .direct import direct_attribution, logit_lens, loss_by_position
from .heads import head_scores
from .patching import activation_patching, path_patching
from .products import composition_scores, ov_circuit, qk_circuit
from .roles import by_role, head_roles

__all__ = [
    "activation_patching",
    "attribution_patching",
    "by_role",
    "composition_scores",
    "direct_attribution",
    "gradients",
    "head_roles",
    "head_scores",
    "logit_lens",
    "loss_by_position",
    "ov_circuit",
    "path_patching",
    "qk_circuit",
]
