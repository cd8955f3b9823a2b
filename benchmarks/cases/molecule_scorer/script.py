"""Export a mixed-precision model of contacts between a ligand and a binding pocket."""

import torch
from torch import nn

ELEMENTS, WIDTH, LIGAND, POCKET = 10, 16, 5, 7


class AtomEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.element = nn.Embedding(ELEMENTS, WIDTH)
        self.message = nn.Linear(WIDTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, elements, positions):
        gaps = (positions[:, None] - positions[None]).square().sum(-1)
        atoms = self.element(elements)
        return self.norm(atoms + (-gaps).softmax(-1) @ self.message(atoms).relu())


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.ligand = AtomEncoder()
        self.pocket = AtomEncoder()

    def forward(self, ligand, pocket):
        small, large = self.ligand(*ligand), self.pocket(*pocket)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            contacts = torch.einsum("ld,pd->lp", small, large)
        return contacts.amax(1) / WIDTH**0.5


def molecule(atoms):
    return torch.randint(ELEMENTS, (atoms,)), torch.randn(atoms, 3)


def prepare(model, pocket):
    program = torch.export.export(model, (molecule(LIGAND), pocket))
    return program.run_decompositions().module()


@torch.no_grad()
def main():
    torch.manual_seed(0)
    pocket = molecule(POCKET)
    scorer = prepare(Scorer().eval(), pocket)
    for candidate in range(4):
        per_atom = scorer(molecule(LIGAND), pocket)
        print(f"candidate {candidate}: affinity {per_atom.sum():.4f}, anchor atom {per_atom.argmax()}")


if __name__ == "__main__":
    main()
