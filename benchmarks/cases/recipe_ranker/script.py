"""Build the native package that suggests recipes from what is in a pantry."""

import torch
import torch.nn.functional as F
from torch import nn

INGREDIENTS, RECIPES, WIDTH, SHELF, SHOWN = 40, 25, 12, 6, 3


class PantryEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(INGREDIENTS, WIDTH, padding_idx=0)
        self.mix = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.LayerNorm(WIDTH))

    def forward(self, items):
        count = (items != 0).sum(1, keepdim=True).clamp_min(1)
        return self.mix(self.table(items).sum(1) / count)


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.pantry = PantryEncoder()
        self.recipes = nn.Parameter(torch.randn(RECIPES, WIDTH))

    def shortlist(self, scores, cooked):
        return scores.masked_fill(cooked, -1.0).topk(SHOWN)

    def forward(self, items, cooked):
        taste = F.normalize(self.pantry(items), dim=-1)
        scores = taste @ F.normalize(self.recipes, dim=-1).T
        return {"taste": taste, "picks": self.shortlist(scores, cooked)}


def households(count):
    return torch.randint(INGREDIENTS, (count, SHELF)), torch.rand(count, RECIPES) < 0.2


@torch.no_grad()
def main():
    torch.manual_seed(0)
    program = torch.export.export(Ranker().eval(), households(4))
    path = torch._inductor.aoti_compile_and_package(program, package_path="ranker.pt2")
    ranker = torch._inductor.aoti_load_package(path)
    scores, recipes = ranker(*households(4))["picks"]
    for home, (best, picks) in enumerate(zip(scores[:, 0], recipes, strict=False)):
        print(f"home {home}: recipes {picks.tolist()}, best match {best:.2f}")


if __name__ == "__main__":
    main()
