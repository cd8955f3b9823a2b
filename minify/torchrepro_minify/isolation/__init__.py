"""Runs the user's code so that it reads their machine, and changes none of it.

`host.py` is what the controller calls. The rest needs only the standard library, since it runs in a keeper process and
in the forks of the warm parent.

Every process of a local job starts under a keeper, which ends all its descendants when the run or the controller
ends. The keeper's guard is shown each write and connection by seccomp, before the kernel decides it. That is how a
refused path is named even from C++.

The controller knows only the user's real paths, and never writes to them. Our own changes, such as the CUDA mapping or
a patch on trial, are texts in the `Project`, which each run is shown in place of the files. A fork drops the parent's
overlays and mounts its own. Without overlays a run is led into a mirror, whose prefix is taken off all that it reports.
The service's sandbox needs neither keeper nor guard, and uses the mirror alone.
"""
