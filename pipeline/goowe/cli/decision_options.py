"""The options that turn scores into alerts and reasons, in the worker and in `evaluate`."""

from typing import Any

import click

from goowe.cli.options import bundle, class_in

DECISION_OPTIONS = ("alert_class", "alert_budget", "alert_threshold", "explain")

decision_options = bundle(
    click.option(
        "--alert-class", metavar="CLASS", help="The class that an alert warns of; '' for no alerts."
    ),
    click.option(
        "--alert-budget",
        metavar="BUDGET",
        help="How many rows are alerts: so many a period (100/day, 5/hour), or a share of them (0.5%).",
    ),
    click.option(
        "--alert-threshold",
        type=float,
        help="In place of a budget: a row is an alert if the class has at least this probability.",
    ),
    click.option(
        "--explain",
        type=click.Choice(["alerts", "all", "none"]),
        help="Which predictions come with reasons.  [default: none]",
    ),
)


def with_decisions(settings: dict[str, Any]) -> dict[str, Any]:
    """Check these options among the task's settings that were given. A new rule replaces the stored one."""
    from goowe.values import same_class
    from goowe.values.budgets import AlertBudget

    name, budget, threshold, explain = map(settings.get, DECISION_OPTIONS)
    if (budget is not None) + (threshold is not None) != bool(name):
        raise click.UsageError(
            "Alerts need --alert-class, and one of --alert-budget (such as 100/day) and --alert-threshold."
        )
    if explain == "alerts" and not name:
        raise click.UsageError("--explain alerts needs --alert-class, with a budget or a threshold.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise click.BadParameter("It is a probability, from 0 to 1.", param_hint="--alert-threshold")
    if budget is not None:
        AlertBudget.parse(budget)
    if name is None:
        return settings
    name, classes = name and class_in("--alert-class", name), settings.get("classes")
    if name and classes and same_class(name, classes) not in classes:
        raise click.BadParameter(f"{name!r} is not among --classes.", param_hint="--alert-class")
    return settings | {"alert_class": name, "alert_budget": budget or "", "alert_threshold": threshold}
