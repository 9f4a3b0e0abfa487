"""Training steps of each built-in kind, on every contender."""

from .cases import CASES
from .contest import contest


def tables(options, machine):
    for case in map(CASES.get, options.cases):
        yield f"{case.title}; {case.runs} runs", contest(case, options.contenders, options, machine)
