"""A second implementation, in NumPy, of other people's models in their own layouts."""

import numpy as np
from scipy import special

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * special.ndtr(x),
    "gelu_new": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "silu": lambda x: x * special.expit(x),
}


def random_weights(shapes):
    rng = np.random.default_rng(0)
    return {key: np.float32(rng.normal(0, 0.4, shape)) for key, shape in shapes.items()}


def column_weights(tokens=7, positions=2, depth=1, width=10, heads=4):
    """The layout of Nanda et al. and Zhong et al."""
    size = width // heads
    shapes = {"embed.W_E": (width, tokens), "pos_embed.W_pos": (positions, width)}
    block = {f"attn.W_{letter}": (heads, size, width) for letter in "QKV"}
    block |= {"attn.W_O": (width, heads * size), "attn.mask": (positions, positions)}
    block |= {"mlp.W_in": (4 * width, width), "mlp.b_in": (4 * width,)}
    block |= {"mlp.W_out": (width, 4 * width), "mlp.b_out": (width,)}
    shapes |= {f"blocks.{i}.{key}": shape for i in range(depth) for key, shape in block.items()}
    return random_weights(shapes | {"unembed.W_U": (width, tokens)})


def lens_weights(tokens=8, classes=7, depth=2, width=6, heads=2, size=5, neurons=9):
    shapes = {"embed.W_E": (tokens, width), "pos_embed.W_pos": (3, width)}
    block = {f"attn.W_{letter}": (heads, width, size) for letter in "QKV"}
    block |= {f"attn.b_{letter}": (heads, size) for letter in "QKV"}
    block |= {"attn.W_O": (heads, size, width), "attn.b_O": (width,)}
    block |= {"attn.mask": (3, 3), "attn.IGNORE": ()}
    block |= {"mlp.W_in": (width, neurons), "mlp.b_in": (neurons,)}
    block |= {"mlp.W_out": (neurons, width), "mlp.b_out": (width,)}
    shapes |= {f"blocks.{i}.{key}": shape for i in range(depth) for key, shape in block.items()}
    return random_weights(shapes | {"unembed.W_U": (width, classes), "unembed.b_U": (classes,)})


def transformer_logits(weights, tokens, *, rate=1.0, causal=False, activation="relu"):
    """One sequence, a position and a head at a time."""
    is_lens = "unembed.b_U" in weights
    x = (weights["embed.W_E"] if is_lens else weights["embed.W_E"].T)[tokens].astype(float)
    x += weights["pos_embed.W_pos"]
    for layer in range(sum(key.endswith("W_in") for key in weights)):
        prefix = f"blocks.{layer}."
        w = {k.rpartition(".")[2]: v for k, v in weights.items() if k.startswith(prefix)}
        heads, mixed = len(w["W_Q"]), np.zeros_like(x)
        for h in range(heads):
            q, k, v = (
                x @ w[f"W_{n}"][h] + w[f"b_{n}"][h] if is_lens else x @ w[f"W_{n}"][h].T
                for n in "QKV"
            )
            out = w["W_O"][h] if is_lens else np.split(w["W_O"], heads, axis=1)[h].T
            for i in range(len(x)):
                seen = slice(i + 1 if causal else None)
                share = special.softmax(k[seen] @ q[i] / len(q[i]) ** 0.5)
                mixed[i] += (rate * share + 1 - rate) @ v[seen] @ out
        x = x + mixed + w.get("b_O", 0)
        W_in, W_out = (w[name] if is_lens else w[name].T for name in ("W_in", "W_out"))
        x = x + ACTIVATIONS[activation](x @ W_in + w["b_in"]) @ W_out + w["b_out"]
    return x[-1] @ weights["unembed.W_U"] + weights.get("unembed.b_U", 0)


def mlp_weights(kind):
    tables = ["embed1", "embed2"] if kind == "X" else ["embed"]
    shapes = {f"{name}.weight": (7, 4 if kind == "D" else 8) for name in tables}
    for layer in ("l1", "l2")[: 1 + (kind in "BC")]:
        shapes |= {f"{layer}.weight": (8, 8), f"{layer}.bias": (8,)}
    return random_weights(shapes | {"unembed.weight": (7, 8)})


def mlp_logits(weights, kind, a, b):
    def layer(name, x):
        return weights[f"{name}.weight"] @ x + weights[f"{name}.bias"]

    relu = ACTIVATIONS["relu"]
    x = weights["embed1.weight" if kind == "X" else "embed.weight"][a]
    y = weights["embed2.weight" if kind == "X" else "embed.weight"][b]
    if kind == "C":
        hidden = relu(layer("l1", x) + layer("l1", y))
    else:
        hidden = relu(layer("l1", np.concatenate([x, y]) if kind == "D" else x + y))
    return weights["unembed.weight"] @ (relu(layer("l2", hidden)) if kind in "BC" else hidden)
