"""Arguments that several commands share."""

import argparse
import datetime as dt
from collections.abc import Callable
from pathlib import Path

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]
Handler = Callable[[argparse.Namespace], int | None]


def add_command(commands: Commands, name: str, handle: Handler, job: bool = True) -> argparse.ArgumentParser:
    """A command whose help is its handler's docstring."""
    parser = commands.add_parser(name, help=handle.__doc__, description=handle.__doc__)
    parser.set_defaults(handle=handle)
    if job:
        parser.add_argument("job", type=Path, metavar="JOB.yaml")
    return parser


def iso_date(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write the date as YYYY-MM-DD, not {text}") from None


def add_date(parser: argparse.ArgumentParser) -> None:
    today = dt.datetime.now(dt.UTC).date()
    parser.add_argument("--date", type=iso_date, default=today, metavar="YYYY-MM-DD", help="default: today in UTC")


def add_spark(parser: argparse.ArgumentParser, default: str = "sail") -> None:
    targets = "sail, local[N], local-cluster[N,CORES,MB], spark://HOST:PORT or sc://HOST:PORT"
    parser.add_argument("--spark", default=default, metavar="TARGET", help=f"{targets} (default: {default})")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object on standard output")
