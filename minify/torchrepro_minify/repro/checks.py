"""The lines with which a repro shows a fault that raises nothing by itself. No pass can edit them."""

import textwrap

from torchrepro_minify.diagnose.finding import Failure
from torchrepro_minify.diagnose.symptoms.slow import extra_seconds


def indented(lines: list[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]


def within(contexts: tuple[str, ...], lines: list[str]) -> list[str]:
    return [f"with {', '.join(contexts)}:", *indented(lines)] if contexts else lines


def time_limit(failure: Failure, compile_arguments: str) -> list[str]:
    return [
        f"torch.compile(lambda x: x + 1{compile_arguments})(torch.ones(64))  # start-up is not timed",
        f"faulthandler.dump_traceback_later({failure.limit:g}, exit=True)",
    ]


def recompile_limit(failure: Failure) -> list[str]:
    limit = [f"torch._dynamo.config.recompile_limit = {failure.limit:g}"] if failure.limit != 8 else []
    return [*limit, "torch._dynamo.config.fail_on_recompile_limit_hit = True"]


def measured(
    failure: Failure, parameter: str, call: list[str], sides: tuple[str, str], cuda: bool, final: bool
) -> list[str]:
    """Sets `eager` and `compiled` by making `call` with `parameter` bound to each side, and asserts if `final`."""
    first, second = sides
    if failure.kind == "memory":
        peak = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024"
        peak = "torch.cuda.max_memory_allocated()" if cuda else peak
        lines = [
            f"def peak({parameter}):",
            *indented([*call, f"return {peak}"]),
            f"start = {peak}",
            f"eager = peak({first}) - start",
            f"compiled = peak({second}) - start",
        ]
        report = 'f"{compiled / 2**30:.1f} GiB compiled, {eager / 2**30:.1f} GiB in eager"'
        return lines + [f"assert compiled < max(2 * eager, eager + 2**30), {report}"] * final
    wait = ["torch.cuda.synchronize()"] * cuda
    lines = [
        *["torch.set_num_threads(1)"] * failure.one_thread,
        f"def seconds({parameter}):",
        *indented(["start = time.perf_counter()", *call, *wait, "return time.perf_counter() - start"]),
        f"times = [(seconds({first}), seconds({second})) for _ in range(20)]",
        "eager, compiled = map(min, zip(*times))",
    ]
    bound = f"{(1 + failure.limit) / 2:g} * eager + {extra_seconds(failure.limit) / 4:g}"
    return (
        lines
        + [f'assert compiled < {bound}, f"{{compiled * 1e3:.2f}} ms compiled, {{eager * 1e3:.2f}} ms in eager"'] * final
    )
