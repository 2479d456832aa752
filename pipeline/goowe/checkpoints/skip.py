"""Gets a stopped pipeline past what it cannot take, and keeps its models and pending rows."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from time import time

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.exported import last_origins
from goowe.checkpoints.layout import Layout
from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.rerun import InputsLost
from goowe.checkpoints.snapshots import Snapshots, outgoing
from goowe.checkpoints.state import TaskState, restore_without_pending
from goowe.checkpoints.store import Checkpoint, Checkpoints, Entry, Stored, entry_of, is_snapshot
from goowe.errors import GooweError
from goowe.kafka.groups import GroupMetadata, committed_offsets, describe_group, topic_ids
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import STATE, Cluster
from goowe.kafka.topics import (
    Partition,
    end_offsets,
    partition_counts,
    partitions_of,
    settled_ends,
    size_limits,
    start_offsets,
)
from goowe.kafka.transactions import Committer, Work, fence
from goowe.storage.envelope import UnreadableError
from goowe.task.join.spill import Budget, SpillingTable

Offsets = dict[Partition, int]


@dataclass
class Skip:
    """`plan` writes nothing. `losses` has a sentence for each thing that `carry_out` gives up."""

    cluster: Cluster
    admin: AdminClient
    to: Mapping[Partition, int]
    losses: list[str] = field(default_factory=list)
    _states: list[TaskState] = field(default_factory=list)
    _copier: Offsets = field(default_factory=dict)
    _seen: Offsets = field(default_factory=dict)
    _ends: Offsets = field(default_factory=dict)

    @classmethod
    def plan(cls, cluster: Cluster, to: Mapping[Partition, int]) -> Skip:
        skip, budget = cls(cluster, cluster.admin(), to), Budget()
        with cluster.doing(f"read the checkpoints of {cluster.name}"):
            skip._ends = skip._ends_while_stopped()
            layout = None
            for _, number in skip._ends:
                layout = skip._plan_model(number, budget) or layout
            if layout and layout.copied:
                skip._plan_copier(layout)
        if unknown := to.keys() - skip._seen.keys():
            raise GooweError("{} does not read {} [{}].".format(cluster.name, *min(unknown)))
        return skip

    def carry_out(self) -> None:
        cluster = self.cluster
        with cluster.doing(f"write the checkpoints of {cluster.name}"):
            if self._ends_while_stopped() != self._ends:
                raise GooweError(
                    f"A worker of {cluster.name} has committed meanwhile, so nothing was changed."
                )
            limit = min(size_limits(cluster, self.admin, STATE).values())
            for state in self._states:
                records, _ = Snapshots(cluster, self.admin, state, limit).take()
                entry = Entry.of(state.position, state.position, state.summary(time()))
                records.append(outgoing(cluster.topic("checkpoints"), state.number, entry.to_records(limit)))
                work = Work(records, state.offsets, GroupMetadata(cluster.name, -1, ""))
                self._commit(f"{cluster.name}.{state.number}", work, limit)
            if self._copier:
                group = cluster.groups[1]
                self._commit(group, Work([], self._copier, GroupMetadata(group, -1, "")), limit)

    def _commit(self, transactional_id: str, work: Work, limit: int) -> None:
        with closing(Committer(fence(self.cluster, transactional_id, limit), threading.Event())) as committer:
            committer.submit(work)
            committer.flush()

    def _ends_while_stopped(self) -> Offsets:
        name, topic = self.cluster.name, self.cluster.topic("checkpoints")
        if (group := describe_group(self.admin, name)) and group.members:
            raise GooweError(
                f"Workers of {name} are running: stop them first. One that was killed leaves the group after "
                "a few seconds."
            )
        if not (places := partitions_of(partition_counts(self.admin, [topic]))):
            raise GooweError(f"No worker has run under the name {name}: there is no topic {topic}.")
        for _, number in () if self._ends else places:
            fence(self.cluster, f"{name}.{number}")  # Settles what a killed worker left open.
        return settled_ends(self.admin, places)

    def _plan_model(self, number: int, budget: Budget) -> Layout | None:
        store, known = Checkpoints(self.cluster, self.admin, number), len(self.losses)
        store.fenced = True
        if not (stored := list(store.everything())):
            return None
        if not (entries := list(_sound_entries(stored))):
            raise GooweError(f"No journal entry of model {number} is whole. `goowe reset` starts afresh.")
        layout, schemas = (
            entries[-1].layout(len(self._ends)),
            Schemas(self.cluster, keep_waiting=lambda: False),
        )
        with Recovery(store, layout, SpillingTable({}, budget), schemas) as recovery:
            state = self._furthest_state(recovery, layout, stored)
        if missing := set(layout.inputs) - partition_counts(self.admin, layout.inputs).keys():
            raise GooweError(f"There is no topic {min(missing)}. Create it, and run this command again.")
        places = layout.partitions(number, partition_counts(self.admin, layout.inputs))
        committed = layout.offsets(number, entries[-1].end)
        for place, offset in committed_offsets(self.cluster, self.cluster.name, places).items():
            committed[place] = max(offset, committed.get(place, 0))
        for (topic, partition), offset in committed.items():
            if (reached := state.offsets.get((topic, partition), 0)) < offset:
                what = (
                    "keep their predictions, but no longer wait for labels"
                    if topic == layout.inputs[0]
                    else "are unlearned"
                )
                self.losses.append(
                    f"The records of {topic} [{partition}] from offset {reached} below {offset} {what}."
                )
        ids = topic_ids(self.admin, layout.inputs)
        replaced = {topic for topic, known_id in state.topic_ids.items() if ids[topic] != known_id}
        self.losses += [f"{topic} was replaced, and is read from its start." for topic in sorted(replaced)]
        offsets = {place: committed.get(place, 0) for place in places}
        offsets |= start_offsets(self.admin, [place for place in places if place[0] in replaced])
        offsets, labels = self._readable(offsets), layout.inputs[1]
        passed = {
            topic for (topic, at), offset in offsets.items() if offset > state.offsets.get((topic, at), 0)
        }
        if labels in passed | replaced and state.task.settings.default_label:
            state.task.join.note_lost_labels()
            self.losses.append(
                f"The pending rows of model {number} are not learned, as their labels may be lost."
            )
        state.topic_ids, state.position = ids, layout.position(offsets)
        if len(self.losses) > known:
            self._states.append(state)
        return layout

    def _furthest_state(self, recovery: Recovery, layout: Layout, stored: list[Stored]) -> TaskState:
        """The last snapshot that is whole, and as much of the journal after it as can be taken again."""
        number, damage = recovery.store.number, list[tuple[Stored, UnreadableError]]()
        for place in reversed([place for place, each in enumerate(stored) if is_snapshot(each)]):
            checkpoint = Checkpoint(stored[place], list(_sound_entries(stored[place:])))
            try:
                recovery.load(checkpoint)
            except UnreadableError as error:
                if "damaged" not in str(error):
                    raise GooweError(f"The checkpoint of model {number} {error}.") from error
                damage.append((stored[place], error))
                continue
            if damage or len(checkpoint.journal) != len(stored) - place - 1:
                self.losses.append(f"The damaged records of model {number}'s checkpoint are passed over.")
            return self._take_journal(recovery, checkpoint)
        for snapshot, cause in damage:
            with suppress(UnreadableError):
                state = restore_without_pending(snapshot, layout, number, recovery.table)
                self.losses.append(f"Model {number} loses its pending rows, as its checkpoint {cause}.")
                return state
        raise GooweError(f"No snapshot of model {number} is whole. `goowe reset` starts afresh.")

    def _take_journal(self, recovery: Recovery, checkpoint: Checkpoint) -> TaskState:
        taken = 0
        try:
            recovery.check(checkpoint.journal)
            for entry in checkpoint.journal:
                recovery.take([entry])
                taken += 1
        except (InputsLost, UnreadableError) as error:
            self.losses.append(error.cause if isinstance(error, InputsLost) else f"The checkpoint {error}.")
            recovery.load(checkpoint)  # The step that failed may have been half taken.
            recovery.take(checkpoint.journal[:taken])
        assert recovery.state is not None
        return recovery.state

    def _plan_copier(self, layout: Layout) -> None:
        admin, known = self.admin, len(self.losses)
        places = partitions_of(partition_counts(admin, layout.sources))
        committed = committed_offsets(self.cluster, self.cluster.groups[1], places)
        if not committed:
            copies = partitions_of(dict.fromkeys(layout.inputs, layout.models))
            for copy, end in end_offsets(admin, copies, committed=True).items():
                source = layout.sources[layout.inputs.index(copy[0])]
                for place, offset in last_origins(self.cluster, admin, source, copy, end).items():
                    committed[place] = max(offset, committed.get(place, 0))
            self.losses.append(
                "The copying has lost its offsets, and goes on after the last records that it copied."
            )
        offsets = self._readable(
            start_offsets(admin, places) | {p: committed[p] for p in places if p in committed}
        )
        self._copier = offsets if len(self.losses) > known else {}

    def _readable(self, offsets: Offsets) -> Offsets:
        """The nearest offsets that Kafka has, and that are past what is to be skipped."""
        starts, ends = start_offsets(self.admin, offsets), end_offsets(self.admin, offsets, committed=False)
        readable = {}
        for place, offset in offsets.items():
            name = "{} [{}]".format(*place)
            if self.to.get(place, 0) > ends[place]:
                raise GooweError(
                    f"{name} ends at offset {ends[place]}, so it cannot go on from {self.to[place]}."
                )
            readable[place] = min(max(offset, starts[place], self.to.get(place, 0)), ends[place])
            if readable[place] > offset:
                self.losses.append(
                    f"The records of {name} from offset {offset} below {readable[place]} are never read."
                )
            elif readable[place] < offset:
                self.losses.append(
                    f"{name} has been cut back from offset {offset}, and is read from {ends[place]} on."
                )
        self._seen |= readable
        return readable


def _sound_entries(stored: list[Stored]) -> Iterator[Entry]:
    for each in stored:
        if not is_snapshot(each):
            try:
                yield entry_of(each)
            except UnreadableError as error:
                if "damaged" not in str(error):
                    raise GooweError(f"The checkpoint {error}.") from error
