"""How a task stands. Each journal entry holds one, by name, for `status` and the dashboard."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from goowe.quality.alerts.alert import Alert, ClassProfile, FieldProfile
from goowe.quality.decisions import DecisionMeasures
from goowe.quality.measures import Measures
from goowe.task.control import Control


class JoinCounts(NamedTuple):
    """docs/join.md says what each one counts."""

    rows: int = 0
    rows_keyless: int = 0
    rows_repeated: int = 0
    rows_skipped: int = 0
    rows_expired: int = 0
    rows_defaulted: int = 0
    rows_pending: int = 0
    rows_refused: int = 0
    labels: int = 0
    labels_joined: int = 0
    labels_repeated: int = 0
    labels_skipped: int = 0
    labels_late: int = 0
    labels_waiting: int = 0
    labels_refused: int = 0
    learned: int = 0
    rows_in_silence: int = 0
    labels_corrected: int = 0


class CauseCount(NamedTuple):
    side: str  # "features" or "labels".
    cause: str  # With none of the records' values.
    records: int


class LabelFeed(NamedTuple):
    silent: bool = False  # Far quieter than it has been.
    labels_per_row: float = 0.0  # Its usual rate.


_LISTS = {"alerts": Alert, "cleared_alerts": Alert, "profiles": FieldProfile, "class_profiles": ClassProfile}


@dataclass(frozen=True)
class Summary:
    learner: str
    learned: int  # With what a warm start knew.
    labels_heard: int  # Different labels, of those that have met a row.
    default_label: str
    join: JoinCounts
    quality: Measures
    dead_letters: list[CauseCount] = field(default_factory=list)  # The commonest first.
    unmatched_options: list[str] = field(default_factory=list)
    rows_with_fields_left_out: int = 0
    label_feed: LabelFeed = field(default_factory=LabelFeed)
    recent: Measures = field(default_factory=Measures)  # Over the latest 1,000 labels.
    error_rises: int = 0
    error_recoveries: int = 0
    sooner_class: str | None = None  # One whose labels come far sooner than the others'.
    alerts: list[Alert] = field(default_factory=list)  # The open ones.
    cleared_alerts: list[Alert] = field(default_factory=list)  # The latest few, the latest first.
    alerts_raised: dict[str, int] = field(default_factory=dict)  # By kind.
    fields: int = 0  # That have profiles, of which `profiles` has a few dozen.
    profiles: list[FieldProfile] = field(default_factory=list)
    class_profiles: list[ClassProfile] = field(default_factory=list)
    control: dict[str, Any] = field(default_factory=lambda: Control().summary())
    decisions: DecisionMeasures | None = None
    # The worker fills in the rest.
    label_seen_at: float = 0.0  # By the wall clock.
    inputs: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    snapshot_time: float = 0.0
    models_by: str | None = None
    trim_error: str | None = None

    def to_record(self) -> dict[str, Any]:
        return vars(self) | {
            "join": self.join._asdict(),
            "quality": self.quality.to_record(),
            "recent": self.recent.to_record(),
            "dead_letters": [cause._asdict() for cause in self.dead_letters],
            "decisions": self.decisions and self.decisions.to_record(),
            "label_feed": self.label_feed._asdict(),
            **{name: [each._asdict() for each in getattr(self, name)] for name in _LISTS},
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Summary:
        parts: dict[str, Any] = {
            "join": JoinCounts(**record["join"]),
            "quality": Measures.from_record(record["quality"]),
            "recent": Measures.from_record(record["recent"]),
            "dead_letters": [CauseCount(**cause) for cause in record["dead_letters"]],
            "decisions": (decisions := record.get("decisions")) and DecisionMeasures.from_record(decisions),
            "label_feed": LabelFeed(**record["label_feed"]),
            **{name: [kind(**each) for each in record[name]] for name, kind in _LISTS.items()},
        }
        return cls(**{**record, **parts})
