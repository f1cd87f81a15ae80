"""Exact geometric isomorphism, of whole graphs and of their k-hop neighbourhoods."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dgl_egnn.gwl._congruence import Matcher
from dgl_egnn.gwl._inputs import Pair, check_count, read_pair
from dgl_egnn.gwl._refinement import Colours, ball_colours, differ, stable_colours, type_colours


def isomorphic(a: Any, b: Any, group: str = "O3", *, tolerance: float | None = None) -> bool:
    """Whether a renumbering, a translation and one group element turn ``a`` into ``b``.

    Unlike GWL, this also compares how the components of a graph lie relative to each other.
    """
    (first, second), matcher = read_pair(a, b, group, tolerance)
    return matcher.congruent(first.whole(), second.whole())


def k_hop_identical(
    a: Any, b: Any, k: int, group: str = "O3", *, tolerance: float | None = None
) -> bool:
    """Whether one renumbering keeps types and edges, and the shape of every k-hop ball.

    Each ball may turn in its own way. No invariant model tells 1-hop identical graphs apart.
    """
    check_count("k", k, 1)
    return _balls_match(*read_pair(a, b, group, tolerance), k)


def k_hop_distinct(
    a: Any, b: Any, k: int, group: str = "O3", *, tolerance: float | None = None
) -> bool:
    """Whether renumberings that keep types and edges exist, but none keeps every k-hop ball.

    Graphs that differ even without geometry are neither k-hop distinct nor k-hop identical.
    """
    check_count("k", k, 1)
    pair, matcher = read_pair(a, b, group, tolerance)
    if _balls_match(pair, matcher, k):
        return False
    return _has_bijection(pair, type_colours(pair), lambda node, image: True)


def _balls_match(pair: Pair, matcher: Matcher, radius: int) -> bool:
    a, b = pair

    def fits(node: int, image: np.ndarray) -> bool:
        placed = image >= 0
        for root in np.flatnonzero(placed & (a.hops[node] <= radius)):
            nodes = np.flatnonzero(placed & (a.hops[root] <= radius))
            here = a.about(a.arrows[root, 0], nodes)
            if not matcher.aligned(here, b.about(b.arrows[image[root], 0], image[nodes])):
                return False
        return True

    return _has_bijection(pair, ball_colours(pair, type_colours(pair), radius, matcher), fits)


def _has_bijection(pair: Pair, colours: Colours, fits: Callable[[int, np.ndarray], bool]) -> bool:
    """Search for a map that keeps colours and edges, and ``fits`` as each node is added.

    The search can take exponential time, but stable colours leave few choices in a molecule.
    """
    a, b = pair
    colours = stable_colours(pair, colours)
    if differ(colours):
        return False
    image = np.full(len(a), -1)

    def choices(node: int) -> Iterator[bool]:
        """Leaves each admissible image of the node in place in turn."""
        placed = np.flatnonzero(image >= 0)
        for target in np.flatnonzero(colours[1] == colours[0][node]):
            # Equal path lengths imply equal edges and no repeats, and rule out far more.
            if np.array_equal(a.hops[node, placed], b.hops[target, image[placed]]):
                image[node] = target
                if fits(node, image):
                    yield True
        image[node] = -1

    # Component by component, breadth first, so that a wrong choice is refuted soon.
    roots = np.isfinite(a.hops).argmax(axis=1)
    order = np.lexsort((a.hops[roots, np.arange(len(a))], roots)).tolist()
    stack = [choices(order[0])]
    while stack:
        if not next(stack[-1], False):
            stack.pop()
        elif len(stack) == len(order):
            return True
        else:
            stack.append(choices(order[len(stack)]))
    return False
