"""What a start does only once, or side by side."""

import dataclasses
from collections import Counter

import pytest
from training_helpers import assert_identical, lowered_programs, noisy_descent

import mechinterp as mi
from mechinterp.training.devices import executor


def test_each_function_of_a_task_is_traced_once():
    task, calls = noisy_descent(), Counter()

    def counted(name):
        def function(*arguments):
            calls[name] += 1
            return getattr(task, name)(*arguments)

        return function

    functions = {name: counted(name) for name in ("init", "step", "evaluate")}
    mi.train(dataclasses.replace(task, **functions), seeds=3, steps=5)
    assert calls == dict.fromkeys(functions, 1)


@pytest.mark.parametrize("stop", [None, lambda metrics: metrics["loss"] < 0])
def test_a_program_that_is_compiled_ahead_is_the_one_that_runs(monkeypatch, stop):
    found = []
    for cores in (1, 2):
        monkeypatch.setattr(executor, "usable_cores", lambda cores=cores: cores)
        with lowered_programs() as programs:
            trained = mi.train(noisy_descent(), seeds=1, steps=5, stop=stop)
        assert len(programs) == 1
        found.append(trained.params())
    assert_identical(*found)
