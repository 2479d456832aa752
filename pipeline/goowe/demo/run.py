"""The demo, from its first download to its summary."""

import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from goowe.demo import view
from goowe.demo.pipeline import Pipeline
from goowe.demo.story import Story
from goowe.evaluation.waits import as_duration, fitting_window
from goowe.kafka.settings import Cluster
from goowe.learners import DEFAULT_LEARNER, LEARNERS, create_learner
from goowe.sandbox.artifacts import kafka_classpath
from goowe.sandbox.broker import LocalBroker
from goowe.sandbox.children import LOOPBACK, claim_port
from goowe.stopping import interrupts_only_in_pauses
from goowe_replay import Source, open_source
from goowe_replay.pacing import paced
from goowe_replay.schedule import LabelDelay, schedule

_SECONDS = 30
_SLOWEST_RATE = 100
_RATE_IF_UNCOUNTED = 3000
_FRAME_SECONDS = 0.2
_LOG_SECONDS = 3


@dataclass(frozen=True)
class Demo:
    source: str
    source_settings: dict[str, Any]
    learner: str | None
    learner_settings: dict[str, Any]
    label_delay: int | LabelDelay
    label_fraction: float
    rate: float | None
    web_port: int
    stay: bool
    decisions: dict[str, Any]  # The worker's options for alerts and reasons.

    def run(self) -> None:
        console = Console(stderr=True, highlight=False, markup=False)
        learner, seed = self.learner or DEFAULT_LEARNER, self.source_settings["seed"]
        # What can be refused is refused before anything slow starts.
        if learner not in LEARNERS:
            create_learner(learner)
        claim_port(self.web_port, "--web-port")
        stream = open_source(self.source, **self.source_settings)
        story = Story(learner, stream.name, seed, self.label_delay, self._count(console, stream))
        story.labels_have_times = bool(stream.roles.label_time or stream.roles.due) and not self.label_delay
        rounds = schedule(
            stream.batches(), label_delay=self.label_delay, label_fraction=self.label_fraction, seed=seed
        )
        rounds = chain([next(rounds)], rounds)  # A bad file is refused before Kafka starts.
        kafka_classpath()
        logging.getLogger("goowe.native.jit").setLevel(logging.WARNING)  # Its lines would tear the picture.

        with ExitStack() as cleanup:
            with _stage(console, "Starting Kafka"):
                story.broker = cleanup.enter_context(LocalBroker()).address
            with _stage(console, "Starting the worker") as report:
                port = claim_port(self.web_port, "--web-port")
                story.dashboard = f"http://{LOOPBACK}:{port}/"
                options = ["--learner", learner, "--web-port", str(port), *self._worker_options(stream)]
                pipeline = Pipeline(Cluster(story.broker), options, cleanup)
                pipeline.wait_for_worker(report)
            watchable = max(_SLOWEST_RATE, story.rows / _SECONDS) if story.rows else _RATE_IF_UNCOUNTED
            pipeline.start_replay(paced(rounds, rate=self.rate or watchable, tick=0.1))
            with interrupts_only_in_pauses() as pause:
                (_draw if console.is_interactive else _log)(console, story, _frames(pipeline, story, pause))
            print(view.summary(story, pipeline.totals()), flush=True)
            if self.stay:
                with suppress(KeyboardInterrupt), interrupts_only_in_pauses() as pause:
                    console.print(f"The dashboard stays at {story.dashboard} until Ctrl-C.")
                    while True:
                        pause(_FRAME_SECONDS)

    def _worker_options(self, stream: Source) -> Iterator[str]:
        yield f"--join-window={as_duration(fitting_window(stream, LabelDelay.of(self.label_delay), {}))}"
        for name, value in self.learner_settings.items():
            yield f"--set={name}={json.dumps(value)}"
        for name, value in self.decisions.items():
            if value not in (None, ""):
                yield f"--{name.replace('_', '-')}={value}"

    def _count(self, console: Console, stream: Source) -> int | None:
        """The stream's length, which sets the pace. A pipe can be read only once."""
        if not os.path.isfile(self.source):
            return stream.rows
        with _stage(console, "Reading the file"):
            return sum(map(len, open_source(self.source, **self.source_settings).batches()))


@contextmanager
def _stage(console: Console, title: str) -> Iterator[Callable[[str], None]]:
    """Shows that something is under way. Gives a function that says what, in place of the title."""
    if not console.is_interactive:
        console.print(f"{title}...")
        yield console.print
        return
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True) as shown:
        task = shown.add_task(title, total=None)
        yield lambda detail: shown.update(task, description=detail)


def _frames(pipeline: Pipeline, story: Story, pause: Callable[[float], None]) -> Iterator[None]:
    """Brings `story` up to date for each frame, until it is complete."""
    more = True
    while more:
        pause(_FRAME_SECONDS)
        more = pipeline.follow(story)
        yield


def _draw(console: Console, story: Story, frames: Iterator[None]) -> None:
    with Live(console=console, auto_refresh=False) as live:
        for _ in frames:
            live.update(view.picture(story, *console.size), refresh=True)
    console.print()


def _log(console: Console, story: Story, frames: Iterator[None]) -> None:
    console.print(f"Kafka is at {story.broker}, and the dashboard at {story.dashboard}", soft_wrap=True)
    due = time.monotonic() + _LOG_SECONDS
    for _ in frames:
        if time.monotonic() > due:
            console.print(view.log_line(story), soft_wrap=True)
            due = time.monotonic() + _LOG_SECONDS
