"""A BERT classifier through the Trainer of `transformers`, on padded sentences."""

import tempfile

import torch
from settings import args, dtype
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

config = BertConfig(
    vocab_size=120,
    hidden_size=32,
    num_hidden_layers=2,
    num_attention_heads=4,
    intermediate_size=64,
    initializer_range=0.2,
    hidden_dropout_prob=args.dropout,
    attention_probs_dropout_prob=args.dropout,
    num_labels=3,
)
model = BertForSequenceClassification(config).to(dtype)
rows = []
for length in torch.randint(8, 21, (24,)):
    mask = (torch.arange(20) < length).long()
    rows.append({"input_ids": torch.randint(1, 120, (20,)) * mask, "attention_mask": mask, "labels": length % 3})
with tempfile.TemporaryDirectory() as folder:
    how = TrainingArguments(
        folder,
        per_device_train_batch_size=8,
        num_train_epochs=args.steps // 3 + 1,
        use_cpu=True,
        bf16=args.precision == "bf16-mixed",
        torch_compile=True,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        seed=args.seed,
    )
    print(Trainer(model, how, train_dataset=rows).train().training_loss)
