"""Which notebooks to run, with which parameters, in what order, and where their outputs go."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import nbformat

from xai_utils._support.checks import check_choice
from xai_utils._support.environment import EARLIER_VARIABLE as EARLIER
from xai_utils._support.parallel import parallel_map
from xai_utils._support.paths import HOME
from xai_utils.compendium.execute import NotebookFailed, execute
from xai_utils.compendium.parameters import declared
from xai_utils.compendium.publish import LAST, PROFILES, Result, publish, write

AUDIT = "notebooks/audit.ipynb"


@dataclass(frozen=True)
class Job:
    source: Path
    content: bytes
    defaults: dict[str, Any]
    changed: dict[str, Any]


def plan(names: Sequence[str], profile: str, settings: Mapping[str, str]) -> list[Job]:
    """The notebooks to run, in order, with their checked parameters.

    They come from ./notebooks if it holds numbered ones, and otherwise from the installation.
    """
    numbered = "notebooks/[0-9][0-9]_*.ipynb"
    home = Path.cwd() if any(Path.cwd().glob(numbered)) else HOME
    paths = sorted(home.glob(numbered))
    short = {a: p.stem for p in paths for a in (p.stem[:2], p.stem[:2].lstrip("0"), p.stem[3:])}
    paths += home.glob(AUDIT)
    stems = [Path(name).name.removesuffix(".ipynb") for name in names]
    wanted = {
        check_choice("notebook", short.get(s.lower(), s), [p.stem for p in paths]) for s in stems
    }
    return jobs_for([p for p in paths if p.stem in wanted or not names], profile, settings)


def jobs_for(paths: Sequence[Path], profile: str, settings: Mapping[str, str]) -> list[Job]:
    check_choice("profile", profile, PROFILES)
    contents = {path: path.read_bytes() for path in paths}
    known = {p: declared(nbformat.reads(text.decode(), 4)) for p, text in contents.items()}
    if "profile" in settings:
        raise ValueError("Choose the profile with --profile, not with -p.")
    for name in settings:
        check_choice("parameter", name, sorted({n for found in known.values() for n in found}))
    jobs, given = [], {"profile": profile, **settings}
    for path, found in known.items():
        values = {name: found[name].parse(text) for name, text in given.items() if name in found}
        changed = {name: value for name, value in values.items() if value != found[name].default}
        jobs.append(Job(path, contents[path], {n: p.default for n, p in found.items()}, changed))
    return jobs


def destination(jobs: list[Job], profile: str, out: Path | None) -> Path:
    """Only a full run with the notebooks' own parameters may replace the committed results."""
    home = jobs[0].source.parent.parent
    regenerates = profile == "full" and not any(job.changed for job in jobs)
    if out is None:
        return home if regenerates and home == Path.cwd() else Path.cwd() / "runs" / profile
    if out.resolve() == home.resolve() and not regenerates:
        raise ValueError(
            f"--out {out} would put this run over the committed results of a full one."
        )
    return out.resolve()


def run(
    jobs: list[Job],
    profile: str,
    out: Path,
    env: dict[str, str],
    workers: int = 1,
    scheduler: str | None = None,
) -> Iterator[tuple[str, Result]]:
    """Publish each notebook in `out` once it has succeeded, and yield its name and result.

    Notebooks run side by side, except that those after the training wait for its cached models,
    and the findings wait, on this machine, for the tables of the rest.
    """
    out.mkdir(parents=True, exist_ok=True)
    env = env | {EARLIER: str(out / "figures")}

    def stage(job: Job) -> tuple[bool, bool]:
        return job.source.stem.endswith(LAST), job.source.stem > "02_training"

    for (last, _), group in groupby(jobs, stage):
        some = list(group)
        tasks = [(job.source.stem, job.content, job.changed, env) for job in some]
        results = parallel_map(execute, tasks, *(() if last else (workers, scheduler)))
        for job, result in zip(some, results, strict=True):
            name = job.source.stem
            if out == job.source.parent.parent and job.source.read_bytes() != job.content:
                raise NotebookFailed(f"{name} was edited while it ran, so it is not replaced.")
            record = {"profile": profile, "parameters": job.defaults | job.changed}
            publish(name, result, out, record)
            yield name, result


def lay_out(folder: Path) -> tuple[int, list[str]]:
    """Copy the notebooks, their results and the docs. Returns how many, and the files kept."""
    patterns = ("notebooks/*.ipynb", "figures/**/*.*", "docs/*.md", "data/README.md")
    paths = sorted(path for pattern in patterns for path in HOME.glob(pattern))
    files = {str(path.relative_to(HOME)): path.read_bytes() for path in paths}
    new = {name: content for name, content in files.items() if not (folder / name).exists()}
    write(folder, new)
    return len(new), [n for n in files if n not in new and (folder / n).read_bytes() != files[n]]
