"""Conjugate gradients until the residual is small, so that rounding decides the number of calls."""

import torch

torch.manual_seed(4)
factor = torch.randn(64, 64)
matrix, target = factor @ factor.T + torch.eye(64), torch.randn(64)


@torch.compile
def improve(x, residual, direction):
    image = matrix @ direction
    length = residual.dot(residual) / direction.dot(image)
    after = residual - length * image
    return x + length * direction, after, after + after.dot(after) / residual.dot(residual) * direction


x, residual, direction, steps = torch.zeros(64), target.clone(), target.clone(), 0
while residual.norm() > 1e-5:
    x, residual, direction = improve(x, residual, direction)
    steps += 1
    print(f"{steps}: {residual.norm():.3e}")
torch.testing.assert_close(matrix @ x, target, atol=1e-3, rtol=1e-3)
print("converged after", steps)
