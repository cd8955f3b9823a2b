"""A small Llama with random weights, built by AOTInductor."""

import torch
import transformers as hf

torch.manual_seed(13)
sizes = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
model = hf.LlamaForCausalLM(hf.LlamaConfig(**sizes, use_cache=False)).eval()
program = torch.export.export(model, (torch.randint(99, (1, 8)),))
runner = torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(program))
tokens = torch.randint(99, (1, 8))
for _ in range(4):
    tokens = torch.cat([tokens[:, 1:], runner(tokens).logits[:, -1:].argmax(-1)], 1)
print(tokens.tolist())
