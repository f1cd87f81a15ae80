"""Choose settings by scaffold cross-validation, featurizing only once.

python examples/scaffold_search.py [MOLECULES]
"""

import sys

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from dgl_egnn import EGNNRegressor, MoleculeFeaturizer
from dgl_egnn.adapters import ScaffoldKFold
from dgl_egnn.datasets import load_qm9

count = int(sys.argv[1]) if len(sys.argv) > 1 else 500
smiles, y = load_qm9("gap", split="train", n=count, as_smiles=True)
new_smiles, new_y = load_qm9("gap", split="test", n=count // 2, as_smiles=True)

search = GridSearchCV(
    EGNNRegressor(epochs=10, num_layers=2, random_state=0),
    {"hidden_dim": [16, 32]},
    cv=ScaffoldKFold(3),
    scoring="neg_mean_absolute_error",
)
pipeline = make_pipeline(MoleculeFeaturizer(), search).fit(smiles, y)
print("Best settings:", search.best_params_)
print(f"Test MAE: {-pipeline.score(new_smiles, new_y):.3f} eV")

# The search has looked at every training molecule, so the certificate needs new ones.
print(search.best_estimator_.certify(new_smiles, new_y))
