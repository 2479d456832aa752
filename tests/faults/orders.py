"""Pauses and rollbacks, each with a worker killed while it is under way, and how to take them again."""

import re
import signal
import time

from goowe.checkpoints.catalogue import catalogues
from goowe.checkpoints.store import Checkpoints
from goowe.checkpoints.versions import read_version
from goowe.kafka.topics import end_offsets
from goowe.model.changes import successor
from goowe.storage.archive import from_json_array
from goowe.storage.formats import MODEL
from tests.worker.harness import PATIENCE, Process, wait_for


def _order_and_kill(site, kind, *options):
    cluster, admin = site.cluster, site.cluster.admin()
    places = [(cluster.topic("control"), number) for _, number in site.recorder.places]
    before, worker = end_offsets(admin, places, committed=True), site.victim()
    with Process(f"model {kind}", cluster, *options) as command:
        wait_for(lambda: command.process.poll() or end_offsets(admin, places, True) != before, "the order")
        time.sleep(0.7 * site.chance.random())  # A worker looks for orders twice a second.
        worker.end(signal.SIGKILL)
        site.start_worker(worker.disk)
        assert command.process.wait(PATIENCE) == 0, command.log
    site.orders.append(kind)


def pause(site):
    with site.broker_lock:  # The commands do not outlast a broker's outage, as workers do.
        _order_and_kill(site, "pause")
    site.await_progress()
    with site.broker_lock:
        _order_and_kill(site, "resume")


def rollback(site):
    cluster, admin = site.cluster, site.cluster.admin()
    number = site.chance.randrange(len(site.recorder.places))
    with site.broker_lock:
        kept = wait_for(lambda: catalogues(cluster, admin)[number].versions, "a version")
        version = site.chance.choice(kept[-3:])  # These are not thinned out meanwhile.
        site.versions[number, version.id] = read_version(Checkpoints(cluster, admin, number), version)
        _order_and_kill(site, "rollback", "--partition", number, "--version", version.id, "--yes")


class OrdersAgain:
    """Gives a re-run of one model's whole journal its orders, and holds the chosen versions against it."""

    def __init__(self, state, versions):
        self._state, self.taken = state, {}
        self._versions = {id: arrays for (number, id), arrays in versions.items() if number == state.number}
        self._confirmed = set()

    def before(self, entry):
        task = self._state.task
        for id, arrays in self._versions.items():
            if tuple(from_json_array(arrays["version"])["position"]) == self._state.position:
                stored = {name: array for name, array in arrays.items() if name != "version"}
                if MODEL.write(stored) == MODEL.write(task.model.to_arrays()):
                    self._confirmed.add(id)
        for action in entry.summary["control"]["actions"]:
            if self.taken.setdefault(action["order"], action) is not action:
                assert self.taken[action["order"]] == action, f"An order was taken twice: {action}"
            elif action["kind"] == "rollback":
                id = int(re.search(r": version (\d+),", action["text"])[1])
                assert id in self._confirmed, f"Version {id} is not a model that the journal leads to."
                model = successor(self._versions[id], task.model.options, {}, task.model.rows, ())
                task.replace_model(model, task.control.family)
            else:
                task.pause(action["kind"] == "pause")
