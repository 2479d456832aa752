"""What the dashboard draws: a line for each model, and one model in full."""

import time
from itertools import pairwise
from typing import Any

import numpy as np

from goowe.checkpoints.notices import notices
from goowe.checkpoints.origins import ORIGIN
from goowe.kafka.settings import INPUTS
from goowe.quality.measures import Measures
from goowe.worker.context import Context
from goowe.worker.options import WorkerOptions
from goowe.worker.watch import POINTS, History, Letter, Scores, Vote
from goowe.worker.web.health import Health, Progress


def state(context: Context, health: Health, chosen: str, recent: bool) -> dict[str, Any]:
    """`chosen` names the model to show in full; any other text stands for the first."""
    progress_by_model, histories, copier = (
        health.progress_by_model,
        dict(context.watch.histories),
        health.copier,
    )
    shown = {str(number): number for number in progress_by_model}.get(
        chosen, min(progress_by_model, default=-1)
    )
    detail = None
    if shown in progress_by_model and shown in histories:
        detail = _detail(context.options, shown, progress_by_model[shown], histories[shown], recent)
    return {
        "name": context.options.cluster.name,
        "now": time.time(),
        **health.check()._asdict(),
        "standbys": [{"model": number, "warm": warm} for number, warm in health.standbys().items()],
        "uncopied": copier and copier.lag,
        "partitions": [
            _line(number, progress, histories.get(number)) for number, progress in progress_by_model.items()
        ],
        "detail": detail,
    }


def _line(number: int, progress: Progress, history: History | None) -> dict[str, Any]:
    line = {"partition": number, "state": progress.state, "lag": progress.lag}
    if history is None:
        return line
    counts = history.summary["join"]
    return line | {
        "learned": history.summary["learned"],
        "pending": counts["rows_pending"],
        "dead_letters": counts["rows_refused"] + counts["labels_refused"],
        "drifts": sum(history.drift_counts.values()),
        "accuracy": history.window and history.window["accuracy"],
        "snapshot_time": history.summary["snapshot_time"],
    }


def _detail(
    options: WorkerOptions, number: int, progress: Progress, history: History, recent: bool
) -> dict[str, Any]:
    summary, latest = history.summary, history.vote
    scores = list(history.scores.recent if recent else history.scores.whole)
    if not recent or len(scores) < POINTS:
        scores.insert(0, history.start)
    votes = list(history.votes.recent if recent else history.votes.whole)
    if votes and latest is not None and latest.learned > votes[-1].learned:
        votes.append(latest.kept())
    return {
        "partition": number,
        "learner": summary["learner"],
        "span": [scores[0].learned, summary["learned"]],
        "window": history.window,
        "total": summary["quality"],
        "rare": Measures.from_record(summary["quality"]).rare_class,
        "accuracies": [_between(*pair) for pair in pairwise(scores) if pair[1].rows > pair[0].rows],
        "votes": [_vote(vote, history.kinds) for vote in votes],
        "kinds": history.shares_by_kind(),
        "drifts": list(history.drifts),
        "lags": list(progress.lags),
        "join": summary["join"],
        "hints": [options.cluster.redact(notice) for notice in notices(summary)],
        "letters": [_letter(options, number, letter) for letter in list(history.letters)],
    }


def _between(before: Scores, after: Scores) -> list[float]:
    """Labels learned, then the accuracy of the model and of each baseline since the point before."""
    rows = after.rows - before.rows
    return [after.learned, *((now - then) / rows for then, now in zip(before[2:], after[2:], strict=True))]


def _vote(vote: Vote, kinds: tuple[str, ...]) -> dict[str, Any]:
    sizes = np.abs(vote.weight)
    shares = (sizes / (sizes.sum() + vote.rest or 1)).round(4).tolist()
    members = zip(vote.member.tolist(), map(kinds.__getitem__, vote.kind.tolist()), shares, strict=True)
    return {"learned": vote.learned, "members": list(members)}


def _letter(options: WorkerOptions, partition: int, letter: Letter) -> dict[str, Any]:
    offset = letter.offset
    if options.repartition:
        partition, offset, _ = np.frombuffer(letter.origin, ORIGIN)[0].tolist()
    cause = options.cluster.redact(letter.cause).encode(errors="replace").decode()
    topic = options.cluster.topic(INPUTS[letter.side])
    return {"time": letter.time, "topic": topic, "partition": partition, "offset": offset, "cause": cause}
