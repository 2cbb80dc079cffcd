"""Logistic heads with an L2 penalty, fitted to convergence, many at once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from idood.errors import DivergenceError, InputError

MAX_STEPS = 3000
# Of the gradient, in coordinates where the Hessian is about the identity.
TOLERANCE = 1e-6
# Heads are fitted together until their weights or logits reach these numbers.
MAX_WEIGHTS, MAX_LOGITS = 2**20, 2**24
CURVATURE = 1 / 8  # A typical second derivative of the loss with respect to a logit.


class RidgeSolver:
    """Minimises the weighted cross-entropy plus penalty / 2 × |weight|², with a free bias.

    L-BFGS works in float64 along the principal axes of the features, with each axis scaled by its
    curvature. As in scikit-learn, two classes share one row of weights, which gives their margin.
    """

    def __init__(
        self, features: Tensor, labels: Tensor, n_classes: int, progress: bool = False
    ) -> None:
        if features.device.type == "mps":  # It has no float64.
            features = features.cpu()
        self.labels, self.progress = labels.to(features.device), progress
        self.n_rows = 1 if n_classes == 2 else n_classes
        self.mean = features.double().mean(dim=0)
        centred = features - self.mean
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
        self.axes = axes[:, variances > 1e-12 * variances[-1]]  # No optimum uses the others.
        self.rotated = self.axes.T @ centred.T  # With axes (principal axis, example).

    def fit(
        self, penalties: Sequence[float], example_weights: np.ndarray, tolerance: float = TOLERANCE
    ) -> tuple[np.ndarray, np.ndarray]:
        """A head for each penalty, whose loss weights the examples by a row that sums to one.

        Returns weights with axes (head, class, feature), and biases with axes (head, class).
        """
        width, n_examples = self.rotated.shape
        at_once = max(1, min(MAX_WEIGHTS // (width + 1), MAX_LOGITS // n_examples) // self.n_rows)
        penalty = self.rotated.new_tensor(penalties)
        shares = self.rotated.new_tensor(example_weights).expand(len(penalty), -1)
        chunks = zip(penalty.split(at_once), shares.split(at_once), strict=True)
        layers = [self._minimise(*chunk, tolerance) for chunk in chunks]
        weight, bias = (torch.cat(parts) for parts in zip(*layers, strict=True))
        weight = weight @ self.axes.T
        return weight.cpu().numpy(), (bias - weight @ self.mean).cpu().numpy()

    def _minimise(self, penalty: Tensor, shares: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
        used = slice(int(shares.any(dim=0).nonzero().max()) + 1)  # Later examples have no weight.
        rotated, labels, shares = self.rotated[:, used], self.labels[used], shares[:, used]
        penalty = penalty[:, None, None]
        scale = (CURVATURE * (shares @ rotated.square().T)[:, None] + penalty).rsqrt()
        scaled = rotated.new_zeros(len(shares), self.n_rows, len(rotated) + 1, requires_grad=True)

        def layer() -> tuple[Tensor, Tensor]:
            return scaled[..., 1:] * scale, scaled[..., 0] * CURVATURE**-0.5

        def objective() -> Tensor:
            bar.update()
            scaled.grad = None
            weight, bias = layer()
            losses = cross_entropies(weight @ rotated + bias[..., None], labels)
            loss = (shares * losses).sum() + (penalty * weight**2).sum() / 2
            loss.backward()
            return loss.detach()

        optimiser = torch.optim.LBFGS(
            [scaled],
            max_iter=MAX_STEPS,
            tolerance_grad=tolerance,
            tolerance_change=0,
            history_size=20,
            line_search_fn="strong_wolfe",
        )
        label = f"fitting {len(shares)} heads"
        with tqdm(desc=label, unit="step", delay=2, leave=False, disable=not self.progress) as bar:
            optimiser.step(objective)
            objective()
        assert scaled.grad is not None
        if not scaled.grad.abs().max() <= tolerance:
            raise DivergenceError(
                "The heads did not converge. Check that all splits share one scale, or raise "
                "the penalty."
            )
        weight, bias = layer()
        return weight.detach(), bias.detach()


def cross_entropies(logits: Tensor, labels: Tensor) -> Tensor:
    """With axes (head, example), from logits with axes (head, class, example), or from margins."""
    if logits.shape[1] == 1:
        return -functional.logsigmoid(logits[:, 0] * (2 * labels - 1))
    return functional.cross_entropy(logits, labels.expand(len(logits), -1), reduction="none")


def ridge_path(
    features: Tensor, labels: Tensor, penalties: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """For two classes, the margin's weights, with axes (penalty, feature), and its biases."""
    if labels.unique().tolist() != [0, 1]:
        raise InputError("A ridge path needs training examples of exactly two classes.")
    equal = np.full(len(labels), 1 / len(labels))
    weight, bias = RidgeSolver(features, labels, n_classes=2).fit(penalties, equal)
    return weight[:, 0], bias[:, 0]
