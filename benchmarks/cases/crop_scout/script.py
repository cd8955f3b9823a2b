"""Compile a crop-stress estimator for a survey drone and run it over a strip of tiles."""

import torch
from torch import nn

BANDS, SIDE, TILES = 4, 6, 2


class StressNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("white", torch.tensor([0.9, 0.8, 0.85, 0.95]).view(BANDS, 1, 1))
        self.head = nn.Sequential(nn.Linear(BANDS + 2, 10), nn.SiLU(), nn.Linear(10, 1))

    def forward(self, tiles):
        reflectance = tiles / self.white
        red, infrared = reflectance[:, 2], reflectance[:, 3]
        vigour = (infrared - red) / (infrared + red + 1e-3)
        summary = torch.stack([vigour.mean((1, 2)), vigour.amin((1, 2))], -1)
        features = torch.cat([reflectance.mean((2, 3)), summary], -1)
        return self.head(features).sigmoid().squeeze(-1), summary[:, 0]


class Camera:
    """Stands in for the sensor, which delivers bytes with the bands interleaved."""

    def __init__(self):
        self.canopy = torch.tensor([30, 90, 40, 190])

    def grab(self, dryness):
        level = self.canopy + torch.tensor([0, 0, dryness, -dryness])
        return (level + torch.randint(20, (TILES, SIDE, SIDE, BANDS))).to(torch.uint8)


def to_tensor(raw):
    return raw.permute(0, 3, 1, 2).float() / 255


def build(model):
    program = torch.export.export(model, (torch.rand(TILES, BANDS, SIDE, SIDE),))
    path = torch._inductor.aoti_compile_and_package(program, package_path="scout.pt2")
    return torch._inductor.aoti_load_package(path)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    scout, camera = build(StressNet().eval()), Camera()
    for row, dryness in enumerate((0, 25, 60)):
        stress, vigour = scout(to_tensor(camera.grab(dryness)))
        print(f"row {row}: stress {stress.mean():.3f}, vigour {vigour.mean():+.3f}")


if __name__ == "__main__":
    main()
