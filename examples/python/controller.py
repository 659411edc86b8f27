"""Drives a `vector` study through a node's HTTP API."""

import io
import json
import urllib.error
import urllib.request

import numpy as np

NPY = "application/x-npy"


class NodeError(Exception):
    """The node refused a request. `status` is 409 if the run's own status does not allow it."""

    def __init__(self, status, message):
        super().__init__(f"{message} (HTTP {status})")
        self.status = status


class Controller:
    """The organiser's hold on a node, by the `api_url` and `token` that `tabswarm serve` prints."""

    def __init__(self, api_url, token):
        self._url, self._token = api_url.rstrip("/"), token
        # The token goes to the node alone, whatever proxy the environment names.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def create(self, name, length, bound, *, rounds, volunteers=3, noise=None, clip=False):
        """Creates a run of at most `rounds` sums, which starts once `volunteers` have joined.

        A vector whose L2 norm is over `bound` is refused, or with `clip` scaled down to it. `noise` is the
        multiplier of differential privacy: each sum gets a standard deviation of at least noise × bound.
        """
        keys = {
            "name": name,
            "data.kind": "vector",
            "data.length": int(length),
            "aggregate.bound": float(bound),
            "aggregate.clip": bool(clip),
            "train.rounds": int(rounds),
            "start.volunteers": int(volunteers),
        }
        if noise is not None:
            keys |= {"privacy.level": "volunteer", "privacy.noise": float(noise)}
        study = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
        created = json.load(self.request("POST", "/runs", study.encode(), {"Content-Type": "application/toml"}))
        return Run(self, created["run"], created["join_url"])

    def request(self, method, path, body=None, headers=()):
        """Any route of the API. The answer is a file with `headers`."""
        headers = {"Authorization": f"Bearer {self._token}", **dict(headers)}
        try:
            return self._opener.open(urllib.request.Request(self._url + path, body, headers, method=method))
        except urllib.error.HTTPError as error:
            raise NodeError(error.code, error.read().decode(errors="replace")) from None


class Run:
    """One run. Leaving a `with` block stops it, unless it is over."""

    def __init__(self, controller, run, join_url):
        self.id, self.join_url, self._controller = run, join_url, controller

    def _request(self, method, path, *rest):
        return self._controller.request(method, f"/runs/{self.id}{path}", *rest)

    def status(self):
        return json.load(self._request("GET", ""))

    def put(self, tag, array):
        """Gives every volunteer an array of one or two dimensions, from the next round on."""
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        self._request("PUT", f"/globals/{tag}", file.getvalue(), {"Content-Type": NPY}).close()

    def start_round(self):
        """Returns the round's number."""
        return json.load(self._request("POST", "/rounds"))["round"]

    def collect(self, number):
        """Waits for a round, and returns its sum and how many vectors are in it."""
        with self._request("GET", f"/rounds/{number}", None, {"Accept": NPY}) as answer:
            return np.load(io.BytesIO(answer.read()), allow_pickle=False), int(answer.headers["X-Counted"])

    def stop(self):
        self._request("POST", "/stop").close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        except NodeError as error:
            if error.status != 409:
                raise
