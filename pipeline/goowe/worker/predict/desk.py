"""Where requests wait for a model's thread, which answers them between the parts of its steps."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import islice
from typing import Any, NamedTuple

from goowe.checkpoints.state import TaskState
from goowe.records.decode import Decoder
from goowe.records.framing import SchemaLookup
from goowe.worker.predict.keyed_rows import Addition, KeyedRows
from goowe.worker.predict.requests import MOST_ROWS, NotNow, Refusal, Row, decode

log = logging.getLogger(__name__)


_MOST_WAITING_ROWS = 4 * MOST_ROWS
_SHORT_STEP = 256  # Records of each side, while requests come: they wait while the learner runs.
_SHORT_STEPS_FOR_SECONDS = 5
_PAUSE_PER_REQUEST, _LONGEST_PAUSE = 0.0002, 0.1  # Seconds, the first for each request a second.
_CLOSED = "The model is being handed over or recovered."


class Wake(threading.Event):
    """A runner's event. `stirred` is set with it, and also by requests, which call for no step."""

    def __init__(self) -> None:
        super().__init__()
        self.stirred = threading.Event()

    def set(self) -> None:
        super().set()
        self.stirred.set()


class Reply(NamedTuple):
    answers: list[dict[str, Any]]
    additions: list[Addition]  # Which must be on the topic before the answers are given.


@dataclass(eq=False)
class Question:
    rows: list[Row]
    reply: Future[Reply] = field(default_factory=Future)


class Desk:
    """Any thread may `submit` and `withdraw`. All else is for the model's own."""

    def __init__(self, state: TaskState, schemas: SchemaLookup, wake: Wake) -> None:
        self.state, self._schemas, self._wake = state, schemas, wake
        self._keyed_rows: KeyedRows | None = None  # None while the desk is closed.
        self._waiting: list[Question] = []
        self._lock = threading.Lock()
        self._last_asked = self._work_until = -float("inf")
        self._rate = 0.0  # Requests a second, as of the last one.
        self._options = state.task.model.options
        self._decoder = Decoder(self._options, schemas)

    def submit(self, rows: list[Row]) -> Question:
        with self._lock:
            if self._keyed_rows is None:
                raise NotNow(_CLOSED)
            if len(rows) + sum(len(each.rows) for each in self._waiting) > _MOST_WAITING_ROWS:
                raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"{_MOST_WAITING_ROWS} rows are waiting already.")
            self._waiting.append(question := Question(rows))
            question.reply.set_running_or_notify_cancel()  # From now on only `withdraw` can end the wait.
            self._rate, self._last_asked = self._request_rate + 1, time.monotonic()
        self._wake.stirred.set()
        return question

    def withdraw(self, question: Question) -> None:
        """Refuse it, unless it is being answered."""
        with self._lock:
            if question in self._waiting:
                self._waiting.remove(question)
                question.reply.set_exception(NotNow("The model is busy, or waits for Kafka."))

    @contextmanager
    def open(self, keyed_rows: KeyedRows, desks: dict[int, Desk]) -> Iterator[None]:
        self._keyed_rows, desks[self.state.number] = keyed_rows, self
        self.state.task.interlude = self.interlude
        try:
            yield
        finally:
            if desks.get(self.state.number) is self:  # The model's next runner may have begun.
                del desks[self.state.number]
            with self._lock:
                self._keyed_rows, left, self._waiting = None, self._waiting, []
            for question in left:
                question.reply.set_exception(NotNow(_CLOSED))
            keyed_rows.close()

    def settle(self) -> None:
        """Whoever has the model next must find all its rows on the topic."""
        if self._keyed_rows is not None:
            self._keyed_rows.flush()

    @property
    def is_in_use(self) -> bool:
        return time.monotonic() - self._last_asked < _SHORT_STEPS_FOR_SECONDS

    @property
    def _request_rate(self) -> float:
        return self._rate * math.exp(self._last_asked - time.monotonic())

    @property
    def pause(self) -> float:
        """For how long records should gather: a step costs milliseconds however small, and requests wait."""
        return min(_PAUSE_PER_REQUEST * self._request_rate, _LONGEST_PAUSE)

    def step_size(self, size: int) -> int:
        return min(size, _SHORT_STEP) if self.is_in_use else size

    def answer_for(self, seconds: float) -> None:
        """Answer what waits, and what comes until the time is up or the runner is woken."""
        if not seconds:
            return self.interlude()
        wake, deadline = self._wake, time.monotonic() + seconds
        while True:
            wake.stirred.clear()
            self._answer_waiting()
            left = deadline - time.monotonic()
            if wake.is_set() or left <= 0 or not (self._waiting or wake.stirred.wait(left)):
                return wake.clear()

    def meanwhile[Result](self, work: Callable[[], Result]) -> Result:
        """Do slow work that does not touch the model on another thread, and go on answering."""
        with ThreadPoolExecutor(1, "aside") as pool:
            result, stirred = pool.submit(work), self._wake.stirred
            result.add_done_callback(lambda _: stirred.set())
            while not result.done():
                if not self._waiting:
                    stirred.wait()
                stirred.clear()
                self._answer_waiting()
        return result.result()

    def interlude(self) -> None:
        """Answer in the midst of other work, which keeps half of the time however many requests come."""
        if self._waiting and (started := time.monotonic()) >= self._work_until:
            self._answer_waiting()
            self._work_until = 2 * time.monotonic() - started

    def _answer_waiting(self) -> None:
        """Answer the requests that wait, up to a list's worth of rows, in one call of the model."""
        if not self._waiting:
            return
        with self._lock:
            questions, room = [], MOST_ROWS
            while self._waiting and (room := room - len(self._waiting[0].rows)) >= 0:
                questions.append(self._waiting.pop(0))
        try:
            self._answer(questions)
        except Exception as error:  # Nothing has changed in the model, so its work can go on.
            log.error("A request failed. Please report this.", exc_info=error)
            for question in questions:
                if not question.reply.done():
                    question.reply.set_exception(Refusal(500, "The worker failed. Its log says how."))

    def _answer(self, questions: list[Question]) -> None:
        task, keyed_rows, now = self.state.task, self._keyed_rows, time.time_ns() // 1_000_000
        assert keyed_rows is not None
        if self._options is not task.model.options:
            self._options, self._decoder = task.model.options, Decoder(task.model.options, self._schemas)
        if obstacle := keyed_rows.obstacle():
            questions = [each for each in questions if _passes(each, _keyed_refusal(each.rows, obstacle))]
        if not (rows := [row for question in questions for row in question.rows]):
            return
        decoded = decode(rows, self._decoder, self._options.key_field, now)
        if decoded.faults:  # A request with a bad row adds none of its rows, and harms no other request.
            causes = (decoded.faults.get(place) for place in range(len(rows)))
            refusals = [_first_refusal(each.rows, list(islice(causes, len(each.rows)))) for each in questions]
            return self._answer(
                [each for each, why in zip(questions, refusals, strict=True) if _passes(each, why)]
            )

        # Kafka takes the rows while the model scores them.
        additions = iter(keyed_rows.add(rows, decoded, now))
        answers = iter(task.ask(decoded).records())
        for question in questions:
            reply = Reply([], [])
            for row, answer, addition in zip(question.rows, answers, additions, strict=False):
                added = addition and addition.is_new
                reply.answers.append(answer | {"key": row.key, "added": added, "model": self.state.number})
                reply.additions.extend([addition] if addition else ())
            question.reply.set_result(reply)


def _keyed_refusal(rows: list[Row], obstacle: str) -> Refusal | None:
    return NotNow(obstacle) if any(row.key for row in rows) else None


def _first_refusal(rows: list[Row], causes: list[str | None]) -> Refusal | None:
    return next((row.refusal(cause) for row, cause in zip(rows, causes, strict=True) if cause), None)


def _passes(question: Question, refusal: Refusal | None) -> bool:
    if refusal is not None:
        question.reply.set_exception(refusal)
    return refusal is None
