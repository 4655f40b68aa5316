"""The xai-compendium command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import runner
from .outputs import PROFILES, captions


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="xai-compendium",
        description="Which explanation of a classifier can be trusted, and at what cost?",
    )
    commands = main.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="execute the notebooks in order")
    run.add_argument(
        "notebooks", nargs="*", metavar="NOTEBOOK", help="a number or a name; default all"
    )
    run.add_argument(
        "--profile",
        choices=PROFILES,
        default="quick",
        help="quick (default) writes to runs/quick/; full regenerates notebooks/ and figures/",
    )
    run.add_argument("--out", type=Path, metavar="DIR", help="write notebooks/ and figures/ here")
    run.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter in each notebook that has it; write a list with commas",
    )
    return main


def run(arguments: argparse.Namespace) -> None:
    jobs = runner.plan(arguments.notebooks, arguments.profile, dict(arguments.parameter))
    out, total = runner.destination(jobs, arguments.profile, arguments.out), 0.0
    for number, job in enumerate(jobs, 1):
        print(f"[{number}/{len(jobs)}] {job.source.stem}", flush=True)
        seconds = runner.execute(job, arguments.profile, out)
        saved = len(captions(out / "figures" / job.source.stem))
        print(f"      {saved} figures and tables in {seconds:.0f} s", flush=True)
        total += seconds
    where = Path(os.path.relpath(out) if out.is_relative_to(Path.cwd()) else out)
    print(
        f"\nFinished the {arguments.profile} profile in {total:.0f} s.\n"
        f"  Executed notebooks:  {where / 'notebooks'}\n"
        f"  Figures and tables:  {where / 'figures'} (index: README.md)"
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 2 for a wrong call, 1 for a failed run and 130 for an interrupted one."""
    arguments = parser().parse_args(argv)
    try:
        run(arguments)
    except (ValueError, OSError, runner.NotebookFailed) as error:
        print(f"xai-compendium: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        print("xai-compendium: interrupted. Run it again to resume.", file=sys.stderr)
        return 130
    return 0
