"""An ASE calculator for models trained on energies and forces."""

import os
from typing import Any

from dgl_egnn.estimator import EGNNRegressor, load

try:
    from ase.calculators.calculator import Calculator, all_changes
except ImportError as error:
    raise ImportError(
        'the calculator needs ASE: pip install ".[ase]", or pip install ase'
    ) from error

__all__ = ["EGNNCalculator"]


class EGNNCalculator(Calculator):
    """Energies, and forces as their exact gradient, in the units trained on (ASE wants eV and Å).

    Args:
        model: a fitted regressor of one energy, or the path of a saved one.
    """

    implemented_properties = ["energy", "free_energy", "forces"]

    def __init__(self, model: EGNNRegressor | str | os.PathLike[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        loaded = load(model) if isinstance(model, str | os.PathLike) else model
        if not isinstance(loaded, EGNNRegressor):
            raise TypeError("the calculator needs an EGNNRegressor")
        self.model = loaded

    def calculate(
        self, atoms: Any = None, properties: Any = ("energy",), system_changes: Any = all_changes
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        (energy,), (forces,) = self.model._energies_and_forces([self.atoms])
        if forces is None:
            raise ValueError("the model cannot use these atoms; see the warning above")
        self.results = {"energy": float(energy), "free_energy": float(energy), "forces": forces}
