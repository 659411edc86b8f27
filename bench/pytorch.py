"""PyTorch and Opacus at their quickest without a compiler: one thread, on one batch that is already a tensor.

It answers the same requests as crates/learn/examples/speed.rs.
"""

import json
import sys
import warnings

import torch
from opacus import PrivacyEngine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

warnings.simplefilter("ignore")  # Opacus warns that its quick generator is not a secure one
torch.set_num_threads(1)
torch.set_flush_denormal(True)


def build(case):
    modules = []
    for layer in [*case["layers"], {"kind": "dense", "units": case["classes"]}]:
        values = nn.Sequential(*modules)(torch.zeros(1, *case["input"]))
        if layer["kind"] == "dense":
            modules += [nn.Flatten()] * (values.dim() > 2) + [nn.Linear(values.numel(), layer["units"])]
        elif layer["kind"] == "conv":
            modules.append(nn.Conv2d(values.shape[1], layer["filters"], layer["kernel"], layer["stride"], layer["padding"]))
        elif layer["kind"] == "max_pool":
            # Ahead of its ReLU, which is less work for the same result. tabswarm does so too.
            modules.insert(-1, nn.MaxPool2d(layer["size"]))
        else:
            modules.append({"relu": nn.ReLU}[layer["kind"]]())
    return nn.Sequential(*modules).to(memory_format=torch.channels_last)


def prepare(case):
    """Gives a function that makes one pass, and gives the examples in it."""
    batch, steps = case["batch"], case["steps"]
    features = torch.rand(batch, *case["input"]).to(memory_format=torch.channels_last)
    labels = torch.randint(case["classes"], [batch])
    model, loss = build(case), nn.CrossEntropyLoss()
    optimiser = torch.optim.SGD(model.parameters(), case["lr"], case["momentum"], fused=True)
    if case["work"] == "private":
        model, optimiser, loss, _ = PrivacyEngine().make_private(
            module=model,
            optimizer=optimiser,
            criterion=loss,
            data_loader=DataLoader(TensorDataset(features, labels), batch),
            noise_multiplier=1.0,
            max_grad_norm=1.0,
            poisson_sampling=False,
            grad_sample_mode="ghost",
        )

    def one_pass():
        for _ in range(steps):
            optimiser.zero_grad()
            loss(model(features), labels).backward()
            optimiser.step()
        return steps * batch

    return one_pass


for request in map(json.loads, sys.stdin):
    if isinstance(request, dict):
        one_pass, request = prepare(request), 0
    print(sum(one_pass() for _ in range(request)), flush=True)
