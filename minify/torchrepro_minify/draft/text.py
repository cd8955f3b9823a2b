"""Makes untrusted text safe to show and short enough to fit."""

import re

# C0 and C1 controls but tab and newline, and the marks that reorder the text around them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Spell out control characters, so that a terminal code is read and never obeyed."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int) -> str:
    line = " ".join(visible(text).split())
    if len(line) <= limit:
        return line
    cut = line[: limit - 1]
    words = cut.rpartition(" ")[0]
    return (words if len(words) > limit // 2 else cut).rstrip(" ,:;") + "…"


def trim_log(log: str, limit: int, max_lines: int) -> str:
    """Keep the start and, mostly, the end: a traceback names its cause last."""
    lines = [line if len(line) <= 400 else line[:399] + "…" for line in visible(log).strip("\n").split("\n")]
    whole = "\n".join(lines)
    if len(whole) <= limit and len(lines) <= max_lines:
        return whole
    head = _fitting(lines[: max_lines // 4], limit // 4)
    tail = _fitting(lines[len(head) :][::-1][: max_lines * 3 // 4], limit * 3 // 4 - 40)[::-1]
    return "\n".join([*head, f"[... {len(lines) - len(head) - len(tail)} lines left out ...]", *tail])


def _fitting(lines: list[str], limit: int) -> list[str]:
    for count, line in enumerate(lines):
        limit -= len(line) + 1
        if limit < 0:
            return lines[:count]
    return lines


def gibibytes(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def milliseconds(ms: float) -> str:
    return f"{ms:,.0f} ms" if ms >= 100 else f"{ms:.3g} ms"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
