"""Runs plans in the target interpreter, within limits, and reads back what they journaled.

A fresh interpreter spends most of a small compilation on imports and on testing the C++ compiler, so every run is a
fork of one warm parent. That ends with its job, since it holds what the job imported. The user's script gets a fresh
interpreter if it sets a variable that torch reads on import, or hides one of torch's modules. So does every run once
a trial child of the parent can no longer use autograd or the GPU.
"""
