"""Drawing a molecule."""

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDepictor

from dgl_egnn_adapters.errors import MoleculeError
from dgl_egnn_adapters.geometry import with_positions
from dgl_egnn_adapters.perception import perceive
from dgl_egnn_adapters.structure import Structure


def draw_svg(structure: Structure, values: np.ndarray | None = None, legend: str = "") -> str:
    """A flat drawing, with atoms of positive value in red and of negative value in blue."""
    from rdkit.Chem.Draw import rdMolDraw2D  # It needs X libraries, which a server may lack.

    with rdBase.BlockLogs():
        mol = _flat(structure)
        drawer = rdMolDraw2D.MolDraw2DSVG(420, 300)
        colours = {}
        if values is not None:
            drawer.drawOptions().useBWAtomPalette()
            for index, value in enumerate(values / max(np.abs(values).max(), 1e-30)):
                fade = 1 - 0.7 * abs(float(value))
                colours[index] = (1.0, fade, fade) if value > 0 else (fade, fade, 1.0)
                mol.GetAtomWithIdx(index).SetProp("atomNote", f"{values[index]:+.2g}")
        drawer.DrawMolecule(
            mol,
            highlightAtoms=list(colours),
            highlightBonds=[],
            highlightAtomColors=colours,
            legend=legend,
        )
    drawer.FinishDrawing()
    svg = str(drawer.GetDrawingText())
    return svg[svg.index("<svg") :]


def _flat(structure: Structure) -> Chem.Mol:
    try:
        mol = Chem.Mol(structure.mol if structure.mol is not None else perceive(structure)[0])
    except MoleculeError:
        if structure.pos is None:
            raise
        loose = Chem.RWMol()  # Without bonds, the atoms are shown from their widest side.
        for z in structure.z.tolist():
            atom = Chem.Atom(z)
            atom.SetNoImplicit(True)
            loose.AddAtom(atom)
        centred = structure.pos - structure.pos.mean(0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        return with_positions(loose, centred @ axes * [1, 1, 0])
    rdDepictor.Compute2DCoords(mol)
    return mol
