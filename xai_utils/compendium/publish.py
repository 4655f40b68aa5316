"""The layout of a run: notebooks/, and figures/ with one folder a notebook and an index."""

import json
import os
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from xai_utils.compendium.execute import Result
from xai_utils.compendium.folder import OutputFolder
from xai_utils.compendium.layout import CLAIMS, MANIFEST, RECORD, captions, is_findings
from xai_utils.compendium.notebook import notebook_bytes
from xai_utils.compendium.version_0_1 import is_edited

INDEX = "figures/README.md"
ALL_CLAIMS = f"figures/{CLAIMS}"
INDEX_HEAD = "# Figures and tables\n\nWritten by `xai-compendium run`."
RECORDED_VERSIONS = (
    "xai-compendium", "torch", "numpy", "scipy", "pandas", "scikit-learn",
    "captum", "shap", "lime", "matplotlib", "papermill",
)  # fmt: skip


class Publication:
    """The place of one notebook's outputs in a run's folder.

    `source` is the notebook's file, and `content` what it held when the run began.
    """

    def __init__(self, out: Path, source: Path, content: bytes) -> None:
        self.folder = OutputFolder(out)
        self.source = source
        self.content = content
        self.notebook = f"notebooks/{source.name}"
        self.figures = f"figures/{source.stem}"

    def foreseen_problems(self) -> list[str]:
        """Before the run: its outputs will be those of earlier runs, here or beside its source."""
        committed = captions(self.source.parent.parent / self.figures)
        names = [*self._in_figures([*committed, MANIFEST, RECORD]), *self._former_outputs()]
        if is_findings(self.source.stem):
            names.append(ALL_CLAIMS)
        return self._problems([*names, self.notebook, INDEX])

    def publish(self, result: Result, settings: Mapping[str, object]) -> Path | None:
        """Write the outputs and the index, and remove the former outputs that have no successor.

        Returns the folder that files of doubtful origin were copied to, if there were any.
        """
        files = self._files(result, settings)
        unchanged = [name for name in files if self.folder.holds(name, files[name])]
        problems = self._problems([*files, INDEX], unchanged)
        if problems:
            raise FileExistsError("\n".join([f"{self.source.stem} ran, but:", *problems]))

        outdated = set(self._former_outputs()) - files.keys()
        doubtful = self._doubtful() & ({*files, *outdated, INDEX} - set(unchanged))
        copies = self.folder.set_aside(doubtful)
        # A notebook that is run where it lies may hold a reader's edits, and must not become ours.
        is_in_place = self.source.resolve() == (self.folder.path / self.notebook).resolve()
        self.folder.write(files, unrecorded=[self.notebook] if is_in_place else [])
        self.folder.remove_ours(outdated)
        for name in outdated & doubtful:
            (self.folder.path / name).unlink()
        self.folder.write({INDEX: index(self.folder.path / "figures").encode()})
        return copies

    def _files(self, result: Result, settings: Mapping[str, object]) -> dict[str, bytes]:
        saved = result.files | {RECORD: _run_record(result, settings)}
        files = dict(zip(self._in_figures(saved), saved.values(), strict=True))
        files[self.notebook] = notebook_bytes(result.notebook)
        if is_findings(self.source.stem) and CLAIMS in saved:
            files[ALL_CLAIMS] = saved[CLAIMS]
        return files

    def _in_figures(self, files: Iterable[str]) -> list[str]:
        return [f"{self.figures}/{file}" for file in files]

    def _former_outputs(self) -> list[str]:
        listed = self._in_figures(captions(self.folder.path / self.figures))
        return [*listed, *self.folder.recorded_in(self.figures)]

    def _problems(self, names: list[str], unchanged: Iterable[str] = ()) -> list[str]:
        safe = {*unchanged, *self._doubtful()}
        if self.folder.holds(self.notebook, self.content):  # its cells are the ones that run
            safe.add(self.notebook)
        elif self.source.resolve() == (self.folder.path / self.notebook).resolve():
            return [f"{self.source} was edited while it ran, so it is not replaced."]
        return self.folder.problems(names, safe)

    def _doubtful(self) -> set[str]:
        """The outputs of a run that kept no ledger. Nobody can tell if they were edited."""
        out = self.folder.path
        names = []
        record = f"{self.figures}/{RECORD}"
        if record not in self.folder.ledger and _read_run_record(out / record):
            names += self._in_figures([*captions(out / self.figures), MANIFEST, RECORD])
            if self._notebook_is_doubtful():
                names.append(self.notebook)
            if is_findings(self.source.stem):
                names.append(ALL_CLAIMS)
        if (out / INDEX).is_file() and INDEX_HEAD.encode() in (out / INDEX).read_bytes():
            names.append(INDEX)
        unrecorded = [name for name in names if name not in self.folder.ledger]
        return {name for name in unrecorded if _is_plain_file(out / name)}

    def _notebook_is_doubtful(self) -> bool:
        """Not if it has the cells that run now, and not if it is known to have been edited."""
        path = self.folder.path / self.notebook
        if not path.is_file() or self.folder.holds(self.notebook, self.content):
            return False
        return not is_edited(path.name, path.read_bytes(), self.content)


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _run_record(result: Result, settings: Mapping[str, object]) -> bytes:
    versions = {name: version(name) for name in RECORDED_VERSIONS}
    record = {
        **settings,
        "seconds": round(result.seconds, 1),
        "cell_seconds": result.cell_seconds,
        "cores": os.cpu_count(),
        "versions": {"python": platform.python_version(), **versions},
    }
    return f"{json.dumps(record, indent=1)}\n".encode()


def _read_run_record(path: Path) -> tuple[str, float] | None:
    """The profile and the seconds of a run. None if the file is absent, or is something else."""
    try:
        record = json.loads(path.read_bytes())
        return record["profile"], float(record["seconds"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def index(figures: Path) -> str:
    """The Markdown page that lists every notebook's outputs."""
    lines = [INDEX_HEAD]
    if (figures / CLAIMS).is_file():
        lines[0] += f" [{CLAIMS}]({CLAIMS}) has every published claim with its verdict."
    for path in sorted(figures.glob(f"*/{RECORD}")):
        record = _read_run_record(path)
        if record is None:
            continue
        profile, seconds = record
        name = path.parent.name
        lines += [
            f"\n## {name}\n",
            f"From [{name}.ipynb](../notebooks/{name}.ipynb), {profile} profile, in "
            f"{seconds:.0f} s ([versions, parameters and timings]({name}/{RECORD})).\n",
            "| Output | Caption |\n|---|---|",
        ]
        for file, caption in captions(path.parent).items():
            one_line = " ".join(caption.split())
            escaped = one_line.replace("|", r"\|").replace("<", "&lt;")
            lines.append(f"| [{file}]({name}/{file}) | {escaped} |")
    return "\n".join(lines) + "\n"
