"""Carries out orders between two steps of a task.

A snapshot must follow in the same transaction as `versions.records`. It holds the order's effect and the
offset after it, so a crash leaves the order done once or still waiting, and no journal spans one.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.orders import Order, read_orders
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Checkpoints
from goowe.checkpoints.versions import Versions, read_version
from goowe.errors import GooweError
from goowe.kafka.groups import topic_ids
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import end_offsets
from goowe.model.changes import Changes, changed, describe, successor, with_stored_selectors
from goowe.storage.archive import Arrays, from_json_array
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import MODEL
from goowe.task.control import local_time

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class Controller:
    """For the owner of a model, who has fenced all others."""

    def __init__(self, cluster: Cluster, admin: AdminClient, state: TaskState, size_limit: int) -> None:
        self._admin, self._task, self._control = admin, state.task, state.task.control
        self._store = Checkpoints(cluster, admin, state.number)
        self._store.fenced = True
        self._place = (cluster.topic("control"), state.number)
        [topic_id] = topic_ids(admin, self._place[:1]).values()
        self._own_family = f"{topic_id} {state.number} "
        self._is_new = topic_id != self._control.orders_topic_id
        if self._is_new:
            self._control.orders_topic_id, self._control.next_order = topic_id, 0
            self._control.family = self._own_family
        if not self._control.actions:  # After an order, the counts no longer tell.
            self._control.warm_started = state.task.model.learned > state.task.join.counts["learned"]
        self.versions = Versions(self._store, state, size_limit)
        self._end = self._trim_below = 0
        self._polled, self._poller = time.monotonic(), threading.Thread()

    def start(self, given: Changes | None = None) -> bool:
        """Take the orders that wait, and then a worker's options. True if a snapshot must follow."""
        self._poll()
        must_save = self.take_orders() or self._is_new
        if given is None or given == self._control.given:
            return must_save
        # An option that merely stays on the command line must not undo a later order.
        news = {name: _news(value, self._control.given.get(name)) for name, value in given.items()}
        if text := self._change({name: value for name, value in news.items() if value is not None}):
            self._note("set", f"{text.rstrip('.')}, by a worker's options.")
        self._control.given = dict(given)
        return True

    def _poll(self) -> None:
        self._end = end_offsets(self._admin, [self._place], committed=True)[self._place]

    def _poll_quietly(self) -> None:
        with suppress(KafkaException):  # The next poll makes up for it.
            self._poll()

    def take_orders(self) -> bool:
        """True if a snapshot must follow. Another thread asks Kafka, so with no order it costs no wait."""
        if time.monotonic() - self._polled > _POLL_SECONDS and not self._poller.is_alive():
            self._polled, self._poller = (
                time.monotonic(),
                threading.Thread(target=self._poll_quietly, daemon=True),
            )
            self._poller.start()
        if (end := self._end) <= self._control.next_order:
            return False
        for order in read_orders(self._store, self._control.next_order, end):
            try:
                self._note(order.kind, self._carry_out(order), order.id)
            except GooweError as error:
                cause = f"What was to be put in {error}." if isinstance(error, UnreadableError) else error
                self._note(order.kind, f"Refused: {cause}", order.id, refused=True)
            self._trim_below = end if order.model else self._trim_below
        self._control.next_order = end
        return True

    def trimming(self) -> Callable[[], object]:
        """What to call once the next snapshot is committed: a loaded model need not stay among the orders."""
        below, self._trim_below = self._trim_below, 0
        return lambda: (
            below and wait(self._admin.delete_records([TopicPartition(*self._place, below)]).values(), 2)
        )

    def _note(self, kind: str, text: str, order: str | None = None, refused: bool = False) -> None:
        self._control.note(kind, text, order, refused)
        log.info("Model %d: %s", self._store.number, self._control.actions[-1]["text"])

    def _carry_out(self, order: Order) -> str:
        """What was done, in a sentence. Where it raises GooweError, the model is as it was."""
        match order.kind:
            case "pause" | "resume":
                return self._pause(order.kind == "pause")
            case "rollback":
                return self._roll_back(order)
            case "load":
                return self._load(order)
            case "set":
                return self._change(order.details, order.id) or "The model has these settings already."
        raise GooweError(order.details.get("cause", f"This release has no order {order.kind!r}."))

    def _pause(self, paused: bool) -> str:
        if paused == self._control.paused:
            return f"Learning is {'paused' if paused else 'going on'} already."
        self._task.pause(paused)
        return f"{'Paused' if paused else 'Resumed'} at {self._task.model.learned:,} labels learned."

    def _roll_back(self, order: Order) -> str:
        id, task = order.details["version"], self._task
        if (version := self.versions.catalogue.find(id)) is None:
            raise GooweError(f"Version {id} is no longer kept.")
        arrays, old = read_version(self._store, version), task.model
        options, settings = old.options, old.learner.settings  # What was changed since stays changed.
        if order.details["undo"] or _family(arrays) != self._control.family:
            options, settings = with_stored_selectors(options, arrays), {}
        model = successor(arrays, options, settings, old.rows, task.join.class_names.values())
        before = self.versions.keep("before rollback")
        task.replace_model(model, _family(arrays))
        self.versions.note_change(order.id, before, version)
        return (
            f"Rolled back from {old.learned:,} labels learned to {model.learned:,}: version {id}, of "
            f"{local_time(version.time)}. The model before is version {before}."
        )

    def _load(self, order: Order) -> str:
        task, old, name = self._task, self._task.model, order.details["file"]
        arrays = MODEL.read(order.model)
        options = old.options.over(with_stored_selectors(old.options, arrays))
        model = successor(arrays, options, {}, old.rows, task.join.class_names.values())
        ours, theirs = old.columns.names, model.columns.names
        if ours and theirs and set(ours).isdisjoint(theirs) and not order.details["unchecked"]:
            raise GooweError(
                f"{name} knows none of the live model's fields: it has {theirs[0]!r}, and not {ours[0]!r}. "
                "--yes loads it all the same."
            )
        before, family = self.versions.keep("before load"), _family(arrays)
        task.replace_model(
            model, family if family.startswith(self._own_family) else self._own_family + order.id
        )
        self._control.loaded = True
        self.versions.note_change(order.id, before)
        return (
            f"Loaded {name} ({model.name}, {model.learned:,} labels learned) as version "
            f"{self.versions.keep('load')}. The model before is version {before}."
        )

    def _change(self, changes: Changes, order: str | None = None) -> str | None:
        old = self._task.model
        if (new := changed(old, changes)) is old:
            return None
        before = self.versions.keep("before change")
        self._task.model = new
        self.versions.note_change(order, before)
        return f"Changed {describe(old, new)}."


def _family(arrays: Arrays) -> str:
    return str(from_json_array(arrays["version"])["family"]) if "version" in arrays else ""


def _news(value: Any, earlier: Any) -> Any:
    if isinstance(value, list):
        return [item for item in value if item not in (earlier or ())]
    return None if value == earlier else value
