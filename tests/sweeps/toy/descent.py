"""Noisy gradient descent on w²/2. Without noise, w = start × (1 − rate)^step."""

import jax
import jax.numpy as jnp

import mechinterp as mi


def descent(config):
    def init(context):
        return mi.State({"w": jnp.full(config.model.size, 1.0)}, optimizer=jnp.zeros(()))

    def step(state, context):
        rate = context.settings["optimizer.learning_rate"]
        if config.optimizer.decays:
            rate *= 1 - context.step / context.total_steps
        noise = context.settings["task.noise"] * jax.random.uniform(context.key, (), jnp.float32)
        # The noise accumulates in the optimiser's state, so a resume that lost it would show.
        drift = 0.5 * state.optimizer + noise
        return mi.State({"w": state.params["w"] * (1 - rate) + drift}, drift)

    def evaluate(state, context):
        return {"train_loss": jnp.mean(state.params["w"] ** 2) / 2}

    return mi.Task(
        init,
        step,
        evaluate,
        settings={
            "optimizer.learning_rate": config.optimizer.learning_rate,
            "task.noise": config.task.noise,
        },
        bounds={"optimizer.learning_rate": mi.Bounds(0)},
        reads_total_steps=config.optimizer.decays,
    )
