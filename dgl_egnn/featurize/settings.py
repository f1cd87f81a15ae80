"""A featurizer's choices once none is left on "auto". Saved with every model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """`MoleculeFeaturizer` documents the fields."""

    features: str
    hydrogens: bool
    graph: str
    cutoff: float
    k: int
    descriptors: bool
    conformers: str
    n_conformers: int
    geometry: tuple[str, ...]
    chirality: bool
    seed: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "geometry", tuple(self.geometry))

    @property
    def needs_bonds(self) -> bool:
        bonded = self.graph == "bonds" or "dihedrals" in self.geometry
        return self.features == "chemistry" or self.descriptors or bonded
