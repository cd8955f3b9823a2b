"""Turn a script that misbehaves under torch.compile into a short, verified repro."""
