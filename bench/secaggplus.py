"""The processor time of one round of Flower's SecAgg+, as JSON: secaggplus.py CLIENTS LENGTH

Flower's workflow and client mod run in this process. Handing messages over and making the updates are left out.
Every client is every other's neighbour, and the threshold is a bare majority, the cheapest that is safe.
"""

import collections
import contextlib
import copy
import json
import logging
import os
import sys
import time
import types

os.environ.update(FLWR_TELEMETRY_ENABLED="0", OPENBLAS_NUM_THREADS="1")

import numpy
from flwr import common, server
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.compat.common import recorddict_compat as records
from flwr.server.workflow import SecAggPlusWorkflow, constant
from flwr.supercore.task_identity import TaskIdentity

SERVER = 1
EXAMPLES = 1000


class Ledger:
    """Charges each moment of processor time to the innermost account that is open."""

    def __init__(self):
        self.milliseconds = collections.Counter()
        self.accounts = ["harness"]
        self.since = time.process_time()

    def settle(self):
        now = time.process_time()
        self.milliseconds[self.accounts[-1]] += 1000 * (now - self.since)
        self.since = now

    @contextlib.contextmanager
    def charging(self, account):
        self.settle()
        self.accounts.append(account)
        yield
        self.settle()
        self.accounts.pop()


def one_round(clients, length):
    ledger, random = Ledger(), numpy.random.default_rng(1)
    nodes = range(SERVER + 1, SERVER + 1 + clients)
    updates = {node: random.uniform(-0.02, 0.02, length).astype(numpy.float32) for node in nodes}
    contexts = {node: Context(1, node, {}, RecordDict(), {}) for node in [SERVER, *nodes]}

    def train(message, context):
        with ledger.charging("harness"):
            update = common.ndarrays_to_parameters([updates[context.node_id]])
            result = common.FitRes(common.Status(common.Code.OK, ""), update, EXAMPLES, {})
            return Message(records.fitres_to_recorddict(result, keep_input=False), reply_to=message)

    def deliver(message):
        with ledger.charging("harness"):
            # A client changes what it is sent, and replies only to a message that has an id.
            message = copy.deepcopy(message)
            vars(message.metadata)["_message_id"] = "sent"
            with ledger.charging("clients"):
                return secaggplus_mod(message, contexts[message.metadata.dst_node_id], train)

    manager = server.SimpleClientManager()
    for node in nodes:
        manager.register(types.SimpleNamespace(node_id=node, cid=str(node)))
    context = server.LegacyContext(contexts[SERVER], strategy=server.strategy.FedAvg(), client_manager=manager)
    zeros = common.ndarrays_to_parameters([numpy.zeros(length, numpy.float32)])
    context.state[constant.MAIN_PARAMS_RECORD] = records.parameters_to_arrayrecord(zeros, keep_input=True)
    context.state[constant.MAIN_CONFIGS_RECORD] = ConfigRecord({constant.Key.CURRENT_ROUND: 1})
    grid = types.SimpleNamespace(send_and_receive=lambda messages, timeout=None: list(map(deliver, messages)))

    with ledger.charging("server"):
        SecAggPlusWorkflow(num_shares=clients, reconstruction_threshold=clients // 2 + 1)(grid, context)

    [mean] = context.state[constant.MAIN_PARAMS_RECORD].to_numpy_ndarrays()
    numpy.testing.assert_allclose(mean, sum(updates.values()) / clients, atol=1e-4)
    return {"client": ledger.milliseconds["clients"] / clients, "server": ledger.milliseconds["server"]}


if __name__ == "__main__":
    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = SERVER
    # Whatever Flower loads or sets up on first use is not charged.
    one_round(3, 10)
    print(json.dumps(one_round(*map(int, sys.argv[1:]))))
