"""A GPT on padded text, with masks of -1e4, clipping, a loss scaler and a compiled foreach optimiser."""

import torch
import torch.nn.functional as F
from settings import args, autocast, dtype, results
from torch import Tensor, nn

WORDS, WIDTH, HEADS, LENGTH = 80, 32, 4, 24


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU("tanh"), nn.Linear(2 * WIDTH, WIDTH))
        self.drop = nn.Dropout(args.dropout)

    def forward(self, x: Tensor, hidden: Tensor) -> Tensor:
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in self.qkv(self.norm1(x)).chunk(3, -1))
        scores = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(hidden, -1e4)
        x = x + self.out((self.drop(scores.softmax(-1)) @ v).transpose(1, 2).flatten(2))
        return x + self.drop(self.mlp(self.norm2(x)))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH, padding_idx=0), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        places = torch.arange(tokens.shape[1])
        hidden = (places[None] > places[:, None]) | (tokens == 0)[:, None, None]
        x = self.words(tokens) + self.places(places)
        for block in self.blocks:
            x = block(x, hidden)
        logits = self.head(self.norm(x))
        return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=0)


model = GPT().to(dtype)
compiled = torch.compile(model)
optimiser = torch.optim.AdamW(model.head.parameters(), lr=1e-2, foreach=True)
body = torch.optim.SGD([p for name, p in model.named_parameters() if not name.startswith("head")], lr=0.1)
step_head = torch.compile(optimiser.step)
scaler = torch.amp.GradScaler("cpu", init_scale=256, enabled=args.precision == "16-mixed")
for step in range(args.steps or 4):
    text = torch.randint(1, WORDS, (6, LENGTH + 1))
    text[:2, -5:] = 0
    with autocast():
        logits, loss = compiled(text[:, :-1], text[:, 1:])
    scaler.scale(loss).backward()
    scaler.unscale_(optimiser)
    scaler.unscale_(body)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    step_head()
    scaler.step(body)
    scaler.update()
    model.zero_grad()
    results.append(logits.detach())
    print(step, f"{loss.item():.4f}")
