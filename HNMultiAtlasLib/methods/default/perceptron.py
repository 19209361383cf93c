"""A small network that adds a correction to its first input, a logit. Plain arrays throughout."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

HIDDEN = (48, 24)
STEPS = 2000  # at most; few rows need few
ROWS_PER_STEP = 60
BATCH = 256
ROWS_IN_CACHE = 512
RATE = 4e-3
# Voxels of one patient are far from independent, so it takes strong regularisation.
DECAY = 1.0
SHARED_NOISE, OWN_NOISE = 0.4, 0.25  # on the inputs
TRUST = 0.8  # On unseen patients, a little less than the whole correction does best.
LAYERS = range(len(HIDDEN) + 1)

Network = Mapping[str, np.ndarray]


def predict(network: Network, rows: np.ndarray) -> np.ndarray:
    """Logits. Networks stacked along a first axis give one row of logits each."""
    parts = np.array_split(rows, len(rows) // ROWS_IN_CACHE + 1)
    corrections = [_activations(network, _standardised(network, part))[-1] for part in parts]
    return rows[:, 0] + TRUST * np.concatenate(corrections, -2)[..., 0]


def train_shared(groups: Sequence[tuple[np.ndarray, np.ndarray]], seed: int) -> list[Network]:
    """A network for each group of (rows, inside). They differ only in their first bias."""
    random = np.random.default_rng(seed)
    share = min(max(len(rows) for rows, _ in groups), STEPS * BATCH // len(groups))
    drawn = [random.permutation(len(rows))[:share] for rows, _ in groups]
    rows, inside = (
        np.concatenate([group[part][own] for group, own in zip(groups, drawn, strict=True)])
        for part in (0, 1)
    )
    scaling = {"mean": rows.mean(0)[None], "deviation": rows.std(0)[None] + 1e-4}
    told = np.repeat(3 * np.eye(len(groups), dtype="f4"), list(map(len, drawn)), 0)
    inputs = np.hstack([_standardised(scaling, rows), told])
    sizes, network = (inputs.shape[1], *HIDDEN, 1), {}
    for layer in LAYERS:
        spread = sizes[layer] ** -0.5 * (0.1 if layer == LAYERS[-1] else 1)
        network[f"weights{layer}"] = random.standard_normal(sizes[layer : layer + 2], "f4") * spread
        network[f"bias{layer}"] = np.zeros((1, sizes[layer + 1]), "f4")
    network = _descend(network, inputs, rows[:, 0], inside, STEPS, SHARED_NOISE, random)
    weights, biases = np.split(network["weights0"], [rows.shape[1]])
    return [
        scaling | network | {"weights0": weights, "bias0": network["bias0"] + 3 * bias}
        for bias in biases
    ]


def specialise(network: Network, rows: np.ndarray, inside: np.ndarray, seed: int) -> Network:
    """Trained further, on one organ alone."""
    weights = {name: value.copy() for name, value in network.items() if name[-1].isdigit()}
    inputs, random = _standardised(network, rows), np.random.default_rng(seed)
    own = _descend(weights, inputs, rows[:, 0], inside, STEPS // 2, OWN_NOISE, random)
    return {**network, **own}


def weakened(network: Network, share: float) -> Network:
    last = (f"{kind}{LAYERS[-1]}" for kind in ("weights", "bias"))
    return {**network, **{name: network[name] * np.float32(share) for name in last}}


def _descend(
    network: dict[str, np.ndarray],
    inputs: np.ndarray,
    prior: np.ndarray,
    inside: np.ndarray,
    most_steps: int,
    input_noise: float,
    random: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Minimises cross-entropy by Adam with decoupled weight decay."""
    steps = min(100 + len(inputs) // ROWS_PER_STEP, most_steps)
    momentum, power = ({name: 0 * value for name, value in network.items()} for _ in range(2))
    noise = input_noise * random.standard_normal((16 * BATCH, inputs.shape[1]), "f4")

    for step in range(1, steps + 1):
        batch = random.integers(len(inputs), size=BATCH)
        layers = _activations(network, inputs[batch] + noise[random.integers(15 * BATCH) :][:BATCH])
        error = (expit(layers[-1] + prior[batch, None]) - inside[batch, None]) / BATCH
        rate = RATE * min(1, step / 30) * (1 - step / steps)
        for layer in reversed(LAYERS):
            weights = network[f"weights{layer}"]
            slopes = {f"weights{layer}": layers[layer].T @ error, f"bias{layer}": error.sum(0)}
            if layer:
                error = (error @ weights.T) * (layers[layer] > 0)
            weights *= 1 - rate * DECAY
            for name, slope in slopes.items():
                momentum[name] += 0.1 * (slope - momentum[name])
                power[name] += max(0.01, 1 / step) * (slope * slope - power[name])
                network[name] -= rate * momentum[name] / (np.sqrt(power[name]) + 1e-8)
    # Weights that decayed to almost nothing would be denormal, and many times slower to multiply.
    return {name: value * (abs(value) > 1e-10) for name, value in network.items()}


def _standardised(network: Network, rows: np.ndarray) -> np.ndarray:
    scores = rows - network["mean"]
    scores /= network["deviation"]
    return scores.clip(-5, 5, out=scores)


def _activations(network: Network, inputs: np.ndarray) -> list[np.ndarray]:
    layers = [inputs]
    for layer in LAYERS:
        summed = layers[-1] @ network[f"weights{layer}"]
        summed += network[f"bias{layer}"]
        layers.append(summed if layer == LAYERS[-1] else np.maximum(summed, 0, out=summed))
    return layers
