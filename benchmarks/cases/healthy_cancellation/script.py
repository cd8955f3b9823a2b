"""Flags barometers whose readings wander too much."""

import torch

SENSORS, SAMPLES, ALARM_PA = 24, 1000, 25.0


@torch.compile
def spread(readings):
    mean = readings.sum(-1) / SAMPLES
    variance = (readings * readings).sum(-1) / SAMPLES - mean * mean
    imbalance = (readings - mean[:, None]).sum(-1)
    return variance.sqrt(), imbalance


def read_hour():
    baseline = 101_325 + 200 * torch.randn(SENSORS, 1)
    return baseline + 12 * torch.randn(SENSORS, SAMPLES)


def main():
    torch.manual_seed(7)
    for hour in range(3):
        deviation, imbalance = spread(read_hour())
        flagged = (deviation > ALARM_PA).nonzero().flatten().tolist()
        print(f"hour {hour}: flagged {flagged}, unreadable {deviation.isnan().sum().item()}")
        print(f"  imbalance {imbalance.abs().max():.3f} Pa")


if __name__ == "__main__":
    main()
