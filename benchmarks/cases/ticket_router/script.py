"""Save a classifier that sends support tickets of any length to the right team."""

import torch
from torch import nn
from torch.export import Dim

WORDS, WIDTH, LONGEST = 50, 12, 64
TEAMS = ("billing", "delivery", "accounts")


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.places = nn.Embedding(3 * LONGEST, WIDTH)
        self.fields = nn.Parameter(0.1 * torch.randn(3, WIDTH))
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU())
        self.salience = nn.Linear(WIDTH, 1)
        self.teams = nn.Linear(WIDTH, len(TEAMS))

    def forward(self, subject, body, history):
        parts = (subject, body, history)
        tokens = torch.cat([self.words(part) + self.fields[index] for index, part in enumerate(parts)])
        length = torch.sym_sum([part.shape[0] for part in parts])
        tokens = self.mix(tokens + self.places(torch.arange(length)))
        summary = (self.salience(tokens).softmax(0) * tokens).sum(0)
        return self.teams(summary).softmax(-1)


def ticket(*lengths):
    return tuple(torch.randint(WORDS, (length,)) for length in lengths)


def publish(model, path):
    shapes = {name: {0: Dim(name, min=2, max=LONGEST)} for name in ("subject", "body", "history")}
    program = torch.export.export(model, ticket(4, 11, 7), dynamic_shapes=shapes)
    torch.export.save(program, path)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    publish(Router().eval(), "router.pt2")
    router = torch.export.load("router.pt2").module()
    for lengths in ((3, 20, 5), (6, 9, 30)):
        chances = router(*ticket(*lengths))
        print(f"{sum(lengths)} words: {TEAMS[chances.argmax()]} ({chances.max():.2f})")


if __name__ == "__main__":
    main()
