"""Submits NumPy vectors to a `vector` study, through `tabswarm join --vectors`."""

import io
import json
import os
import subprocess
from dataclasses import dataclass

import numpy as np


class Stopped(Exception):
    """The volunteer could not go on. `tabswarm` has said why on standard error."""


class Refused(Stopped, ValueError):
    """A vector does not fit the study. Nothing of it was sent, and the volunteer has left."""


@dataclass
class Round:
    """A round that waits for a vector."""

    run: int
    number: int
    length: int
    globals: dict  # arrays, by their tags


class Volunteer:
    """One `tabswarm join` process. `flags` go to it, as in `Volunteer(link, "--yes")`."""

    def __init__(self, link, *flags):
        command = [os.environ.get("TABSWARM", "tabswarm"), "join", link, "--vectors", *flags]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._written = 0
        self._round = None

    def rounds(self):
        """Yields each round as it starts, until the run is over."""
        while self._round or self._hear():
            if self._round:
                started, self._round = self._round, None
                yield started

    def submit(self, vector):
        """Sends a vector, waits for its round to end, and returns whether it is in the sum."""
        file = io.BytesIO()
        np.save(file, vector, allow_pickle=False)
        self._written += 1
        self._round = None
        try:
            self._process.stdin.write(file.getvalue())
            self._process.stdin.flush()
        except BrokenPipeError:
            pass  # Its last lines tell why.
        while event := self._hear():
            if event["event"] == "vector" and event["vector"] == self._written:
                if event["outcome"] == "refused":
                    raise Refused(event["problem"])
                return event["outcome"] == "counted"
        return False

    def _hear(self):
        """The next event, or None once the volunteer has finished."""
        line = self._process.stdout.readline()
        if not line:
            if self._process.wait() != 0:
                raise Stopped(f"tabswarm join ended with status {self._process.returncode}")
            return None
        event = json.loads(line)
        # A round that asks for a vector which is already written needs no other.
        if event["event"] == "round_started" and event["vector"] > self._written:
            values = {tag: np.array(value, dtype=float) for tag, value in event["globals"].items()}
            self._round = Round(event["run"], event["round"], event["length"], values)
        return event

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # The end of its input makes it leave, but only once it has been offered a study.
        self._process.terminate()
        self._process.communicate()
