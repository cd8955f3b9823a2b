"""A LoRA fine-tune of a Llama with `peft`, under activation checkpointing."""

import torch
from peft import LoraConfig, get_peft_model
from settings import args, autocast, dtype, results
from small_llama import SIZES
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(**SIZES, use_cache=False)
base = LlamaForCausalLM(config)
base.gradient_checkpointing_enable({"use_reentrant": False})
base.disable_input_require_grads()
adapters = LoraConfig(r=4, target_modules=["q_proj", "v_proj"], lora_dropout=args.dropout, init_lora_weights=False)
model = get_peft_model(base, adapters).to(dtype).train()
compiled = torch.compile(model)
optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
for step in range(args.steps or 3):
    tokens = torch.randint(100, (4, 16))
    with autocast():
        out = compiled(input_ids=tokens, labels=tokens)
    out.loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    results.append(out.logits.detach())
    print(step, f"{out.loss.item():.4f}")
