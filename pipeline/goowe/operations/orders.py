"""Gives orders to a pipeline's models, and waits until they are carried out."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.orders import Order, send_orders
from goowe.checkpoints.store import Checkpoints, Entry, naming_checkpoint
from goowe.errors import GooweError
from goowe.kafka.failures import is_fatal
from goowe.kafka.groups import describe_group
from goowe.kafka.settings import CONTROL, Cluster
from goowe.kafka.topics import ensure_topics
from goowe.operations.status import task_count

_PATIENCE_SECONDS = 180
_UPGRADE_SECONDS = 20
_POLL_SECONDS = 0.25

Action = dict[str, Any]


@dataclass(frozen=True)
class Models:
    """The chosen models of a pipeline, with each one's last journal entry when they were chosen."""

    cluster: Cluster
    admin: AdminClient
    count: int  # Of all.
    entries: dict[int, Entry]

    @classmethod
    def choose(cls, cluster: Cluster, partition: int | None) -> Models:
        admin = cluster.admin()
        with cluster.doing(f"read the state of {cluster.name}"):
            models = cls(cluster, admin, task_count(cluster, admin), {})
            if partition is not None and partition >= models.count:
                raise GooweError(f"{cluster.name} has {models.count} model(s), numbered from 0.")
            for number in range(models.count) if partition is None else [partition]:
                if (entry := models._last_entry(number)) is None:
                    raise GooweError(
                        f"Model {number} of {cluster.name} has no checkpoint yet: start a worker."
                    )
                models.entries[number] = entry
        return models

    @property
    def learned(self) -> dict[int, int]:
        return {number: entry.summary["learned"] for number, entry in self.entries.items()}

    def order(
        self, orders: Mapping[int, Order], take_unattended: Callable[[Cluster, AdminClient, int, int], None]
    ) -> dict[int, Action]:
        """What each model did. While no worker runs, `take_unattended` does its part."""
        cluster = self.cluster
        with cluster.doing(f"send the order to {cluster.name}"):
            self._refuse_earlier_workers(orders)
            ensure_topics(cluster, CONTROL, self.count)
            send_orders(cluster, self.admin, orders)
        done, deadline = dict[int, Action](), time.monotonic() + _PATIENCE_SECONDS
        try:
            while waiting := [number for number in orders if number not in done]:
                if time.monotonic() > deadline:
                    raise GooweError(f"Model {waiting[0]} has not answered in {_PATIENCE_SECONDS} s.")
                time.sleep(_POLL_SECONDS)
                for number in waiting:
                    with cluster.doing(f"carry out the order for model {number}"):
                        action = self._outcome(number, orders[number], take_unattended)
                    if action:
                        done[number], deadline = action, time.monotonic() + _PATIENCE_SECONDS
        except GooweError as error:
            raise GooweError(f"{error} The order stands, and a worker will carry it out.") from error
        return dict(sorted(done.items()))

    def _outcome(
        self, number: int, order: Order, take_unattended: Callable[[Cluster, AdminClient, int, int], None]
    ) -> Action | None:
        try:
            if not (action := self._action(number, order)) and not self._has_workers():
                take_unattended(self.cluster, self.admin, number, self.count)
                action = self._action(number, order)
        except (
            KafkaException
        ) as error:  # A worker that starts just now fences us, and takes the order itself.
            if is_fatal(error):
                raise
            return None
        return action

    def _action(self, number: int, order: Order) -> Action | None:
        actions = entry.summary["control"]["actions"] if (entry := self._last_entry(number)) else ()
        return next((action for action in actions if action["order"] == order.id), None)

    def _last_entry(self, number: int) -> Entry | None:
        with naming_checkpoint(self.cluster, number):
            return Checkpoints(self.cluster, self.admin, number).last_entry()

    def _has_workers(self) -> bool:
        return bool((group := describe_group(self.admin, self.cluster.name)) and group.members)

    def _refuse_earlier_workers(self, numbers: Collection[int]) -> None:
        """It takes a while to tell them from one that was killed, or from ours as it starts."""
        deadline = time.monotonic() + _UPGRADE_SECONDS
        for number in numbers:
            entry: Entry | None = self.entries[number]
            while entry and entry.migrated and self._has_workers():
                if time.monotonic() > deadline:
                    raise GooweError(
                        f"The workers of {self.cluster.name} are of an earlier release, and take no orders. "
                        "Upgrade or stop them first."
                    )
                time.sleep(4 * _POLL_SECONDS)
                entry = self._last_entry(number)
