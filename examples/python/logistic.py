"""Federated logistic regression on the greenhouses of examples/table, by gradient descent.

    python3 logistic.py organise API_URL      # with the node's token in TABSWARM_TOKEN
    python3 logistic.py join LINK FILE        # at each greenhouse
"""

import argparse
import csv
import json
import os
import sys
from pathlib import Path

import numpy as np

from client import Stopped, Volunteer
from controller import Controller, NodeError

# Rough centres and scales, which everybody must agree on.
NUMBERS = {"temperature": (17, 3), "water": (220, 70), "ph": (6.5, 0.6), "light": (11, 3)}
SOILS = ["clay", "loam", "peat", "sand"]
FEATURES = [*NUMBERS, *SOILS]
# The limit on the norm of one greenhouse's vector. Noise is in proportion to it.
BOUND = 2.0


def read(path):
    """A file's features and labels. A missing number is taken to be at the centre."""
    lines = Path(path).read_text(encoding="utf-8-sig").lower().splitlines()
    rows = list(csv.DictReader(lines, delimiter=";" if ";" in lines[0] else ","))

    def scaled(cell, centre, scale):
        return 0.0 if cell in ("", "?", "na") else (float(cell.replace(",", ".")) - centre) / scale

    def features(row):
        return [scaled(row[name], *usual) for name, usual in NUMBERS.items()] + [row["soil"] == soil for soil in SOILS]

    return np.array([features(row) for row in rows]), np.array([row["sprouted"] == "yes" for row in rows], float)


def gradient_and_loss(weights, x, y):
    """The gradient of the mean log loss, and then that loss, in one vector."""
    logits = x @ weights
    errors = (1 + np.tanh(logits / 2)) / 2 - y
    return np.append(x.T @ errors / len(y), np.mean(np.logaddexp(0, logits) - y * logits))


def join(args):
    x, y = read(args.file)
    with Volunteer(args.link, *args.flags) as volunteer:
        for started in volunteer.rounds():
            counted = volunteer.submit(gradient_and_loss(started.globals["weights"], x, y))
            print(f"Round {started.number}: {'counted' if counted else 'not counted'}", flush=True)


def organise(args):
    controller = Controller(args.api_url, os.environ["TABSWARM_TOKEN"])
    settings = dict(rounds=args.rounds, volunteers=args.volunteers, noise=args.noise, clip=True)
    with controller.create("Which seeds sprout?", len(FEATURES) + 1, BOUND, **settings) as run:
        print(json.dumps({"run": run.id, "join_url": run.join_url}), flush=True)
        weights = np.zeros(len(FEATURES))
        for _ in range(args.rounds):
            run.put("weights", weights)
            number = run.start_round()
            total, counted = run.collect(number)
            mean = total / counted
            weights -= args.lr * mean[:-1]
            print(json.dumps({"round": number, "counted": counted, "loss": mean[-1]}), flush=True)
        print(json.dumps({"weights": dict(zip(FEATURES, weights))}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    organiser = commands.add_parser("organise", help="creates the run, and steps the weights")
    organiser.add_argument("api_url")
    organiser.add_argument("--rounds", type=int, default=20)
    organiser.add_argument("--volunteers", type=int, default=3, help="how many to wait for")
    organiser.add_argument("--lr", type=float, default=2.0)
    organiser.add_argument("--noise", type=float, help="the noise multiplier, for differential privacy")
    organiser.set_defaults(command=organise)
    volunteer = commands.add_parser("join", help="submits one file's gradients")
    volunteer.add_argument("link")
    volunteer.add_argument("file")
    volunteer.add_argument("flags", nargs=argparse.REMAINDER, help="for tabswarm join, such as --yes")
    volunteer.set_defaults(command=join)
    args = parser.parse_args()
    if args.command is organise and "TABSWARM_TOKEN" not in os.environ:
        parser.error("put the token that `tabswarm serve` printed in TABSWARM_TOKEN")
    try:
        args.command(args)
    except (NodeError, Stopped, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
