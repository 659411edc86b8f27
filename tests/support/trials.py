"""The Python side of python.test.js. Each trial prints what it found as JSON."""

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import logistic
from client import Refused, Volunteer
from controller import Controller, NodeError


def submit(run, vector):
    with Volunteer(run.join_url, "--yes", "--state", tempfile.mkdtemp(dir=".")) as volunteer:
        return volunteer.submit(vector)


def add_up(run, vectors):
    number = run.start_round()
    with ThreadPoolExecutor(len(vectors)) as pool:
        assert all(pool.map(lambda vector: submit(run, vector), vectors))
    return run.collect(number)


def descend(rounds, *files):
    """Gradient descent on the mean of the files' losses, with no node."""
    sites = [logistic.read(file) for file in files]
    weights = np.zeros(len(logistic.FEATURES))
    for _ in range(int(rounds)):
        weights -= 2 * np.mean([x.T @ (1 / (1 + np.exp(-x @ weights)) - y) / len(y) for x, y in sites], axis=0)
    return {"weights": list(weights)}


def refusals(api):
    unit, found = np.eye(10), {}
    misfits = {
        "short": np.zeros(9),
        "long": np.zeros(11),
        "matrix": np.zeros((2, 5)),
        "nan": np.where(unit[3], np.nan, 0),
        "norm": 6 * unit[0],
        "complex": np.zeros(10, complex),
    }
    with Controller(api, os.environ["TABSWARM_TOKEN"]).create("Misfits", 10, 5, rounds=2) as run:
        for name, vector in misfits.items():
            try:
                submit(run, vector)
            except Refused as refusal:
                found[name] = str(refusal)
        vector = unit[1] + unit[9]
        total, _ = add_up(run, [vector.astype(">i2"), vector.astype(bool), (vector - 1.5 * unit[2]).astype("f2")])
    try:
        run.collect(1)
    except NodeError as error:
        found["stopped"] = error.status
    return {**found, "sum": list(total)}


def noise(api, length, bound, multiplier):
    controller = Controller(api, os.environ["TABSWARM_TOKEN"])
    with controller.create("Noise", int(length), float(bound), rounds=2, noise=float(multiplier)) as run:
        total, counted = add_up(run, [np.zeros(int(length))] * 3)
    spread = total.std()
    return {"counted": counted, "mean": total.mean(), "deviation": spread, "within_one": np.mean(abs(total) < spread)}


trial = {trial.__name__: trial for trial in (descend, refusals, noise)}[sys.argv[1]]
print(json.dumps(trial(*sys.argv[2:])))
