"""PyTorch's Muon optimiser in float32. Its own works in bfloat16, 20 times slower on processors that lack that."""

import torch
from torch import Tensor


class Muon(torch.optim.Muon):
    """Steps along the momentum with its singular values made equal (Jordan and others, 2024), as far as AdamW would."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate, momentum = group["lr"], group["momentum"]
            for weight in group["params"]:
                mean = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
                ahead = weight.grad.lerp(mean.lerp_(weight.grad, 1 - momentum), momentum)
                direction = _orthogonalised(ahead, group["ns_coefficients"], group["ns_steps"])
                weight.mul_(1 - rate * group["weight_decay"]).sub_(direction * (0.2 * max(weight.shape) ** 0.5 * rate))


def _orthogonalised(matrix: Tensor, coefficients: tuple[float, float, float], steps: int) -> Tensor:
    """By Newton and Schulz's iteration, X = a X + b (X X') X + c (X X')^2 X."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T, coefficients, steps).T
    a, b, c = coefficients
    matrix = matrix / matrix.square().sum().sqrt().clamp(1e-7)
    for _ in range(steps):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
