"""The engine: a script goes in, a report and a repro come out."""
