"""`torch.export` with its later steps, and AOTInductor, which is one step more."""
