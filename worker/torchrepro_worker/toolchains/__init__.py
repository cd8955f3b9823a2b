"""What Inductor builds before its first kernel: a precompiled header, and the programs that test the processor.

The worker builds them once for each runtime, from its own code alone, and lends them to every job.
"""
