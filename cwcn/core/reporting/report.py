"""Offline HTML reports: the answer first, then tables, charts and pictures. Users' text is always escaped."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ... import __version__
from ..io.images import encode, rescale
from ..io.outputs import Output

REPORT = "report.html"
REPORT_OUTPUT = Output(REPORT, rb"<footer>cwcn ")
THUMBNAIL = 200


def cell_text(value: Any) -> str:
    return "n/a" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)


def spread(values: Iterable[float | None]) -> str:
    """Mean ± sample standard deviation."""
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return cell_text(float(known[0]) if known else None)
    return f"{np.mean(known):.1f} ± {np.std(known, ddof=1):.1f}"


def text_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table for the terminal, which is also Markdown."""
    lines = [list(header), *([cell_text(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


@contextmanager
def _chart_style() -> Iterator[None]:
    import matplotlib

    # Text stays text, so the browser's fonts draw any script, and a $ in a name is not mathematics.
    style = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "cwcn", "font.size": 9}
    style |= {"axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        yield


class Report:
    def __init__(self, title: str, answer: str, *details: str) -> None:
        self.title, self.answer, self.details = title, answer, [detail for detail in details if detail]
        self.blocks: list[dict[str, Any]] = []

    def table(
        self, title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], note: str = "", first: bool = False
    ) -> None:
        cells = [[cell_text(value) for value in row] for row in rows]
        if cells:
            block = {"kind": "table", "title": title, "header": header, "rows": cells, "note": note}
            self.blocks.insert(0 if first else len(self.blocks), block)

    def confusion(self, title: str, rows: Sequence[str], columns: Sequence[str], counts: Any, note: str = "") -> None:
        counts = np.asarray(counts)
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        cells = [list(zip(row, shades, strict=True)) for row, shades in zip(counts.tolist(), shares, strict=True)]
        rows_with_cells = list(zip(rows, cells, strict=True))
        self.blocks.append({"kind": "matrix", "title": title, "header": columns, "rows": rows_with_cells, "note": note})

    @contextmanager
    def chart(self, title: str, x_label: str, y_label: str, note: str = "") -> Iterator[Any]:
        """Yield Matplotlib axes to draw on. Anything drawn with a label gets into the legend."""
        from matplotlib.figure import Figure

        with _chart_style():
            figure = Figure(figsize=(7, 3.4))
            axes = figure.subplots()
            axes.set(xlabel=x_label, ylabel=y_label)
            yield axes
            if axes.get_legend_handles_labels()[0]:
                axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
            drawing = io.BytesIO()
            figure.savefig(drawing, format="svg", bbox_inches="tight", metadata={"Date": None})
        self.blocks.append(
            {"kind": "chart", "title": title, "source": _inline(drawing.getvalue(), "svg+xml"), "note": note}
        )

    def scatter(self, title: str, points: np.ndarray, colours: Sequence[str], shapes: Sequence[str], note: str) -> None:
        """Points (N, 2), with a colour for each distinct name in `colours` and a marker for each in `shapes`."""
        with self.chart(title, "", "", note) as axes:
            kinds, markers = sorted(set(colours)), sorted(set(shapes))
            for colour, shape in sorted(set(zip(colours, shapes, strict=True))):
                chosen = (np.array(colours) == colour) & (np.array(shapes) == shape)
                style = {"color": f"C{kinds.index(colour) % 10}", "marker": "ox^sv+D*"[markers.index(shape) % 8]}
                axes.scatter(*points[chosen].T, s=14, alpha=0.7, **style)
            for index, colour in enumerate(kinds):
                axes.scatter([], [], color=f"C{index % 10}", label=f" {colour}")
            for index, shape in enumerate(markers if len(markers) > 1 else []):
                axes.scatter([], [], color="grey", marker="ox^sv+D*"[index % 8], label=f" {shape}")

    def gallery(self, title: str, pictures: Iterable[tuple[np.ndarray, str]], note: str = "") -> None:
        """Pictures (H, W, 3) uint8 with their captions."""
        items = [
            (_inline(encode(rescale(picture, THUMBNAIL / max(picture.shape[:2])), ".jpg"), "jpeg"), caption)
            for picture, caption in pictures
        ]
        if items:
            self.blocks.append({"kind": "gallery", "title": title, "pictures": items, "note": note})

    def facts(self, title: str, facts: Mapping[str, Any]) -> None:
        self.table(title, [], facts.items())

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader

        templates = Environment(loader=PackageLoader("cwcn.core.reporting"), autoescape=True, trim_blocks=True)
        return templates.get_template("report.html").render(report=self, version=__version__)


def _inline(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embed_2d(features: np.ndarray, seed: int = 0) -> np.ndarray:
    """t-SNE of features (N, D)."""
    from sklearn.manifold import TSNE

    return TSNE(perplexity=min(30, (len(features) - 1) / 3), random_state=seed).fit_transform(features)
