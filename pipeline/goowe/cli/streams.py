"""`goowe streams`: list what a SOURCE may name."""

import json
import shutil
from collections.abc import Iterator

import click


def _moa_rows() -> Iterator[tuple[str, str]]:
    from goowe_replay.recipes.moa import BALANCE_FLAG, GENERATORS, OTHER_DEFAULTS, RECIPES
    from goowe_replay.recipes.words import options_of

    for name, kind in {**GENERATORS, **RECIPES}.items():
        options = []
        for flag, field in options_of(kind).items():
            default = OTHER_DEFAULTS.get(name, {}).get(field.name, field.default)
            options.append(
                f"{flag} {field.name}" + (f"={default}" if default is not False and default != "" else "")
            )
        if name in GENERATORS:
            options.append(f"{BALANCE_FLAG} balance_classes")
        # No-break spaces keep each option on one line when the list is wrapped.
        yield name, ", ".join(option.replace(" ", "\N{NO-BREAK SPACE}") for option in options)


@click.command("streams")
@click.option("--json", "as_json", is_flag=True, help="Print the named streams, one JSON object a line.")
def command(as_json: bool) -> None:
    """List the streams that a SOURCE may name."""
    from goowe_replay.recipes.named import DEFAULT_ROWS, GROUPS
    from goowe_replay.recipes.papers import FROM_FILES

    if as_json:
        for group, streams in GROUPS.items():
            for stream in streams:
                click.echo(
                    json.dumps(
                        {
                            "name": stream.name,
                            "rows": stream.rows,
                            "group": group,
                            "description": stream.description,
                        }
                    )
                )
        return
    page = click.HelpFormatter(width=shutil.get_terminal_size((110, 24)).columns - 1)
    for group, streams in GROUPS.items():
        with page.section(group):
            page.write_dl(
                [(f"{stream.name:<16}{stream.rows:>11,} rows", stream.description) for stream in streams],
                col_max=34,
            )
    with page.section('From your own files, such as "IBM-EOD prices.csv"'):
        page.write_dl(
            [(f"{name} {usage}", description) for name, (usage, description, _) in FROM_FILES.items()],
            col_max=40,
        )
    with page.section('MOA\'s option strings, such as "generators.SEAGenerator -f 2"'):
        page.write_dl(list(_moa_rows()))
    page.write_paragraph()
    page.write_text(
        f"An endless option string gives {DEFAULT_ROWS:,} rows, or enough to pass its drifts. "
        "--limit makes any generated stream shorter or longer, and --seed changes its rows. "
        "Names match in any letter case."
    )
    click.echo(page.getvalue().replace("\N{NO-BREAK SPACE}", " "), nl=False)
