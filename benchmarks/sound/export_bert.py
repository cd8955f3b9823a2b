"""A small BERT with random weights, exported for any batch and length, and decomposed."""

import torch
import transformers as hf

torch.manual_seed(12)
sizes = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
model = hf.BertForSequenceClassification(hf.BertConfig(**sizes)).eval()


def batch(rows, length):
    return {"input_ids": torch.randint(99, (rows, length)), "attention_mask": torch.ones(rows, length).long()}


shapes = {name: dict.fromkeys((0, 1), torch.export.Dim.AUTO) for name in ("input_ids", "attention_mask")}
shipped = torch.export.export(model, (), batch(2, 8), dynamic_shapes=shapes).run_decompositions().module()
for rows, length in ((2, 8), (5, 13)):
    print(shipped(**batch(rows, length)).logits)
