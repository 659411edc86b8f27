"""Makes the reference models for the strategies. Usage: python strategies.py > strategies.json

Needs numpy and flwr. Flower aggregates wherever it has the strategy; FedNova and SCAFFOLD follow their papers.
Volunteers train a softmax classifier in NumPy. Each has copies of one example, so that shuffling changes nothing.
"""

import json
import math

import flwr
import numpy as np
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import strategy as flower

ROUNDS, EPOCHS, BATCH, CAP, LR, DECAY = 6, 2, 4, 48, 1 / 64, 1 / 128
FEATURES = np.array([[1, -0.5, 0.25], [0.75, 0.5, -1], [-0.5, 1, 0.5], [1, -0.25, 0.5], [0.25, 0.5, -0.75]])
LABELS = [0, 1, 2, 1, 0]
START = np.arange(12) ** 2 * 5 % 127 / 128 - 0.5
UNEVEN, EVEN = [5, 11, 16, 27, 40], [16] * 5
EVERYONE = [[0, 1, 2, 3, 4]] * ROUNDS
SOME = [[0, 1, 2], [2, 3, 4], [0, 1, 3, 4], [1, 2, 4], [0, 2, 3], [0, 1, 2, 3, 4]]


def rounded(count):
    return 2 ** (round(2 * math.log2(count)) / 2)


def weight(size):
    return math.ceil(min(rounded(size) / CAP, 1) * 65535)


def gradient(model, site):
    scores = np.exp(model[:9].reshape(3, 3) @ FEATURES[site] + model[9:])
    error = scores / scores.sum() - np.eye(3)[LABELS[site]]
    return np.concatenate([np.outer(error, FEATURES[site]).ravel(), error]) + DECAY * model


def train(start, site, size, momentum, mu=0, correction=0):
    """The trained model, the steps, and the mean gradient, in which each counts as much as it moved the model."""
    model, velocity, gradients, steps = start, 0, [], EPOCHS * math.ceil(size / BATCH)
    for _ in range(steps):
        gradients.append(gradient(model, site))
        velocity = momentum * velocity + gradients[-1] + mu * (model - start) + correction
        model = model - LR * velocity
    counts = [sum(momentum**later for later in range(steps - step)) for step in range(steps)]
    return model, steps, np.average(gradients, axis=0, weights=counts)


def effective(size, momentum):
    """FedNova's norm of a, for the steps that a volunteer reports: those of its rounded size."""
    steps = EPOCHS * math.ceil(rounded(size) / BATCH)
    return (steps - momentum * (1 - momentum**steps) / (1 - momentum)) / (1 - momentum)


def with_flower(kind, **names):
    def run(settings, sizes, momentum, turns):
        given = {names.get(key, key): value for key, value in settings.items()}
        server, model = kind(initial_parameters=ndarrays_to_parameters([START]), **given), START
        mu = getattr(server, "proximal_mu", 0)
        for number, sites in enumerate(turns, 1):
            trained = [ndarrays_to_parameters([train(model, i, sizes[i], momentum, mu)[0]]) for i in sites]
            results = [(None, FitRes(Status(Code.OK, ""), t, weight(sizes[i]), {})) for i, t in zip(sites, trained)]
            [model] = parameters_to_ndarrays(server.aggregate_fit(number, results, [])[0])
        return model

    return run


def fednova(settings, sizes, momentum, turns):
    model = START
    for sites in turns:
        _, _, gradients = zip(*(train(model, i, sizes[i], momentum) for i in sites))
        weights = [weight(sizes[i]) for i in sites]
        tau = np.average([effective(sizes[i], momentum) for i in sites], weights=weights)
        model = model - tau * LR * np.average(gradients, axis=0, weights=weights)
    return model


def scaffold_as_published(settings, sizes, momentum, turns):
    """Algorithm 1 with option II. It has no weights and no momentum, and one count of steps."""
    x, c, own = START, np.zeros(12), np.zeros((5, 12))
    for sites in turns:
        moves, changes = [], []
        for i in sites:
            y, steps, _ = train(x, i, sizes[i], momentum, correction=c - own[i])
            new = own[i] - c + (x - y) / (steps * LR)
            moves.append(y - x)
            changes.append(new - own[i])
            own[i] = new
        x = x + settings["server_lr"] * np.mean(moves, axis=0)
        c = c + len(sites) / 5 * np.mean(changes, axis=0)
    return x


def scaffold(settings, sizes, momentum, turns):
    """With weights, momentum and fading, from what the controls mean: gradients, and their weighted mean."""
    model, own, weights = START, np.zeros((5, 12)), [weight(size) for size in sizes]
    for _ in turns:
        corrections = np.average(own, axis=0, weights=weights) - own
        _, _, gradients = zip(*(train(model, i, sizes[i], momentum, correction=corrections[i]) for i in range(5)))
        tau = np.average([effective(size, momentum) for size in sizes], weights=weights)
        model = model - settings["server_lr"] * tau * LR * np.average(gradients + corrections, axis=0, weights=weights)
        own = (1 - settings["fade"]) * np.array(gradients)
    return model


def case(strategy, run, settings, sizes=UNEVEN, momentum=0.9, turns=EVERYONE):
    model = [round(value, 8) for value in run(settings, sizes, momentum, turns).tolist()]
    return dict(strategy=strategy, settings=settings, sizes=sizes, momentum=momentum, turns=turns, model=model)


ADAM = dict(server_lr=0.05, beta_1=0.8, beta_2=0.95, tau=0.01)
CASES = [
    case("fedavg", with_flower(flower.FedAvg), {}),
    case("fedavgm", with_flower(flower.FedAvgM, server_lr="server_learning_rate"), dict(server_lr=0.7, server_momentum=0.6)),
    case("fedprox", with_flower(flower.FedProx), dict(proximal_mu=0.5)),
    case("fedadam", with_flower(flower.FedAdam, server_lr="eta"), ADAM),
    case("fedyogi", with_flower(flower.FedYogi, server_lr="eta"), ADAM),
    case("fedadagrad", with_flower(flower.FedAdagrad, server_lr="eta"), dict(server_lr=0.05, tau=0.01)),
    case("fednova", fednova, {}),
    case("fednova", fednova, {}, momentum=0, turns=SOME),
    case("scaffold", scaffold, dict(server_lr=0.8, fade=0.25)),
    case("scaffold", scaffold_as_published, dict(server_lr=1.5, fade=0), sizes=EVEN, momentum=0),
    case("scaffold", scaffold_as_published, dict(server_lr=1.5, fade=0), sizes=EVEN, momentum=0, turns=SOME),
]
SHARED = dict(flwr=flwr.__version__, epochs=EPOCHS, batch=BATCH, cap=CAP, lr=LR, weight_decay=DECAY)
SHARED |= dict(features=FEATURES.tolist(), labels=LABELS, start=START.tolist())
print(json.dumps(SHARED)[:-1] + ', "cases": [\n' + ",\n".join(map(json.dumps, CASES)) + "\n]}")
