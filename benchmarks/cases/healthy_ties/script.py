"""Looks up the catalogue items that best match a shopper's taste."""

import torch
import torch.nn.functional as F

FAMILIES, VARIANTS, TAGS = 6, 8, 200


def build_catalogue():
    """The variants of a family spread the same weights over different tags."""
    weights = torch.rand(FAMILIES, TAGS) ** 2
    return torch.stack([family[torch.randperm(TAGS)] for family in weights for _ in range(VARIANTS)])


@torch.compile
def recommend(tastes, catalogue):
    scores = (F.normalize(tastes, dim=-1)[:, None] * F.normalize(catalogue, dim=-1)).sum(-1)
    shortlist = scores.topk(5, dim=-1)
    return scores.argmax(-1), shortlist.indices, shortlist.values


def main():
    torch.manual_seed(3)
    catalogue = build_catalogue()
    prices = torch.rand(len(catalogue)) * 90 + 10
    for day in range(3):
        tastes = torch.rand(12, TAGS)
        tastes[:6] = torch.rand(6, 1)  # new shoppers like every tag equally
        best, shortlist, scores = recommend(tastes, catalogue)
        print(f"day {day}: best {best.tolist()}")
        print(f"  basket {prices[shortlist].sum():.2f}, mean score {scores.mean():.4f}")


if __name__ == "__main__":
    main()
