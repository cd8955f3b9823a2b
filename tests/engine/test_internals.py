"""The private torch names that the probe relies on, so that a release which moves one is named here."""

import os
import re
from pathlib import Path

import pytest

from torchrepro_minify.runtime import users_cache
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.wire.plan import Plan

NAMES = """
torch:_TorchCompileInductorWrapper.__call__
torch:_TorchCompileWrapper.__call__
torch:_C._dynamo.eval_frame.get_eval_frame_callback
torch:_C._functorch.peek_interpreter_stack
torch:_C._functorch.is_functorch_wrapped_tensor
torch:_C._current_graph_task_id
torch:_C._len_torch_dispatch_stack
torch:_C._dynamo.eval_frame.set_eval_frame
torch.autograd:Variable._execution_engine.queue_callback
torch.utils._config_module:_UNSET_SENTINEL
torch._dynamo.compiled_autograd:compiled_autograd_enabled
torch._dynamo.exc:exceptions_allowed_to_be_fallback
torch._dynamo.utils:run_node
torch._guards:TracingContext.try_get
torch._guards:TracingContext.extract_stack
torch.fx.experimental.symbolic_shapes:ShapeEnv._debug_name
torch.fx.experimental.symbolic_shapes:ShapeEnv._log_guard
torch.autograd:_engine_run_backward
torch._dynamo:maybe_mark_dynamic
torch._dynamo.config:fail_on_recompile_limit_hit
torch._dynamo.config:debug_dir_root
torch._dynamo.convert_frame:_compile
torch._dynamo.convert_frame:exceeds_recompile_limit
torch._dynamo.convert_frame:get_and_maybe_log_recompilation_reasons
torch._dynamo.debug_utils:InputReader
torch._dynamo.eval_frame:_TorchDynamoContext.__call__
torch._dynamo.eval_frame:_stance.stance
torch._dynamo.eval_frame:innermost_fn
torch._dynamo.eval_frame:skip_code
torch._dynamo.exc:RestartAnalysis
torch._dynamo.decorators:_set_stance
torch._inductor.async_compile:AsyncCompile.cpp_pybinding
torch._inductor.codecache:CppPythonBindingsCodeCache.load_pybinding_async
torch._inductor.codecache:PyCodeCache.load_by_key_path
torch._inductor.codegen.common:CSEProxy._default
torch._inductor.decomposition:fast_random_decomps.cache_clear
torch._inductor.lowering:make_fallback
torch._inductor.virtualized:OpsWrapper._default
torch.fx.experimental.proxy_tensor:maybe_handle_decomp
torch.fx.passes.graph_transform_observer:GraphTransformObserver.apply_graph_pass
torch._inductor.compiler_bisector:CompilerBisector.in_process_cache
torch._inductor.config:_config
torch._inductor.cpp_builder:CppBuilder.get_command_line
torch._inductor.cpp_builder:CppBuilder.get_target_file_path
torch._inductor.cpu_vec_isa:pick_vec_isa
torch._inductor.runtime.cache_dir_utils:default_cache_dir
torch._inductor.utils:clear_caches
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", NAMES)
def test_torch_still_has(name, engine):
    engine._start("", {})
    run = engine.interpreter.run(Plan(), Limits(120), f"import pkgutil\npkgutil.resolve_name({name!r})")
    assert run.passed, run.output


def test_a_child_of_the_fully_warmed_parent_can_differentiate(engine, compiler):
    engine._start("", {})
    engine.interpreter.warm("inductor")
    run = engine.interpreter.run(
        Plan(), Limits(120), "import torch\ntorch.ones(2, requires_grad=True).sum().backward()"
    )
    assert run.passed, run.output


def test_that_the_processors_tests_load_is_remembered(engine, compiler, torch_with_these_bugs):
    engine._start("", {})
    engine.interpreter.warm("inductor")
    assert list(Path(engine.interpreter.facts.toolchain).glob("*/*.loads"))


def test_a_kernel_is_built_once_though_every_probe_has_empty_graph_caches(engine, compiler):
    text = """
import sys, torch
from torch._dynamo.utils import counters

built = []
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and built.append(".main.cpp" in str(given[1])))
x = torch.arange(37.0)
torch.testing.assert_close(torch.compile(lambda x: x * 41 - 7)(x), x * 41 - 7)
print("built", sum(built), "graph cache hits", counters["inductor"]["fxgraph_cache_hit"])
"""
    engine._start("", {})
    engine.interpreter.warm("inductor")
    first, second = (engine.interpreter.run(Plan(), Limits(300), text).output for _ in range(2))
    assert "built 1 graph cache hits 0" in first
    assert "built 0 graph cache hits 0" in second


def test_the_kernels_of_a_graph_are_built_together_and_each_is_still_its_own(engine, compiler):
    text = """
import pathlib, os, torch

x = torch.arange(36.0).view(6, 6) / 43
fn = lambda x: ((x.sin() @ x).cos() @ x) * 3
torch.testing.assert_close(torch.compile(fn)(x), fn(x))
libraries = list(pathlib.Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).glob("*/*.main.so"))
print(len(libraries), "kernels in", len({path.read_bytes() for path in libraries}))
"""
    engine._start("", {})
    engine.interpreter.warm("inductor")
    assert "3 kernels in 1" in engine.interpreter.run(Plan(), Limits(300), text).output


def test_a_kernel_that_was_linked_against_stubs_calls_into_torch(engine, compiler):
    """The error of an index that is out of bounds is made by a function of c10."""
    text = "import torch\ntorch.compile(lambda x, i: x[i] * 47)(torch.ones(4), torch.tensor([9]))"
    engine._start("", {})
    engine.interpreter.warm("inductor")
    run = engine.interpreter.run(Plan(), Limits(300), text)
    assert re.search("RuntimeError: .*index out of bounds", run.output)
    assert (engine.interpreter.kernels / "libtorch_cpu.so").stat().st_size < 2**16


def test_a_kernel_that_does_not_build_gets_inductors_own_error(engine, compiler, tmp_path, monkeypatch):
    text = """
from torch._inductor.codecache import CppPythonBindingsCodeCache

CppPythonBindingsCodeCache.load_pybinding([], 'extern "C" void kernel() { undeclared(); }')
"""
    engine._start("", {})
    monkeypatch.setattr(engine.interpreter, "kernels", tmp_path)
    for _ in range(2):
        output = engine.interpreter.run(Plan(), Limits(300), text).output
        assert ("CppCompileError" in output, "-ltorch_cpu" in output, "libtorch_cpu.so" in output) == (
            True,
            True,
            False,
        )


def test_only_the_users_finished_kernels_are_copied(tmp_path):
    (tmp_path / "cache" / "ab").mkdir(parents=True)
    for name, data in {"cab1.main.so": b"whole", "cab2.main.so": b"", "cab3.main.so": b"half", "cab1.py": b"x"}.items():
        (path := tmp_path / "cache" / "ab" / name).write_bytes(data)
        os.utime(path, None if data == b"half" else (0, 0))
    (built := tmp_path / "built").mkdir()
    users_cache.copy_newest_kernels([tmp_path / "cache", tmp_path / "absent"], built)
    assert [(path.name, path.stat().st_nlink) for path in built.iterdir()] == [("cab1.main.so", 1)]
