"""A small `transformers` model with random weights: python architectures.py NAME DTYPE."""

import sys

import torch
import transformers as hf

TEXT = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
DECODER = TEXT | {"num_key_value_heads": 2, "use_cache": False}
SEQ2SEQ = {"vocab_size": 99, "d_model": 32, "use_cache": False}
BART = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
HEADS = {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
MODELS = {
    "bert": (hf.AutoModelForMaskedLM, TEXT),
    "gpt2": (hf.AutoModelForCausalLM, {"vocab_size": 99, "n_embd": 32, "n_layer": 1, "n_head": 4, "use_cache": False}),
    "llama": (hf.AutoModelForCausalLM, DECODER),
    "gemma2": (hf.AutoModelForCausalLM, DECODER | {"head_dim": 8}),
    "bloom": (hf.AutoModelForCausalLM, {"vocab_size": 99, "hidden_size": 32, "n_layer": 1, "n_head": 4}),
    "t5": (hf.AutoModelForSeq2SeqLM, SEQ2SEQ | IDS | {"d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}),
    "bart": (hf.AutoModelForSeq2SeqLM, SEQ2SEQ | BART | HEADS | IDS),
    "deberta-v2": (hf.AutoModelForMaskedLM, TEXT),
    "vit": (hf.AutoModelForImageClassification, TEXT | {"image_size": 16, "patch_size": 4}),
    "convnext": (hf.AutoModelForImageClassification, {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}),
}
TRAINED = ("bert", "llama", "gpt2", "vit")

name, dtype = sys.argv[1], getattr(torch, sys.argv[2])
torch.manual_seed(0)
head, sizes = MODELS[name]
model = head.from_config(hf.AutoConfig.for_model(name, **sizes)).to(dtype).train(name in TRAINED)
compiled = torch.compile(model)
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3)
for step in range(4):
    if head is hf.AutoModelForImageClassification:
        batch = {"pixel_values": torch.randn(2, 3, 16, 16, dtype=dtype), "labels": torch.randint(2, (2,))}
    else:
        tokens = torch.randint(3, 99, (2, 12))
        batch = {"input_ids": tokens, "labels": tokens}
    with torch.set_grad_enabled(model.training):
        output = compiled(**batch)
    if model.training:
        output.loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    print(f"step {step}: loss {output.loss.item():.4f}, best {output.logits.argmax(-1).flatten()[:4].tolist()}")
