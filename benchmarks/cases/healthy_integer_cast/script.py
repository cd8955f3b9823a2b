"""Turns gamma-encoded 8-bit frames into exposure histograms."""

import torch

GAMMA, LEVELS = 2.2, 256


@torch.compile
def exposure_levels(frames):
    light = torch.exp(GAMMA * torch.log((frames.float() + 1) / LEVELS))
    share = light / light.sum(dim=(1, 2), keepdim=True)
    relative = share / share.amax(dim=(1, 2), keepdim=True)
    encoded = torch.exp(torch.log(relative) / GAMMA) * LEVELS
    return (encoded.to(torch.int64) - 1).clamp(0, LEVELS - 1)


def main():
    torch.manual_seed(1)
    histogram = torch.zeros(LEVELS, dtype=torch.int64)
    for clip in range(3):
        frames = torch.randint(0, LEVELS, (4, 48, 48), dtype=torch.uint8)
        levels = exposure_levels(frames)
        histogram += torch.bincount(levels.flatten(), minlength=LEVELS)
        print(f"clip {clip}: {(levels != frames).sum().item()} pixels changed level")
    print("most common level:", histogram.argmax().item())


if __name__ == "__main__":
    main()
