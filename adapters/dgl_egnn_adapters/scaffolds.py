"""Bemis-Murcko scaffolds, for grouping molecules that share a ring framework."""

from rdkit import Chem, rdBase

from dgl_egnn_adapters.canonical import canonical_smiles
from dgl_egnn_adapters.hydrogens import remove_hydrogens
from dgl_egnn_adapters.perception import perceive
from dgl_egnn_adapters.structure import Structure


def scaffold(structure: Structure) -> str:
    """The rings and their linkers as canonical SMILES, or ``""`` for a molecule without rings.

    Stereochemistry and isotopes are ignored, and so are acyclic counter-ions.

    Raises:
        MoleculeError: if the structure has no bonds and they cannot be perceived.
    """
    with rdBase.BlockLogs():
        mol = structure.mol if structure.mol is not None else perceive(structure)[0]
        mol, _ = remove_hydrogens(mol, keep_special=False)
        Chem.SanitizeMol(mol, catchErrors=True)
        if mol.GetRingInfo().NumRings() == 0:
            return ""
        Chem.RemoveStereochemistry(mol)
        core = Chem.MurckoDecompose(mol)
        for atom in core.GetAtoms():
            atom.SetIsotope(0)
            # Let hydrogens fill the cuts, whether or not the atom was written in brackets.
            if not atom.GetIsAromatic() or atom.GetAtomicNum() == 6:
                atom.SetNoImplicit(False)
                atom.SetNumExplicitHs(0)
                atom.SetNumRadicalElectrons(0)
        Chem.SanitizeMol(core, catchErrors=True)
        return canonical_smiles(core)
