"""The triage queue: one bug for each fingerprint, and what people and rechecks have found out about it."""
