"""Between the targets' units and the network's."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scaling:
    """target = shift + counts · reference + scale · output, in float64.

    Total energies are thousands of eV, of which float32 would lose the part that matters.
    """

    shift: np.ndarray  # (T,)
    scale: np.ndarray  # (T,)
    reference: np.ndarray  # (elements, T): what each atom of an element adds.

    def offset(self, counts: np.ndarray) -> np.ndarray:
        return self.shift + counts @ self.reference

    def to_targets(self, outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return self.offset(counts) + self.scale * outputs

    def to_outputs(self, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return (y - self.offset(counts)) / self.scale


def no_scaling(elements: int, outputs: int) -> Scaling:
    return Scaling(np.zeros(outputs), np.ones(outputs), np.zeros((elements, outputs)))


def fit_scaling(y: np.ndarray, counts: np.ndarray, spread: str, references: bool | str) -> Scaling:
    """Fit each target on its labelled rows.

    Args:
        spread: "std", or "mad" for the mean absolute deviation.
        references: whether to fit per-element values. "auto" does where they explain 95% of the
            variance under leave-one-out, as for targets that grow with size.
    """
    result = no_scaling(counts.shape[1], y.shape[1])
    for column, values in enumerate(y.T):
        known = ~np.isnan(values)
        values, own = values[known], counts[known].astype(np.float64)
        rest = values - values.mean()
        result.shift[column] = values.mean()
        if references:
            inverse = np.linalg.pinv(own, rcond=1e-10)
            left = values - own @ (inverse @ values)
            leverage = np.einsum("ij,ji->i", own, inverse)
            # A molecule that alone fixes a value cannot be left out, and is not judged.
            judged = leverage < 1 - 1e-6
            errors = left[judged] / (1 - leverage[judged])
            good = judged.mean() > 0.9 and np.mean(errors**2) < 0.05 * rest.var()
            if references is True or good:
                result.reference[:, column], result.shift[column] = inverse @ values, left.mean()
                rest = left - left.mean()
        size = rest.std() if spread == "std" else np.abs(rest).mean()
        result.scale[column] = max(size, 1e-12 * np.abs(values).max(), 1e-300)
    return result
