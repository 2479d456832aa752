"""goowe demo"""

from typing import Any

import click

from goowe.cli.decision_options import DECISION_OPTIONS, decision_options, with_decisions
from goowe.cli.options import learner_options
from goowe.cli.source_options import schedule_options, source_options
from goowe.stopping import interrupt_on_sigterm

_FOR_PAYMENTS = {"alert_class": "1", "explain": "alerts"}
_BUDGET = {"alert_budget": "40/day"}


@click.command("demo")
@click.argument("source", default="payments")
@learner_options
@source_options
@schedule_options
@decision_options
@click.option(
    "--rate",
    type=click.FloatRange(0, 1e15, min_open=True),
    metavar="R",
    help="Rows a second.  [default: all of them in 30 seconds]",
)
@click.option(
    "--web-port", type=click.IntRange(0, 65535), default=0, help="The dashboard's; 0 takes a free one."
)
@click.option("--stay", is_flag=True, help="Keep Kafka and the dashboard up after the summary, until Ctrl-C.")
def command(**options: Any) -> None:
    """Watch a worker learn SOURCE, a file or a stream's name, on a Kafka of its own.

    The default is generated card payments, of which 40 a day are flagged, with reasons. `rbf-abrupt` is a
    stream of numbers that drifts four times, and `goowe streams` lists more.
    """
    from goowe.demo.run import Demo

    given = {name: value for name in DECISION_OPTIONS if (value := options.pop(name)) is not None}
    if options["source"].lower() == "payments" and "alert_class" not in given:
        given = _FOR_PAYMENTS | ({} if "alert_threshold" in given else _BUDGET) | given
    with interrupt_on_sigterm():
        Demo(**options, decisions=with_decisions(given)).run()
