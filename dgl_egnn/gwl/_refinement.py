"""Colour refinement: WL, GWL, IGWL and k-body IGWL."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from dgl_egnn.gwl._congruence import Cloud, Matcher
from dgl_egnn.gwl._graph import GeometricGraph
from dgl_egnn.gwl._inputs import Pair, check_count, read_pair

Colours = list[np.ndarray]
"""The nodes' colours in each of the two graphs, from one palette numbered from 0."""
Describe = Callable[[GeometricGraph, int, np.ndarray], Hashable]


def distinguishes(
    a: Any,
    b: Any,
    test: str = "gwl",
    group: str = "O3",
    *,
    body_order: int | None = None,
    tolerance: float | None = None,
) -> int | None:
    """The first round in which a test tells two graphs apart, or None if it never does.

    A model needs at least that many layers. Round 0 compares the types alone, so check the
    result with ``is None``, not by its truth.

    Args:
        a, b, group, tolerance: see :mod:`dgl_egnn.gwl`.
        test: ``"gwl"`` bounds equivariant layers, ``"igwl"`` invariant layers, and ``"wl"``
            layers that see no geometry.
        body_order: limits ``"igwl"`` to this many nodes at a time, the centre included: 2 sees
            distances, and 3 angles too.
    """
    rounds = _run(a, b, test, group, body_order, tolerance)
    return len(rounds) - 1 if differ(rounds[-1]) else None


def colour_counts(
    a: Any,
    b: Any,
    test: str = "gwl",
    group: str = "O3",
    *,
    body_order: int | None = None,
    tolerance: float | None = None,
) -> list[int]:
    """The number of colours over both graphs in each round that :func:`distinguishes` runs."""
    return [_count(colours) for colours in _run(a, b, test, group, body_order, tolerance)]


def _run(
    a: Any, b: Any, test: str, group: str, body_order: int | None, tolerance: float | None
) -> list[Colours]:
    if test not in ("wl", "gwl", "igwl"):
        raise ValueError(f"test must be 'wl', 'gwl' or 'igwl', not {test!r}")
    if body_order is not None:
        check_count("body_order", body_order, 2)
        if test != "igwl":
            raise ValueError(f"body_order applies to test='igwl', not to {test!r}")
    pair, matcher = read_pair(a, b, group, tolerance, geometric=test != "wl")
    rounds = [type_colours(pair)]
    if test == "gwl":
        later = _gwl(pair, rounds[0], matcher)
    elif test == "igwl":
        later = _until_stable(rounds[0], partial(_igwl_round, pair, matcher, body_order))
    else:
        later = _until_stable(rounds[0], partial(_wl_round, pair))
    while not differ(rounds[-1]) and (colours := next(later, None)) is not None:
        rounds.append(colours)
    return rounds


class _Palette:
    """Numbers point sets up to congruence.

    Each is compared with one representative of every colour. Rounding and hashing the
    coordinates would split nearly equal values that straddle a boundary.
    """

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._known: dict[Hashable, list[tuple[Cloud, int]]] = {}
        self._size = 0

    def colour(self, cloud: Cloud, within: int) -> int:
        """The colour of a cloud, among those of nodes whose last colour was ``within``."""
        known = self._known.setdefault((within, cloud.key), [])
        for representative, colour in known:
            if self._matcher.congruent(representative, cloud):
                return colour
        self._size += 1
        known.append((cloud, self._size))
        return self._size


def type_colours(pair: Pair) -> Colours:
    return _recolour(pair, [graph.types for graph in pair], lambda graph, node, colours: None)


def ball_colours(pair: Pair, colours: Colours, radius: int, matcher: Matcher) -> Colours:
    """Refine the colours by the shape of each node's ball."""
    palette = _Palette(matcher)
    return _recolour(
        pair, colours, lambda graph, node, old: palette.colour(graph.ball(node, radius), old[node])
    )


def stable_colours(pair: Pair, colours: Colours) -> Colours:
    """Refine the colours by plain WL until they stand still."""
    return [colours, *_until_stable(colours, partial(_wl_round, pair))][-1]


def differ(colours: Colours) -> bool:
    return not np.array_equal(np.sort(colours[0]), np.sort(colours[1]))


def _count(colours: Colours) -> int:
    return 1 + max(int(part.max()) for part in colours)


def _recolour(pair: Pair, colours: Colours, describe: Describe) -> Colours:
    numbers: dict[Hashable, int] = {}
    return [
        np.array(
            [
                numbers.setdefault((old[node], describe(graph, node, old)), len(numbers))
                for node in range(len(graph))
            ]
        )
        for graph, old in zip(pair, colours, strict=True)
    ]


def _gwl(pair: Pair, colours: Colours, matcher: Matcher) -> Iterator[Colours]:
    # The colours can stand still for rounds and then split, so only the balls say when to stop.
    # Without edges no ball grows, but vectors still need one round to be compared.
    has_vectors = pair[0].arrows.shape[1] > 1
    for radius in range(1, 1 + max(has_vectors, *(graph.last_growth for graph in pair))):
        colours = ball_colours(pair, colours, radius, matcher)
        yield colours


def _until_stable(colours: Colours, refine: Callable[[Colours], Colours]) -> Iterator[Colours]:
    while _count(refined := refine(colours)) > _count(colours):
        colours = refined
        yield colours


def _wl_round(pair: Pair, colours: Colours) -> Colours:
    return _recolour(
        pair, colours, lambda graph, node, old: tuple(sorted(old[graph.neighbours[node]]))
    )


def _igwl_round(pair: Pair, matcher: Matcher, body_order: int | None, colours: Colours) -> Colours:
    palette = _Palette(matcher)

    def whole_star(graph: GeometricGraph, node: int, old: np.ndarray) -> int:
        return palette.colour(graph.star(node, graph.neighbours[node], old), old[node])

    stars = _recolour(pair, colours, whole_star)
    if body_order is None:
        return stars
    # Congruent stars have congruent parts. So the many subsets are listed once for each shape of
    # star, and not at all where a colour has only one shape.
    shapes = np.unique([np.concatenate(colours), np.concatenate(stars)], axis=1)
    contested = np.bincount(shapes[0]) > 1
    shape_of = dict(zip(pair, stars, strict=True))
    parts: dict[int, Hashable] = {}

    def subsets(graph: GeometricGraph, node: int, old: np.ndarray) -> Hashable:
        shape, around = shape_of[graph][node], graph.neighbours[node]
        if contested[old[node]] and shape not in parts:
            chosen = combinations(around, min(body_order - 1, len(around)))
            found = (palette.colour(graph.star(node, leaves, old), old[node]) for leaves in chosen)
            parts[shape] = tuple(sorted(found))
        return parts.get(shape)

    return _recolour(pair, colours, subsets)
