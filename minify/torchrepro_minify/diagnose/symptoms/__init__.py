"""Each symptom looks at the runs, and returns a finding or nothing."""
