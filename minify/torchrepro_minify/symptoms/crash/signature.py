"""What makes two crashes the same crash."""

import re
from dataclasses import dataclass

from torchrepro_minify.runtime.places import torch_file, torch_frames
from torchrepro_minify.wire.records import ErrorInfo

_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|<[^<>]*>")
_VARYING = re.compile(r"\S*/\S*|\w*\d\w*|\b[lLgG]_\w+")
_END_OF_HEADLINE = re.compile(r"\s*(from user code|While executing|Explanation:|Hint:|args\[|Set TORCH|Stack trace|$)")
_FRAMES, _TELLING, _TELLING_IN_A_LOG = 3, 5, 4
_KERNELS_FAULT = re.compile(
    r"(?:CUDA (?:driver )?error|\[CUDA\]): (?:an? )?"
    r"(illegal memory access|illegal instruction|misaligned address|device-side assert|unspecified launch failure)"
)
ON_THE_DEVICE = "CUDA error"


@dataclass(frozen=True)
class Signature:
    type: str
    frames: tuple[str, ...] = ()
    """The innermost frames in torch, as `file:function`."""
    words: tuple[str, ...] = ()
    signal: int | None = None

    @property
    def is_a_kernels(self) -> bool:
        """The GPU tells only the kind of fault, and raises it in whichever later call asks."""
        return self.type == ON_THE_DEVICE

    @property
    def is_an_overflow(self) -> bool:
        """Of the stack. Which frame of an endless recursion is the last depends on how deep the first one stood."""
        return self.type == RecursionError.__name__

    def resembles(self, other: "Signature") -> bool:
        """One word of a telling message may be another."""
        shared = set(self.words) & set(other.words)
        return self.type == other.type and len(shared) >= max(_TELLING, len(self.words) - 1, len(other.words) - 1)

    def is_reworded_as(self, other: "Signature") -> bool:
        """By another version of torch."""
        shared = len(set(self.words) & set(other.words))
        return self.type == other.type and shared >= max(_TELLING, 0.75 * len(self.words), 0.75 * len(other.words))


def headline(message: str) -> str:
    """The part of a message that says what went wrong. For a failed build, that is the compiler's first error."""
    if built := re.search(r"(?m)^\S+:\d+:\d+: (?:fatal )?(error: .*)", message):
        return built[1]
    if in_a_kernel := re.match(r"(?s)at \d+:\d+:\n.*\n *\^\n(.+)", message):  # Triton quotes the source first.
        message = in_a_kernel[1]
    elif re.match(r"at \d+:\d+:\n", message):
        return ""
    lines: list[str] = []
    for line in message.strip().splitlines()[:3]:
        if _END_OF_HEADLINE.match(line):
            break
        lines.append(line)
    return "\n".join(lines)


def words(text: str) -> tuple[str, ...]:
    """Without all that changes as a program shrinks: numbers, shapes, paths and generated names."""
    while (shorter := _BRACKETS.sub(" ", text)) != text:
        text = shorter
    return tuple(sorted(set(re.findall(r"[^\W\d]{2,}", _VARYING.sub(_letters_of_an_op, text)))))


def _letters_of_an_op(match: re.Match[str]) -> str:
    """`max_pool2d` stays, since it names the op."""
    return re.sub(r"\d", "", match[0]) if re.fullmatch(r"[a-z_]{3,}\dd(_[a-z_]+)?", match[0]) else " "


def is_in_log(log: str, kind: str, message: str) -> bool:
    ours = set(words(headline(message)))
    theirs = {word for line in log.splitlines() for word in words(line)}
    # torch wraps one error in several types, so a telling message is enough.
    return (kind in log or len(ours) >= _TELLING_IN_A_LOG) and len(ours & theirs) >= 0.6 * len(ours)


def of_a_kernel(message: str) -> Signature | None:
    return Signature(ON_THE_DEVICE, (), words(found[1])) if (found := _KERNELS_FAULT.search(message)) else None


def signature_of(error: ErrorInfo) -> Signature:
    if signature := of_a_kernel(error.message):
        return signature
    frames = torch_frames(error.frames)
    if error.frames and not torch_file(error.frames[-1].file):
        # Raised by generated code or by the user's. The frames above differ with grad mode, and tell little.
        frames = [] if error.message.strip() else [f"source:{' '.join(words(error.frames[-1].text))}"]
    return Signature(error.type, tuple(frames[-_FRAMES:]), words(headline(error.message)))
