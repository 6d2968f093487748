"""Times nanochat's model and optimizer written plainly in JAX, on the CPU, and prints one JSON document.

Every layer sees the whole context, as in upstream's CPU recipe. Parameters have upstream's names.
"""

import argparse
import functools
import json
import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp

Array = Any
Tree = dict[str, Array]

POLAR_EXPRESS = [
    (8.156554524902461, -22.48329292557795, 15.878769915207462),
    (4.042929935166739, -2.808917465908714, 0.5000178451051316),
    (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
    (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
    (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
]


def random_weights(depth: int, head_dim: int, vocab: int) -> Tree:
    heads = -(-depth * 64 // head_dim)
    c = heads * head_dim
    shapes: dict[str, tuple[int, ...]] = {"transformer.wte.weight": (vocab, c), "lm_head.weight": (vocab, c)}
    shapes |= {"resid_lambdas": (depth,), "x0_lambdas": (depth,), "smear_gate.weight": (1, 24)}
    shapes |= {"smear_lambda": (1,), "backout_lambda": (1,)}
    for i in range(depth):
        layer = {f"attn.c_{name}": (c, c) for name in ["q", "k", "v", "proj"]}
        layer |= {"mlp.c_fc": (4 * c, c), "mlp.c_proj": (c, 4 * c)}
        if i % 2 == (depth - 1) % 2:
            layer["attn.ve_gate"] = (heads, 12)
            shapes[f"value_embeds.{i}.weight"] = (vocab, c)
        shapes |= {f"transformer.h.{i}.{name}.weight": shape for name, shape in layer.items()}
    return {
        name: jax.random.normal(jax.random.key(i), shape) / c**0.5 for i, (name, shape) in enumerate(shapes.items())
    }


def norm(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + jnp.finfo(jnp.float32).eps)


def rotary(x: Array) -> Array:  # [B, T, H, D]
    half = x.shape[-1] // 2
    angles = jnp.arange(x.shape[1])[:, None, None] / 100000 ** (jnp.arange(half) / half)
    a, b, cos, sin = x[..., :half], x[..., half:], jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos + b * sin, b * cos - a * sin], -1)


def layer(w: Tree, i: int, x: Array, tokens: Array, head_dim: int) -> Array:  # [B, T, C]
    def linear(x: Array, name: str) -> Array:
        return x @ w[f"transformer.h.{i}.{name}.weight"].T

    h, by_head = norm(x), (*tokens.shape, -1, head_dim)
    q, k, v = (linear(h, f"attn.c_{name}").reshape(by_head) for name in "qkv")  # [B, T, H, D]
    if f"value_embeds.{i}.weight" in w:
        gate = 3 * jax.nn.sigmoid(linear(h[..., :12], "attn.ve_gate"))
        v += gate[..., None] * w[f"value_embeds.{i}.weight"][tokens].reshape(by_head)
    y = jax.nn.dot_product_attention(1.2 * norm(rotary(q)), 1.2 * norm(rotary(k)), v, is_causal=True)
    x += linear(y.reshape(x.shape), "attn.c_proj")
    return x + linear(jax.nn.relu(linear(norm(x), "mlp.c_fc")) ** 2, "mlp.c_proj")


def loss(w: Tree, tokens: Array, targets: Array, head_dim: int) -> Array:
    x = norm(w["transformer.wte.weight"][tokens])  # [B, T, C]
    before = jnp.pad(x[:, :-1], ((0, 0), (1, 0), (0, 0)))
    x = first = x + w["smear_lambda"] * jax.nn.sigmoid(x[..., :24] @ w["smear_gate.weight"].T) * before
    depth = len(w["resid_lambdas"])
    for i in range(depth):
        x = layer(w, i, w["resid_lambdas"][i] * x + w["x0_lambdas"][i] * first, tokens, head_dim)
        if i == depth // 2:
            middle = x
    logits = 15 * jnp.tanh(norm(x - w["backout_lambda"] * middle) @ w["lm_head.weight"].T / 15)  # [B, T, V]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets[..., None], -1).mean()


def adamw(w: Array, g: Array, mean: Array, square: Array, step: Array) -> tuple[Array, Array, Array]:
    mean, square = mean + 0.2 * (g - mean), square + 0.04 * (g * g - square)
    change = mean / (1 - 0.8**step) / (jnp.sqrt(square / (1 - 0.96**step)) + 1e-10)
    return w * (1 - 1e-6) - 1e-4 * change, mean, square


def muon(w: Array, g: Array, momentum: Array, variance: Array) -> tuple[Array, Array, Array]:
    (m, n), size = w.shape, jnp.linalg.norm
    momentum += 0.15 * (g - momentum)
    x = g + 0.85 * (momentum - g)
    x *= size(x) / m**0.5 / jnp.maximum(size(x, axis=1, keepdims=True), 1e-6)
    x /= 1.01 * size(x) + 1e-6
    for a, b, c in POLAR_EXPRESS:
        gram = x.T @ x if m > n else x @ x.T
        mix = b * gram + c * (gram @ gram)
        x = a * x + (x @ mix if m > n else mix @ x)
    x *= min(m, n) ** 0.5 / jnp.maximum(size(x), 1e-6)
    variance += 0.1 * (jnp.mean(x * x, int(m >= n), keepdims=True) - variance)
    evened = x * jax.lax.rsqrt(jnp.maximum(variance, 1e-10))
    x = evened * size(x) / jnp.maximum(size(evened), 1e-10)
    return w - 1e-4 * max(1, m / n) ** 0.5 * (x + 0.2 * w * (x * w >= 0)), momentum, variance


def uses_muon(name: str) -> bool:
    return name.startswith("transformer.h.")


def first_state(name: str, w: Array) -> tuple[Array, Array, Array]:
    second = w.mean(int(w.shape[0] >= w.shape[1]), keepdims=True) if uses_muon(name) else w
    return w, jnp.zeros_like(w), jnp.zeros_like(second)


@functools.partial(jax.jit, donate_argnums=0, static_argnums=4)
def accumulate(sums: Tree, w: Tree, rows: Array, share: float, head_dim: int) -> Tree:
    gradients = jax.grad(lambda w: share * loss(w, rows[:, :-1], rows[:, 1:], head_dim))(w)
    return {name: sums[name] + gradients[name] for name in sums}


@functools.partial(jax.jit, donate_argnums=(0, 1))
def update(state: Tree, sums: Tree, step: int) -> tuple[Tree, Tree]:
    state = {
        name: muon(w, sums[name], first, second) if uses_muon(name) else adamw(w, sums[name], first, second, step)
        for name, (w, first, second) in state.items()
    }
    return state, {name: jnp.zeros_like(gradient) for name, gradient in sums.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "depth head-dim max-seq-len vocab-size total-batch-size device-batch-size num-iterations".split():
        parser.add_argument(f"--{name}", type=int, required=True)
    args = parser.parse_args()

    state = {n: first_state(n, w) for n, w in random_weights(args.depth, args.head_dim, args.vocab_size).items()}
    sums = {name: jnp.zeros_like(parts[0]) for name, parts in state.items()}
    count = args.total_batch_size // (args.device_batch_size * args.max_seq_len)
    speeds = []
    for step in range(1, args.num_iterations + 2):
        shape = (count, args.device_batch_size, args.max_seq_len + 1)
        batch = jax.random.randint(jax.random.key(step), shape, 0, args.vocab_size)
        started = time.perf_counter()
        for rows in batch:
            sums = accumulate(sums, {name: parts[0] for name, parts in state.items()}, rows, 1 / count, args.head_dim)
        state, sums = jax.block_until_ready(update(state, sums, step))
        speeds.append(args.total_batch_size / (time.perf_counter() - started))
    print(json.dumps({"tokens_per_second": statistics.median(speeds[1:])}))  # the first step compiles


if __name__ == "__main__":
    main()
