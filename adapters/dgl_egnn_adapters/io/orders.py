"""Turn the loosely written bond orders of MOL2 and PDB files into whole ones.

RDKit's kekulization does not serve: these files also mark carboxylate, nitro and amidinium groups
as aromatic, and give no charges that would say which nitrogen takes a double bond.
"""

import math

import numpy as np

Pair = tuple[int, int]
Bonds = dict[Pair, float]
"""The order of each bond, by its atoms (i, j) with i < j."""

DELOCALIZED = 1.5

C, N, O, P, S = 6, 7, 8, 15, 16  # noqa: E741

_MAX_STEPS = 50_000
_MAX_CONJUGATED_ATOMS = 300


class Skeleton:
    """Atoms, their places and which of them are joined."""

    def __init__(self, z: list[int], pos: np.ndarray, pairs: list[Pair]) -> None:
        self.z, self.pos, self.pairs = z, pos, pairs
        self.neighbours: list[list[int]] = [[] for _ in z]
        for i, j in pairs:
            self.neighbours[i].append(j)
            self.neighbours[j].append(i)
        # Files that leave out hydrogens leave out at least those on carbon.
        self.has_all_hydrogens = any({z[i], z[j]} == {1, C} for i, j in pairs)

    def degree(self, i: int) -> int:
        return len(self.neighbours[i])

    def length(self, i: int, j: int) -> float:
        return math.dist(self.pos[i], self.pos[j])

    def terminal(self, i: int, element: int) -> list[int]:
        """The neighbours of this element that have no other bond, the nearest first."""
        ends = [j for j in self.neighbours[i] if self.z[j] == element and self.degree(j) == 1]
        return sorted(ends, key=lambda j: self.length(i, j))


def whole_orders(skeleton: Skeleton, stated: Bonds) -> Bonds | None:
    """Make each delocalized bond single or double, or return None if that cannot be done."""
    orders = {pair: 1.0 if order == DELOCALIZED else order for pair, order in stated.items()}
    fixed = _set_oxo_groups(skeleton, orders)
    taken = {atom for pair, order in orders.items() if order > 1 for atom in pair}
    open_pairs = [pair for pair, order in stated.items() if order == DELOCALIZED]
    needy = {i for pair in open_pairs for i in pair if skeleton.z[i] == C} - taken
    return _add_double_bonds(skeleton, orders, open_pairs, needy, taken | fixed)


def _pair(i: int, j: int) -> Pair:
    return (i, j) if i < j else (j, i)


def _set_oxo_groups(skeleton: Skeleton, orders: Bonds) -> set[int]:
    """Set the orders in nitro, sulfonyl and phosphoryl groups, and return their atoms."""
    fixed: set[int] = set()
    for i, element in enumerate(skeleton.z):
        degree = skeleton.degree(i)
        if element not in (N, P, S) or degree < 3:
            continue
        ends = skeleton.terminal(i, O)
        doubles = {N: int(len(ends) > 1), P: degree - 3, S: degree - 2}[element]
        others = [j for j in skeleton.neighbours[i] if j not in ends]
        doubles -= sum(orders[_pair(i, j)] > 1 for j in others)
        ends.sort(key=lambda j: -orders[_pair(i, j)])
        orders.update({_pair(i, j): 2.0 if k < doubles else 1.0 for k, j in enumerate(ends)})
        fixed.update(ends)
    return fixed


def _add_double_bonds(
    skeleton: Skeleton, orders: Bonds, open_pairs: list[Pair], needy: set[int], closed: set[int]
) -> Bonds | None:
    """Give each needy atom one double bond, making as many and as short ones as can be."""
    partners: dict[int, dict[int, float]] = {}
    for i, j in open_pairs:
        gains = [_gain(skeleton, i), _gain(skeleton, j)]
        if i not in closed and j not in closed and -np.inf not in gains:
            # Length only breaks ties, as between the two nitrogens of an imidazole.
            gain = sum(gains) - min(skeleton.length(i, j), 2.0) / 4
            partners.setdefault(i, {})[j] = partners.setdefault(j, {})[i] = gain
    if not needy <= partners.keys():
        return None
    left = set(partners)
    while left:
        system = [min(left)]
        left.remove(system[0])
        for i in system:  # Grows as it is walked, breadth first, which keeps the search narrow.
            reached = sorted(left.intersection(partners[i]))
            system += reached
            left.difference_update(reached)
        matching = _best_matching(system, partners, needy)
        if matching is None:
            return None
        orders.update(dict.fromkeys(matching, 2.0))
    return orders


def _gain(skeleton: Skeleton, i: int) -> float:
    """How welcome a double bond is at an atom: negative where it makes a cation."""
    element, degree = skeleton.z[i], skeleton.degree(i)
    if element == C:
        return 1.0 if degree <= 3 else -np.inf
    if (element in (O, S) and degree == 1) or (element == N and degree <= 2):
        return 1.0
    if element == N and degree == 3:
        return 1.0 if len(skeleton.terminal(i, O)) == 1 else -4.0  # An N-oxide stays neutral.
    return -np.inf


def _best_matching(
    atoms: list[int], partners: dict[int, dict[int, float]], needy: set[int]
) -> tuple[Pair, ...] | None:
    """The matching of most gain that covers the needy atoms, by dynamic programming."""
    if len(atoms) > _MAX_CONJUGATED_ATOMS:
        return None
    # For each set of later atoms that are already matched, the best way to get there.
    states: dict[frozenset[int], tuple[float, tuple[Pair, ...]]] = {frozenset(): (0.0, ())}
    done: set[int] = set()
    steps = 0
    for i in atoms:
        done.add(i)
        following: dict[frozenset[int], tuple[float, tuple[Pair, ...]]] = {}
        for used, (gain, pairs) in states.items():
            moves = [(used - {i}, gain, pairs)] if i in used or i not in needy else []
            if i not in used:
                moves += [
                    (used | {j}, gain + extra, (*pairs, _pair(i, j)))
                    for j, extra in partners[i].items()
                    if j not in done and j not in used
                ]
            for key, total, chosen in moves:
                if key not in following or total > following[key][0]:
                    following[key] = (total, chosen)
        states = following
        steps += len(states)
        if not states or steps > _MAX_STEPS:
            return None
    return states[frozenset()][1]
