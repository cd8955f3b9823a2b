"""Samples short melodies from a note-to-note model."""

import torch
from torch import nn

NOTES, LENGTHS = 24, 4


class Composer(nn.Module):
    def __init__(self):
        super().__init__()
        self.next_note = nn.Embedding(NOTES, NOTES)
        self.length = nn.Embedding(NOTES, LENGTHS)

    def forward(self, note, temperature):
        logits = self.next_note(note) / temperature
        gumbel = -torch.log(-torch.log(torch.rand_like(logits).clamp_min(1e-9)))
        note = (logits + gumbel).argmax(-1)
        return note, torch.multinomial(self.length(note).softmax(-1), 1).squeeze(-1)


def main():
    torch.manual_seed(11)
    composer = torch.compile(Composer())
    note, melody, beats = torch.zeros(3, dtype=torch.long), [], 0
    with torch.no_grad():
        for _ in range(12):
            note, length = composer(note, 0.9)
            melody.append(note)
            beats = beats + length + 1
    for notes, total in zip(torch.stack(melody, 1).tolist(), beats.tolist(), strict=True):
        print(notes, f"{total} beats")


if __name__ == "__main__":
    main()
