"""One self-contained HTML page about a model and a set of measurements."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
from dgl_egnn_adapters.depiction import draw_svg
from matplotlib.figure import Figure

from dgl_egnn import plots
from dgl_egnn.estimator._certifying import decisions
from dgl_egnn.featurize.run import to_structure
from dgl_egnn.workflows.evaluation import Evaluation

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d7dce3; }
.grid { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(18rem, 1fr)); }
.wide { grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); }
figure { margin: 0; } img { width: 100%; }
figcaption { font-size: 0.85rem; overflow-wrap: anywhere; }
table { border-collapse: collapse; display: block; overflow-x: auto; }
td, th { padding: 0.25rem 0.9rem; border-bottom: 1px solid #d7dce3; text-align: right; }
td:first-child, th:first-child { text-align: left; }
pre { background: #f4f6f9; padding: 1rem; white-space: pre-wrap; font-size: 0.85rem; }
.caution { background: #fff4dc; padding: 0.6rem 1rem; }
"""
_WORST = 9


def render(evaluation: Evaluation, title: str) -> str:
    """Pictures are embedded as images, so no text in them can become markup."""
    model, names = evaluation.estimator, evaluation.estimator.target_names_
    metrics = evaluation.metrics()
    keys = list(dict.fromkeys(key for own in metrics.values() for key in own))
    cells = [[name, *(_number(own.get(key)) for key in keys)] for name, own in metrics.items()]
    seen = int(evaluation.trained_on.sum())
    failed = [(i, m) for i, m in enumerate(evaluation.rows.molecules) if m.error is not None]
    parts = [f"<h1>{escape(title)}</h1>", _table(["Target", *keys], cells)]
    if seen:
        parts.append(
            f'<p class="caution">The model was trained on {seen:,} of these '
            f"{len(evaluation.y):,} molecules, so the figures flatter it.</p>"
        )
    scored = [i for i in range(len(names)) if evaluation.scored[:, i].any()]
    parts += [
        "<h2>Predicted against measured</h2>",
        _grid([_plot(names[i], plots._draw_predictions, evaluation, i) for i in scored], "wide"),
        "<h2>Training and coverage</h2>",
        _grid(
            [
                _plot("Learning curves", plots.plot_history, model),
                _plot("Coverage of conformal predictions", plots._draw_coverage, evaluation),
                _plot("Spectral norms by layer", plots.plot_spectral_norms, model),
            ],
            "wide",
        ),
        f"<h2>Certificate, from the held-out part</h2><pre>{_attempt(model.certify)}</pre>",
        f"<h2>Bound</h2><pre>{_attempt(model.bound)}</pre>",
        "<h2>Worst molecules</h2>",
        _grid(_worst(evaluation)),
    ]
    if failed:
        listed = [[f"row {row} ({m.label})", m.error or ""] for row, m in failed[:200]]
        parts += [f"<h2>Unusable rows: {len(failed):,}</h2>", _table(["Row", "Cause"], listed)]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def _attempt(make: Callable[[], object]) -> str:
    try:
        return escape(str(make()))
    except ValueError as error:
        return escape(f"Not available: {error}.")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value % 1 == 0 else f"{value:.4g}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line(header, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"


def _grid(figures: Iterable[str], kind: str = "") -> str:
    return f'<div class="grid {kind}">{"".join(figures)}</div>'


def _image(data: bytes, kind: str, description: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'


def _plot(description: str, draw: Callable[..., Any], *arguments: Any) -> str:
    figure = Figure(figsize=(5.2, 3.9), layout="constrained")
    draw(*arguments, ax=figure.subplots()).set_title(description, parse_math=False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=140, metadata={"Software": None})
    return f"<figure>{_image(buffer.getvalue(), 'png', description)}</figure>"


def _worst(evaluation: Evaluation) -> list[str]:
    model, errors = evaluation.estimator, evaluation.errors()
    if not evaluation.classifies:  # In units of each target's spread, so that they compare.
        errors = errors / np.maximum(model._state.evidence.label_range[2], 1e-300)
    errors = np.nan_to_num(errors, nan=-1.0)
    chosen = decisions(model._state, evaluation.predicted)
    figures = []
    for row in np.argsort(-errors.max(1), kind="stable")[:_WORST]:
        column, molecule = errors[row].argmax(), evaluation.rows.molecules[row]
        if errors[row, column] < 0:
            break
        values = [evaluation.y[row, column], chosen[row, column]]
        measured, predicted = (
            f"{v:.4g}" if not evaluation.classifies else model._classes[int(v)] if v >= 0 else "?"
            for v in values
        )
        picture = _image(
            draw_svg(to_structure(molecule.source)).encode(), "svg+xml", molecule.label
        )
        caption = escape(
            f"{model.target_names_[column]}: measured {measured}, predicted {predicted}"
        )
        place = escape(f"row {row} ({molecule.label})")
        figures.append(
            f"<figure>{picture}<figcaption><b>{caption}</b><br>{place}</figcaption></figure>"
        )
    return figures
