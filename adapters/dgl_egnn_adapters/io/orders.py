"""Bond orders, from those that a file states or from bond lengths and angles.

Both ways end in the same puzzle: some carbons need one double bond, and some bonds can be one.
Where it has no solution, or the geometry is in a grey zone, the answer is None.
"""

from itertools import combinations

import numpy as np

Pair = tuple[int, int]
Bonds = dict[Pair, float]
"""The order of each bond, by its atoms (i, j) with i < j."""

DELOCALIZED = 1.5

C, N, O, P, S = 6, 7, 8, 15, 16  # noqa: E741

# In Å, between the longest such bond in common molecules and the next longer kind.
_LONGEST_DOUBLE = {(C, C): 1.455, (C, N): 1.39, (C, O): 1.30, (C, S): 1.72, (N, N): 1.37}
_LONGEST_DOUBLE[N, O] = 1.28
_LONGEST_TRIPLE = {(C, C): 1.25, (C, N): 1.20}
_LONGEST_OXO = {S: 1.54, P: 1.65}
# A carbon with a shorter bond than these is unsaturated.
_SHORTEST_SATURATED = {C: 1.43, N: 1.385, O: 1.32, S: 1.72}

# In degrees. Three angles add up to 328 at a tetrahedral atom and to 360 at a flat one.
_PYRAMIDAL, _FLAT, _LINEAR = 348.0, 354.0, 155.0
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
        return float(np.linalg.norm(self.pos[i] - self.pos[j]))

    def is_within(self, limits: dict[Pair, float], i: int, j: int) -> bool:
        return self.length(i, j) < limits.get(_pair(self.z[i], self.z[j]), 0.0)

    def angle_sum(self, i: int) -> float:
        arms = [(self.pos[j] - self.pos[i]) / (self.length(i, j) or 1) for j in self.neighbours[i]]
        cosines = [a @ b for a, b in combinations(arms, 2)]
        return float(np.degrees(np.arccos(np.clip(cosines, -1, 1))).sum())

    def terminal(self, i: int, element: int) -> list[int]:
        """The neighbours of this element that have no other bond, the nearest first."""
        ends = [j for j in self.neighbours[i] if self.z[j] == element and self.degree(j) == 1]
        return sorted(ends, key=lambda j: self.length(i, j))

    def is_unsaturated(self, carbon: int) -> bool | None:
        """Whether the shape at a carbon shows a multiple bond; None if it is unclear."""
        if self.degree(carbon) > 3:
            return False
        if self.degree(carbon) == 3:
            angles = self.angle_sum(carbon)
            return None if _PYRAMIDAL < angles < _FLAT else angles >= _FLAT
        return any(
            self.length(carbon, j) < _SHORTEST_SATURATED.get(self.z[j], 0.0)
            for j in self.neighbours[carbon]
        )


def from_stated(skeleton: Skeleton, stated: Bonds) -> Bonds | None:
    """Make delocalized bonds single or double, and write oxo groups in one way."""
    orders = {pair: 1.0 if order == DELOCALIZED else order for pair, order in stated.items()}
    fixed = _set_oxo_groups(skeleton, orders, use_lengths=False)
    taken = {atom for pair, order in orders.items() if order > 1 for atom in pair}
    open_pairs = [pair for pair, order in stated.items() if order == DELOCALIZED]
    needy = {i for pair in open_pairs for i in pair if skeleton.z[i] == C} - taken
    return _add_double_bonds(skeleton, orders, open_pairs, needy, taken | fixed)


def from_geometry(skeleton: Skeleton) -> Bonds | None:
    """Read bond orders from the coordinates, with or without hydrogens."""
    z = skeleton.z
    orders = dict.fromkeys(skeleton.pairs, 1.0)
    fixed = _set_oxo_groups(skeleton, orders, use_lengths=True)

    def is_straight(i: int) -> bool:
        return skeleton.degree(i) == 2 and skeleton.angle_sum(i) > _LINEAR

    for i, j in skeleton.pairs:
        if (
            skeleton.is_within(_LONGEST_TRIPLE, i, j)
            and all(skeleton.degree(k) == 1 or is_straight(k) for k in (i, j))
            and not _is_cumulene(skeleton, i, j)
        ):
            orders[i, j] = 3.0
    taken = {atom for pair, order in orders.items() if order > 1 for atom in pair}
    for i in range(len(z)):
        if z[i] in (C, N) and i not in taken and is_straight(i):  # Allenes, azides, isocyanates.
            if not all(skeleton.is_within(_LONGEST_DOUBLE, i, j) for j in skeleton.neighbours[i]):
                return None
            orders.update({_pair(i, j): 2.0 for j in skeleton.neighbours[i]})
    taken = {atom for pair, order in orders.items() if order > 1 for atom in pair}

    shapes = {i: skeleton.is_unsaturated(i) for i in range(len(z)) if z[i] == C}
    if None in shapes.values():
        return None
    needy = {i for i, unsaturated in shapes.items() if unsaturated} - taken
    saturated = {i for i, unsaturated in shapes.items() if not unsaturated}
    open_pairs = [pair for pair in skeleton.pairs if skeleton.is_within(_LONGEST_DOUBLE, *pair)]
    return _add_double_bonds(skeleton, orders, open_pairs, needy, taken | fixed | saturated)


def _pair(i: int, j: int) -> Pair:
    return (i, j) if i < j else (j, i)


def _is_cumulene(skeleton: Skeleton, i: int, j: int) -> bool:
    """The C=N bond of an isocyanate or an isothiocyanate is as short as a nitrile's."""
    carbon, nitrogen = (i, j) if skeleton.z[i] == C else (j, i)
    has_end = skeleton.terminal(carbon, O) or skeleton.terminal(carbon, S)
    return bool(has_end) and skeleton.z[nitrogen] == N and skeleton.degree(nitrogen) == 2


def _set_oxo_groups(skeleton: Skeleton, orders: Bonds, use_lengths: bool) -> set[int]:
    """Set the orders in nitro, sulfonyl and phosphoryl groups, and return their atoms."""
    fixed: set[int] = set()
    for i, element in enumerate(skeleton.z):
        degree = skeleton.degree(i)
        if element not in (N, P, S) or degree < 3:
            continue
        ends = skeleton.terminal(i, O)
        if element == N:
            doubles = int(len(ends) > 1)
        else:
            doubles = degree - 2 if element == S else degree - 3
            if use_lengths:
                ends = [j for j in ends if skeleton.length(i, j) < _LONGEST_OXO[element]]
                ends = skeleton.terminal(i, S) + ends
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
            longest = _LONGEST_DOUBLE.get(_pair(skeleton.z[i], skeleton.z[j]), 1.5)
            # Length only breaks ties, as between the two nitrogens of an imidazole.
            gain = sum(gains) + float(np.clip(longest - skeleton.length(i, j), -0.3, 0.3))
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
    if element in (O, S) and degree == 1:
        return 3.0  # A short C-O bond is a carbonyl even if that costs a ring its double bond.
    if element == N and degree <= 2:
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
