"""How a method, or a reader's own word, appears in a figure or a sentence."""

from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from xai_utils.methods.registry import LEARNED, METHODS
from xai_utils.plots.theme import NEUTRAL


class Look(NamedTuple):
    label: str
    colour: str


# Ways of finding concepts, and variants that the chapters set side by side.
OTHERS = {
    "conceptshap": Look("Discovery, cluster start", "#0072B2"),
    "conceptshap_random_start": Look("Discovery, random start", "#882255"),
    "ace": Look("ACE", "#D55E00"),
    "kmeans": Look("k-means", "#44AA99"),
    "pca": Look("PCA", "#DDAA33"),
    "vibi_relaxed": Look("VIBI, relaxed", "#661144"),
}


class _Field(Mapping[Hashable, str]):
    """The label or the colour of each method, read anew so that those registered later count."""

    def __init__(self, field: Literal["label", "colour"]) -> None:
        self.field = field

    def _by_name(self) -> dict[Hashable, str]:
        methods = {**OTHERS, **LEARNED, **METHODS}
        values = {name: getattr(method, self.field) for name, method in methods.items()}
        return {name: value for name, value in values.items() if value is not None}

    def __getitem__(self, name: Hashable) -> str:
        return self._by_name()[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._by_name())

    def __len__(self) -> int:
        return len(self._by_name())


# What a reader assigns goes into the first, empty table. ChainMap never writes to the second.
TITLES: ChainMap[Hashable, str] = ChainMap({}, _Field("label"))  # type: ignore[arg-type]
COLOURS: ChainMap[Hashable, str] = ChainMap({}, _Field("colour"))  # type: ignore[arg-type]


def title(name: Hashable) -> str:
    """A method's name as printed in a table or a sentence. Any other name stays as it is.

    Args:
        name: A method, such as "kernel_shap", or any label.

    Example:
        >>> from xai_utils import plots
        >>> plots.title("kernel_shap"), plots.title("mine")
        ('KernelSHAP', 'mine')
    """
    return TITLES.get(name, str(name))


def listed(names: Iterable[str]) -> str:
    """The titles of some methods, joined for a sentence.

    Args:
        names: Methods, or any labels.

    Example:
        >>> from xai_utils import plots
        >>> plots.listed(["lime", "lrp", "shapley"])
        'LIME, LRP and Shapley'
    """
    titles = [title(name) for name in names]
    if not titles:
        return "no method"
    if len(titles) == 1:
        return titles[0]
    return f"{', '.join(titles[:-1])} and {titles[-1]}"


def text(words: object, width: int | None = 60) -> str:
    r"""A reader's own words for a figure: on one line, and with no formula between dollar signs.

    Args:
        words: A column's name, a class, or anything else that can be printed.
        width: The most characters to keep. None keeps all.

    Example:
        >>> from xai_utils import plots
        >>> print(plots.text("income in $ a year", width=12))
        income in \$…
    """
    line = " ".join(str(words).split())
    if width is not None and len(line) > width:
        line = f"{line[: width - 1]}…"
    return line.replace("$", r"\$")


def label(name: Hashable) -> str:
    """A method's `title`, as `text` for a figure.

    Args:
        name: A method, or any label.

    Example:
        >>> from xai_utils import plots
        >>> plots.label("lrp")
        'LRP'
    """
    return text(title(name), width=None)


def legend_label(name: Hashable) -> str:
    """`label`, for a legend. matplotlib would leave out an entry that starts with "_"."""
    shown = label(name)
    return f"\N{ZERO WIDTH SPACE}{shown}" if shown.startswith("_") else shown


def colour(name: Hashable, position: int = 0) -> str:
    """A method's own colour, or a neutral one for any other name.

    Args:
        name: A method, or any label.
        position: Its place among the groups of the figure, which picks the neutral colour.

    Example:
        >>> from xai_utils import plots
        >>> plots.colour("mine", 1) == plots.NEUTRAL[1]
        True
    """
    return COLOURS.get(name, NEUTRAL[position % len(NEUTRAL)])
