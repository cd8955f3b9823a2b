"""Finds a patch that cures the script, and with it the cause of each fault and the faults that it hid.

Parts of the compiler are taken away from the latest stage to the earliest, since a part's fault also goes when an
earlier one no longer feeds it. A patched project's lines still know their places in the upload, so the same code
diagnoses and shrinks it.

When a trial shows something else, that is shrunk with the switches so far on, so that the search cannot slip to a known
fault. Its repro is verified with them off, so that a fault which the patch brought is not reported as torch's. The
worker tells of a known bug by names that are matched against the engine's own remedies: no code passes between jobs.
"""
