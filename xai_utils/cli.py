"""The xai-compendium command."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from xai_utils._support.checks import check_integer
from xai_utils._support.environment import DEVICE_VARIABLE as DEVICE
from xai_utils._support.paths import HOME
from xai_utils.audit import report
from xai_utils.compendium import runner
from xai_utils.compendium.execute import NotebookFailed, execute
from xai_utils.compendium.publish import MANIFEST, PROFILES

AUDIT_OPTIONS = {
    "label": ("COLUMN", "a table's column of classes"),
    "model": ("NAME|module:function", "forest, mlp, cnn, resnet or rnn, or a maker of your own"),
    "methods": ("A,B", "default: all that suit the model"),
    "cases": ("N", "test cases to explain; default 50"),
    "units": ("SIZE", "the side of a window or patch"),
    "baselines": ("A,B", "the main baseline, and those to repeat the audit with"),
    "budget": ("ROWS", "model rows a case, for the methods that sample"),
    "seed": ("N", "default 0"),
}


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="xai-compendium",
        description="Which explanation of a classifier can be trusted, and at what cost?",
    )
    commands = main.add_subparsers(dest="command", required=True)
    run_ = commands.add_parser("run", help="execute the notebooks in order")
    run_.add_argument(
        "notebooks", nargs="*", metavar="NOTEBOOK", help="a number or a name; default all"
    )
    run_.add_argument(
        "--profile",
        choices=PROFILES,
        default="quick",
        help="quick (default) writes to runs/quick/; full regenerates notebooks/ and figures/",
    )
    run_.add_argument("--out", type=Path, metavar="DIR", help="write notebooks/ and figures/ here")

    audit_ = commands.add_parser("audit", help="find which explainer to trust for your own model")
    audit_.add_argument("data", metavar="DATA", help="a table, series or .npz file, or a name")
    audit_.add_argument("--out", type=Path, metavar="DIR", required=True, help="for report.html")
    for name, (metavar, text) in AUDIT_OPTIONS.items():
        audit_.add_argument(f"--{name}", metavar=metavar, help=text)

    for command in (run_, audit_):
        command.add_argument(
            "-p",
            "--parameter",
            nargs=2,
            action="append",
            default=[],
            metavar=("NAME", "VALUE"),
            help="set a parameter in each notebook that has it; write a list with commas",
        )
        command.add_argument("--jobs", type=int, default=1, metavar="N", help="processes to use")
        command.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to use")
        command.add_argument("--device", help="where torch computes: cpu (default) or cuda")

    init_ = commands.add_parser("init", help="lay out the notebooks for JupyterLab")
    init_.add_argument("folder", type=Path, metavar="DIR")
    for command, action in [(run_, run), (audit_, audit), (init_, init)]:
        command.set_defaults(action=action)
    return main


def _environment(arguments: argparse.Namespace) -> dict[str, str]:
    check_integer("--jobs", arguments.jobs)
    if arguments.device and not arguments.scheduler:
        from xai_utils._support.devices import resolve_device

        resolve_device(arguments.device)
    device = arguments.device or os.environ.get(DEVICE, "")
    # A count of threads decides how sums are rounded, so it is the same wherever a notebook runs.
    threads = os.environ.get("OMP_NUM_THREADS") or "2"
    pools = {f"{pool}_NUM_THREADS": threads for pool in ("OMP", "MKL", "OPENBLAS")}
    if arguments.jobs > 1 or arguments.scheduler:
        pools["OMP_WAIT_POLICY"] = "PASSIVE"  # idle threads would spin on cores that others need
    return pools | {DEVICE: device}


def run(arguments: argparse.Namespace) -> None:
    jobs = runner.plan(arguments.notebooks, arguments.profile, dict(arguments.parameter))
    out, env = runner.destination(jobs, arguments.profile, arguments.out), _environment(arguments)
    start = time.perf_counter()
    print(f"Running {len(jobs)} notebooks in the {arguments.profile} profile.", flush=True)
    results = runner.run(jobs, arguments.profile, out, env, arguments.jobs, arguments.scheduler)
    for number, (name, result) in enumerate(results, 1):
        saved = f"{len(result.files.keys() - {MANIFEST})} figures and tables"
        print(f"[{number}/{len(jobs)}] {name}: {saved} in {result.seconds:.0f} s", flush=True)
    where = Path(os.path.relpath(out) if out.is_relative_to(Path.cwd()) else out)
    print(
        f"\nFinished the {arguments.profile} profile in {time.perf_counter() - start:.0f} s.\n"
        f"  Executed notebooks:  {where / 'notebooks'}\n"
        f"  Figures and tables:  {where / 'figures'} (index: README.md)"
    )


def audit(arguments: argparse.Namespace) -> None:
    given = {
        name: getattr(arguments, name) for name in ["data", *AUDIT_OPTIONS, "jobs", "scheduler"]
    }
    settings = {name: str(value) for name, value in given.items() if value is not None}
    (job,) = runner.jobs_for([HOME / runner.AUDIT], "full", settings | dict(arguments.parameter))
    env, out, name = _environment(arguments), arguments.out, Path(arguments.data).name
    report.check(out)
    print(f"Auditing {name}.", flush=True)
    try:
        result = execute("audit", job.content, job.changed, env)
    except NotebookFailed as error:
        raise error.briefly() from None
    report.publish(result, out, f"Audit of {name}")
    print(f"\n{result.files['answer.txt'].decode()}\nThe report is {out / 'report.html'}.")


def init(arguments: argparse.Namespace) -> None:
    copied, kept = runner.lay_out(arguments.folder)
    for name in kept:
        print(f"Kept your own {name}.")
    print(f"Copied {copied} files. Open them with: jupyter lab {arguments.folder / 'notebooks'}")


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 2 for a wrong call or input, 1 for a failed run, 130 for an interrupted one."""
    arguments = parser().parse_args(argv)
    try:
        arguments.action(arguments)
    except (ValueError, OSError, NotebookFailed) as error:
        print(f"xai-compendium: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        print("xai-compendium: interrupted. Run it again to resume.", file=sys.stderr)
        return 130
    return 0
