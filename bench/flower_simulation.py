"""Flower's simulation of FedAvg on 784-128-10, unmasked: flower_simulation.py DATA.npz CLIENTS ROUNDS

It prints a JSON event after each round. To give Flower its best case, the clients train with NumPy, which is quicker
than PyTorch on so small a model, keep their data in memory, and evaluate nothing.
"""

import json
import os
import sys
import time

os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_LOG_LEVEL="ERROR",
    OPENBLAS_NUM_THREADS="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # keeps Ray on loopback, on Linux too
)

import numpy as np
import ray._private.node
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.simulation import run_simulation

# Even when it is switched off, Ray's dashboard starts, takes processor time, and asks clouds' metadata servers.
ray._private.node.Node.start_api_server = lambda *_, **__: None

DATA, CLIENTS, ROUNDS = os.path.abspath(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
BATCH, RATE, MOMENTUM = 32, 0.02, 0.9
client, server = ClientApp(), ServerApp()


def examples():
    # Ray copies this function's globals with each message, so what is to last is kept in a module.
    if not hasattr(sys, "examples"):
        with np.load(DATA) as file:
            sys.examples = file["x"].reshape(-1, 784).astype(np.float32) / 255, file["y"]
    return sys.examples


@client.train()
def train(message, context):
    x, y = (array[context.node_config["partition-id"] :: CLIENTS] for array in examples())
    model = [array.copy() for array in message.content["model"].to_numpy_ndarrays()]
    w1, b1, w2, b2 = model
    speeds = [np.zeros_like(array) for array in model]
    order = np.random.default_rng().permutation(len(y))
    for start in range(0, len(y), BATCH):
        rows = order[start : start + BATCH]
        inputs = x[rows]
        hidden = np.maximum(inputs @ w1 + b1, 0)
        logits = hidden @ w2 + b2
        error = np.exp(logits - logits.max(1, keepdims=True))
        error /= error.sum(1, keepdims=True)
        error[np.arange(len(rows)), y[rows]] -= 1
        error *= RATE / len(rows)
        back = (error @ w2.T) * (hidden > 0)
        for array, speed, step in zip(model, speeds, [inputs.T @ back, back.sum(0), hidden.T @ error, error.sum(0)]):
            speed *= MOMENTUM
            speed += step
            array -= speed
    reply = RecordDict({"model": ArrayRecord(model), "count": MetricRecord({"examples": len(y)})})
    return Message(reply, reply_to=message)


@server.main()
def main(grid, _):
    grid.pull_interval = 0.02
    random = np.random.default_rng(1)
    model = [random.normal(0, 0.05, shape).astype(np.float32) for shape in [(784, 128), 128, (128, 10), 10]]
    while len(nodes := list(grid.get_node_ids())) < CLIENTS:
        time.sleep(0.02)
    for _ in range(ROUNDS):
        content = RecordDict({"model": ArrayRecord(model)})
        replies = [reply.content for reply in grid.send_and_receive([Message(content, node, "train") for node in nodes])]
        total = sum(reply["count"]["examples"] for reply in replies)
        model = [np.zeros_like(array) for array in model]
        for reply in replies:
            for mean, array in zip(model, reply["model"].to_numpy_ndarrays()):
                mean += array * (reply["count"]["examples"] / total)
        print(json.dumps({"event": "round", "counted": len(replies)}), flush=True)


settings = {
    "client_resources": {"num_cpus": 1, "num_gpus": 0},
    "init_args": {"num_cpus": 1, "log_to_driver": False, "object_store_memory": 500_000_000},
}
run_simulation(server, client, CLIENTS, backend_config=settings)
