"""Greedy generation from a Llama, with a static cache and a compiled decoding step."""

import torch
from settings import args, dtype, results
from small_llama import SIZES
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

config = LlamaConfig(**SIZES)
model = LlamaForCausalLM(config).to(dtype).eval()
decode = torch.compile(model.forward)
cache = StaticCache(config, max_cache_len=16)
with torch.no_grad():
    for _ in range(args.steps // 5 or 1):
        cache.reset()
        logits = model(torch.randint(100, (2, 6)), past_key_values=cache).logits
        for _ in range(5):
            token = logits[:, -1:].argmax(-1)
            logits = decode(token, past_key_values=cache).logits
            results.append(logits.clone())
            print(token.flatten().tolist())
