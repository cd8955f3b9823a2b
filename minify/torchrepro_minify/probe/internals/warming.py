"""Pays once, in the parent, for what every compilation would pay again."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import torch

from . import kernels

_threads: int | None = None


def import_compiler() -> None:
    import torch._dynamo
    import torch._inductor.compile_fx  # noqa: F401


def toolchain_folder() -> Path:
    """Holds the programs with which Inductor tests the processor, and no graph. It lies beside torch's own header."""
    from torch._inductor.runtime.cache_dir_utils import default_cache_dir

    return Path(default_cache_dir(), "toolchain-" + hashlib.sha256(torch.__file__.encode()).hexdigest()[:12])


def _test_the_processor() -> None:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(toolchain_folder())
    pick_vec_isa()


def warm(level: str) -> None:
    """Compile one small function with the backend `level`. A broken toolchain is left for the script to meet."""
    global _threads
    from torch._inductor import config
    from torch._inductor.utils import clear_caches

    # A parent that has used OpenMP on two threads gives children that hang.
    _threads = _threads or torch.get_num_threads()
    torch.set_num_threads(1)
    with contextlib.suppress(Exception), tempfile.TemporaryDirectory() as cache, config.patch(compile_threads=1):
        if level == "inductor":
            _test_the_processor()
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        # Where there is a GPU, Dynamo saves its generator's state, which starts CUDA. No child could use it then.
        if not torch.cuda.is_available():
            # No gradients: in a CUDA build, autograd starts threads, and then refuses to run in any forked child.
            with kernels.left_unbuilt():
                torch.compile(lambda x: torch.sin(x @ x + x[0]).sum(1), backend=level)(torch.ones(32, 32))
    torch._dynamo.reset()
    clear_caches()
    os.environ.pop("TORCHINDUCTOR_CACHE_DIR", None)


def why_no_kernel_runs() -> str:
    """Of a GPU that the driver lists. Empty if one does run. A child tries it, so that this process can still fork."""
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            torch.cuda._is_in_bad_fork() or torch.ones(1, device="cuda").add_(1).item()
        except Exception as error:
            os.write(writing, str(error).strip().partition("\n")[0][:300].encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, errors="replace") as answer:
        why = answer.read()
    return why if os.waitpid(pid, 0)[1] == 0 else "a process that tries it dies"


def can_fork() -> bool:
    """Whether a child could still differentiate, and use the GPU if there is one."""
    needs_cuda = torch.cuda.is_available()
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    status = 1
    try:
        restore_threads()
        torch.ones(1, requires_grad=True).sum().backward()
        status = int(needs_cuda and torch.cuda._is_in_bad_fork())
    finally:
        os._exit(status)


def build_in_this_process() -> None:
    """A pool of compile workers takes longer to start than a small candidate takes to build."""
    from torch._inductor import config

    config.compile_threads = 1


def restore_threads() -> None:
    """In a child, before autograd runs. It also renews torch's thread pool, for which autograd's threads would race."""
    if _threads is not None:
        torch.set_num_threads(_threads)
