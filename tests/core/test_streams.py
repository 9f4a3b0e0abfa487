import jax.numpy as jnp
import numpy as np

import mechinterp as mi
from mechinterp.training.schedule import Schedule
from mechinterp.training.trainer import Trainer


def test_each_step_gets_its_own_rows_however_the_run_is_paused():
    loaded = []

    def load(block):
        loaded.append(block)
        return {"values": np.arange(4 * block, 4 * block + 4, dtype=np.float32)}

    def step(state, context):
        value = context.data["values"][context.step % 4] + context.data["offset"]
        return mi.State(state.params.at[context.step].set(value))

    data = {"values": np.zeros(4, np.float32), "offset": np.float32(100)}
    task = mi.Task(
        lambda _: mi.State(jnp.zeros(10)), step, lambda *_: {}, data=data, stream=mi.Stream(4, load)
    )
    trainer, schedule = Trainer(task), Schedule(10, checkpoint_every=5)
    population = trainer.population([(0, {}), (1, {})], 2)
    halfway = next(
        c for c in trainer.chunks(trainer.init(population, 10), population, schedule) if c.step == 5
    )
    assert loaded[:2] == [0, 1]
    *_, last = trainer.chunks(halfway.carry, population, schedule, after=5)
    assert last.carry.state.params.tolist() == [list(range(100, 110))] * 2
    assert (loaded.count(0), max(loaded)) == (1, 2)
