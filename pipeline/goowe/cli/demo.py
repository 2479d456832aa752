"""goowe demo"""

from typing import Any

import click

from goowe.cli.options import learner_options
from goowe.cli.source_options import schedule_options, source_options
from goowe.stopping import interrupt_on_sigterm


@click.command("demo")
@click.argument("source", default="rbf-abrupt")
@learner_options
@source_options
@schedule_options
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

    The default is a generated stream that drifts four times.
    """
    from goowe.demo.run import Demo

    with interrupt_on_sigterm():
        Demo(**options).run()
