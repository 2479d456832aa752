"""Find what a pipeline has written, and delete it."""

import time
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka.reading import Reader
from goowe.kafka.settings import CONTROL, INPUTS, OUTPUTS, REPARTITIONED, STATE, Cluster
from goowe.kafka.topics import partition_counts

_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Reset:
    """NAME.schemas is never deleted: the inputs need it, and so does any writer that is still running."""

    cluster: Cluster
    topics: list[str]

    @classmethod
    def plan(cls, cluster: Cluster, inputs: bool) -> Reset:
        """The topics to delete, or an error if it is not safe."""
        admin = cluster.admin()
        kinds = (*STATE, *CONTROL, *OUTPUTS, *REPARTITIONED, *((*INPUTS, "redriven") if inputs else ()))
        with cluster.doing(f"look at the topics of {cluster.name}"):
            reset = cls(cluster, list(partition_counts(admin, map(cluster.topic, kinds))))
            reset._refuse_if_in_use(admin)
        for topic in reset._inputs():
            _refuse_unless_replayed(cluster, topic)
        return reset

    def carry_out(self) -> None:
        admin = self.cluster.admin()
        with self.cluster.doing(f"reset {self.cluster.name}"):
            self._refuse_if_in_use(admin)
            for answer in admin.delete_consumer_groups(list(self.cluster.groups)).values():
                _ignore(answer.exception(), KafkaError.GROUP_ID_NOT_FOUND)
            for answer in admin.delete_topics(self.topics).values() if self.topics else ():
                _ignore(answer.exception(), KafkaError.UNKNOWN_TOPIC_OR_PART)
            # Brokers hear of it a moment later, and the next command must not find the old topics.
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while partition_counts(admin, self.topics) and time.monotonic() < deadline:
                time.sleep(0.05)

    def _inputs(self) -> list[str]:
        return [topic for topic in map(self.cluster.topic, INPUTS) if topic in self.topics]

    def _refuse_if_in_use(self, admin: AdminClient) -> None:
        groups, inputs = set(self.cluster.groups), self._inputs()
        if inputs:
            groups |= {group.group_id for group in admin.list_consumer_groups().result().valid}
        for group, answer in admin.describe_consumer_groups(list(groups)).items():
            ours = group in self.cluster.groups
            if answer.exception():
                if ours:
                    _ignore(answer.exception(), KafkaError.GROUP_ID_NOT_FOUND)
                continue
            members = answer.result().members
            if ours and members:
                raise GooweError(
                    f"Workers of {self.cluster.name} are running: stop them first. One that was killed "
                    "leaves the group after a few seconds."
                )
            if any(
                place.topic in inputs for member in members for place in member.assignment.topic_partitions
            ):
                raise GooweError(
                    f"The group {group!r} is reading the inputs: stop it, or leave out --inputs."
                )


def _refuse_unless_replayed(cluster: Cluster, topic: str) -> None:
    from goowe.kafka.messages import decoded
    from goowe.kafka.schemas import Schemas
    from goowe.records.options import STEP_FIELD

    schemas = Schemas(cluster, keep_waiting=lambda: False)
    with Reader(cluster, [topic]) as reader:
        for records in reader.to_end():
            for record, fields in zip(records, decoded(records, schemas), strict=True):
                if not isinstance(fields, dict) or fields.get(STEP_FIELD) is None:
                    raise GooweError(
                        f"{topic} holds records that `goowe replay` did not write (partition "
                        f"{record.partition()}, offset {record.offset()}), so nothing was deleted. "
                        "Leave out --inputs."
                    )


def _ignore(error: BaseException | None, code: int) -> None:
    if error and not (isinstance(error, KafkaException) and error.args[0].code() == code):
        raise error
