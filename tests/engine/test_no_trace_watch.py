"""A watched run is the unwatched run."""

import re
import stat
import subprocess
from pathlib import Path

import pytest

from tests.engine.scripts import replacing
from tests.engine.watching import script, watched
from torchrepro.packing import pack
from torchrepro_watch.capturing import shelf

__all__ = ["watched"]

EVERY_CALL = ", overhead=1"
ROOT = Path(__file__).parents[2]


def said(output, word):
    return [line.removeprefix(word).strip() for line in output.splitlines() if line.startswith(word)]


@pytest.mark.parametrize(
    ("name", "value"),
    [("foreach_step.py", "0.798"), ("running_average.py", "0.27099"), ("nested_compile.py", "tensor([1.])")],
)
def test_a_script_prints_what_it_prints_unwatched(engine, watched, name, value):
    output = watched(script(name), options=EVERY_CALL)
    assert said(output, value), output
    assert "No fault showed" in output
    assert engine.captures() == []


@pytest.mark.parametrize("name", ["foreach_step.py", "nested_compile.py"])
def test_the_shadow_run_finds_a_sound_script_sound(engine, name):
    assert engine.diagnose(script(name)).verdict == "healthy"


@pytest.mark.parametrize(
    ("name", "result"), [("sharded", "finished"), ("collective", "[0.0, 2.0, 4.0, 6.0, 8.0, 10.0]")]
)
def test_two_ranks_stay_alive_and_in_step(engine, watched, name, result):
    forked = script("two_ranks.py").replace("spawn(", "start_processes(").replace("nprocs=2", "2, start_method='fork'")
    output = watched(forked.replace("sys.argv[1]", repr(name)))
    assert engine.last.passed, output
    assert result in output.splitlines()
    assert engine.captures() == []
    assert ("and 0 in gradients too" in output) == (name == "collective")


def test_a_seeded_sample_of_torchs_own_tests_is_the_same_bit_for_bit(engine, watched):
    output = watched(
        f"import sys\nsys.path.insert(0, {str(ROOT)!r})\nfrom benchmarks import unchanged",
        """
        unchanged.main(["modules", "ops", "--sample", "4"])
        unchanged.main(["optimisers", "--only", "AdamW fused, large"])
        unchanged.main(["ranks", "--only", "FSDP2, checkpoints around, large"])
        """,
        is_on=False,
    )
    counts = re.findall(r"(\d+) of \1 run, \1 same, .* (\d+) were compared .* 0 gave a capture, 0 a watch", output)
    assert [int(run) for run, _ in counts] == [4, 4, 1, 1], output
    assert all(int(compared) for _, compared in counts)


def test_code_that_is_not_torchs_runs_no_extra_time(engine, watched):
    body = """
        import collections
        from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
        calls = collections.Counter()

        @torch.library.custom_op("counted::op", mutates_args=())
        def op(x: torch.Tensor, name: str) -> torch.Tensor:
            calls[name] += 1
            return x + calls[name]

        op.register_fake(lambda x, name: torch.empty_like(x))
        op.register_autograd(lambda context, gradient: (gradient, None))

        @torch.compiler.allow_in_graph
        def allowed(x):
            calls["allowed"] += 1
            return x.sin()

        class Backward(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.sin())
            backward = staticmethod(lambda context, gradient: op(gradient, "backward"))

        def hooked(x):
            x.register_hook(lambda gradient: op(gradient, "hook"))
            return x.sin()

        def policy(*args, **kwargs):
            calls["policy"] += 1
            return CheckpointPolicy.PREFER_RECOMPUTE

        class Counting(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                if not torch.compiler.is_compiling():
                    calls["mode"] += function in (torch.Tensor.sum, torch.Tensor.sin, torch.Tensor.clone)
                return function(*args, **kwargs or {})

        contexts = lambda: create_selective_checkpoint_contexts(policy)
        for function in (
            lambda x: op(x, "op"),
            lambda x: allowed(x),
            lambda x: torch.func.vmap(allowed)(x),
            lambda x: torch.cond(x.sum() > 0, lambda x: op(x, "branch"), lambda x: x.sin(), (x,)),
            lambda x: Backward.apply(x),
            hooked,
            lambda x: checkpoint(torch.sin, x, use_reentrant=False, context_fn=contexts),
        ):
            fast = torch.compile(function, backend="aot_eager")
            for _ in range(2):
                fast(torch.ones(3, requires_grad=True)).sum().backward()
        with Counting():
            torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(3))
        print("calls", sorted(calls.items()))
    """
    without, output = watched(body, is_on=False), watched(body, options=EVERY_CALL)
    assert "('op', 2)" in without, without
    assert said(output, "calls") == said(without, "calls")
    assert "runs `counted.op.default`, which is not torch's own" in output
    assert ("graph(s) went unchecked" in output, "No fault showed" in output) == (True, False), output
    assert engine.captures() == []


def test_an_error_of_the_scripts_own_op_is_no_fault(engine, watched):
    output = watched("""
        @torch.library.custom_op("strict::op", mutates_args=())
        def op(x: torch.Tensor) -> torch.Tensor:
            raise ValueError("a bad batch")

        op.register_fake(torch.empty_like)
        try:
            torch.compile(lambda x: op(x), backend="aot_eager")(torch.ones(2))
        except ValueError:
            print("raised")
    """)
    assert ("raised" in output, "Nothing was compared" in output, engine.captures()) == (True, True, [])


def test_a_compiler_that_overwrites_an_input_does_so_only_once(engine, watched):
    overwriting = replacing("torch.erf", "return args[0].erf() + 0 * args[0].add_(1)")
    loop = "x = torch.zeros(2**14)\ntorch.compile(lambda x: torch.erf(x), backend=backend)(x)\nprint('x', x[0].item())"
    output = watched(overwriting, loop)
    assert said(output, "x") == ["1.0"]
    assert "departs from eager (mutation)" in output


def test_a_check_that_stops_halfway_leaves_no_mode_behind(engine, watched):
    output = watched("""
        def lookup(x, index):
            with torch.autocast("cpu"), torch.no_grad():
                return (x @ x)[index]

        try:
            torch.compile(lookup, backend="aot_eager")(torch.ones(2, 2), torch.tensor([5]))
        except IndexError:
            depth = torch.autocast_increment_nesting()
            print("modes", torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), depth)
    """)
    assert said(output, "modes") == ["True False 1"]


def test_checks_give_back_their_memory_without_the_collector(watched):
    peak = "import gc\ngc.disable()\n" + script("autocast_growth.py").replace("range(2, 43)", "range(2, 14)")
    without, output = (watched(peak, options=EVERY_CALL, is_on=is_on) for is_on in (False, True))
    [plain], [checked] = (re.findall(r"^(\d+) MiB", text, re.M) for text in (without, output))
    assert "12 compared with eager" in output
    assert int(checked) - int(plain) < 8 * 16, "one check's copies of a weight of 16 MiB"


def test_no_tensor_of_a_doubtful_check_waits_for_the_collector(watched):
    output = watched(
        replacing("torch.erf", "return args[0].double().erf().float() * (1 + 2e-7)"),
        """
        import gc
        weight = torch.nn.Parameter(torch.rand(77, 77))
        fast = torch.compile(lambda x: (torch.erf(x @ weight) - 1).exp(), backend=backend)
        fast(torch.rand(77, 77)).sum().backward()
        gc.collect()
        gc.disable()
        for _ in range(3):
            fast(torch.rand(77, 77) / 77).sum().backward()
            print("alive", sum(type(one) is torch.Tensor and one.shape == (77, 77) for one in gc.get_objects()))
        """,
        options=EVERY_CALL,
    )
    assert "and 4 in gradients too" in output
    assert len(set(said(output, "alive"))) == 1
    assert int(said(output, "alive")[0]) <= 2, "the weight's gradient, and the latest input for `save`"


def test_another_threads_random_stream_is_undisturbed(engine, watched):
    output = watched(
        """
        import threading
        drawn, may_draw, has_drawn = [], threading.Semaphore(0), threading.Semaphore(0)

        def draw():
            while may_draw.acquire():
                drawn.append(torch.rand(()).item())
                has_drawn.release()

        def backend(graph, inputs):
            def run(*args):
                may_draw.release()
                has_drawn.acquire()
                return graph(*args)
            return run

        threading.Thread(target=draw, daemon=True).start()
        for function in (lambda x: x.sin(), lambda x: torch.nn.functional.dropout(x) + torch.randn_like(x)):
            fast = torch.compile(function, backend=backend)
            for _ in range(3):
                fast(torch.ones(9, requires_grad=True)).sum().backward()
        print("repeated", len(drawn) - len(set(drawn)))
        """,
        options=EVERY_CALL,
    )
    assert said(output, "repeated") == ["0"]
    assert "6 compared with eager, and 6 in gradients too" in output
    assert engine.captures() == []


def test_old_warnings_do_not_show_again(watched):
    output = watched(
        """
        import warnings
        fast = torch.compile(lambda x: x.sin(), backend="aot_eager")
        fast(torch.ones(2))
        for _ in range(3):
            warnings.warn("said " + "once")
            fast(torch.ones(2))
        """,
        options=EVERY_CALL,
    )
    assert output.count("said once") == 1


def test_a_job_that_is_preempted_at_any_moment_hears_of_it(engine, watched):
    """Unwatched, about one signal in 100 is lost too, in a finaliser."""
    shorter = script("preempted.py").replace("range(200)", "range(2)").replace("range(1, 101)", "range(1, 41)")
    output = watched(shorter, options=EVERY_CALL)
    assert int(said(output, "lost")[0].split()[0]) <= 2
    assert (engine.captures(), "torchrepro: warning" in output) == ([], False)


def test_a_handler_runs_outside_the_check_and_its_exception_is_never_a_fault(engine, watched):
    output = watched(
        """
        import signal
        state = torch.get_rng_state()

        def handler(*_):
            print("handler", torch.equal(state, torch.get_rng_state()), torch.is_autocast_cache_enabled())
            raise kind

        def backend(graph, inputs):
            def run(*args):
                if place == "check" and not sent or place == "run" and torch.is_autocast_cache_enabled():
                    sent.append(signal.raise_signal(signal.SIGUSR1))
                return graph(*args)
            if place == "compile":
                signal.raise_signal(signal.SIGUSR1)
            return run

        signal.signal(signal.SIGUSR1, handler)
        for kind in (TimeoutError, KeyboardInterrupt, SystemExit):
            for place in ("check", "run", "compile"):
                torch.compiler.reset()
                sent = []
                try:
                    torch.compile(lambda x: x + torch.rand(2), backend=backend)(torch.ones(2))
                except BaseException as error:
                    print("caught", type(getattr(error, "inner_exception", error)) is kind)
        inherited = (signal.default_int_handler, signal.SIG_IGN)  # A shell's background job gets the second.
        print("shown", signal.getsignal(signal.SIGUSR1) is handler, signal.getsignal(signal.SIGINT) in inherited)
        """
    )
    assert said(output, "handler") == ["True True"] * 9
    assert said(output, "caught") == ["True"] * 9
    assert said(output, "shown") == ["True True"]
    assert (engine.captures(), "torchrepro: warning" in output) == ([], False)


@pytest.mark.parametrize(
    ("change", "loud", "last"),
    [
        ("torch.__version__ = '2.99.0'", "and this is 2.99.0", "whatever torch 2.99.0 does otherwise"),
        (
            "sys.modules['torchrepro_watch.checking.runner'] = None",
            "could not start",
            "Nothing is",
        ),
    ],
    ids=["unknown torch", "cannot start"],
)
def test_it_is_loud_about_a_torch_that_it_may_not_fit(engine, watched, change, loud, last):
    call = "print(torch.compile(lambda x: x + 1, backend='aot_eager')(torch.ones(1)))"
    output = watched(f"import sys\n{change}\nwith torchrepro_watch.watch('captures'):\n    {call}", is_on=False)
    assert (engine.last.passed, "tensor([2.])" in output, "No fault showed" in output) == (True, True, False)
    assert loud in said(output, "torchrepro: WARNING")[0]
    assert last in said(output, "torchrepro:")[-1]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("before", "place"),
    [
        ([], "out"),
        (["out/mismatch-0123abcd.zip"], "out"),
        (["out/notes.txt"], "out/torchrepro-captures"),
        (["out/.gitignore"], "out/torchrepro-captures"),
    ],
    ids=["new", "of earlier captures", "the user's", "with the user's rules"],
)
def test_a_capture_is_private_and_neither_git_nor_submit_takes_it(tmp_path, before, place):
    for name in ("train.py", *before):
        (tmp_path / name).parent.mkdir(0o755, exist_ok=True)
        (tmp_path / name).write_text("# mine")
    paths = [shelf.store(tmp_path / "out", f"saved-0000000{number}", {}, (), 0) for number in (1, 2)]
    assert [(path.parent, mode(path)) for path in paths] == [(tmp_path / place, 0o600)] * 2
    assert (mode(tmp_path / place), mode(tmp_path / "out")) == (0o700, 0o700 if place == "out" else 0o755)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    seen = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=tmp_path, text=True)
    users = sorted(["train.py", *(name for name in before if not name.endswith(".zip"))])
    assert seen.split() == sorted(pack(tmp_path).sizes) == users
    assert all((tmp_path / name).read_text() == "# mine" for name in before)


def test_submit_leaves_out_captures_whose_folder_has_no_rules(tmp_path):
    (tmp_path / "torchrepro-captures").mkdir()
    for name in ("train.py", "torchrepro-captures/mismatch-0123abcd.zip"):
        (tmp_path / name).touch()
    assert list(pack(tmp_path).sizes) == ["train.py"]


def test_a_job_sees_a_script_that_asks_for_torch_before_importing_it(engine):
    assert engine.diagnose(script("asks_for_torch_first.py")).verdict == "accuracy"
