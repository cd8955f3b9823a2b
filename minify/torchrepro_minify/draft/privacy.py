"""Removes paths, user names and host names from text that is about to become public."""

import io
import re
import tokenize
from collections.abc import Iterable

_ROOTS = "home|Users|root|tmp|mnt|data|scratch|var|opt|srv|usr|workspace|content"
_SEGMENT = r"[\w.+@~%-]+"
_ROOTED = rf"/(?:{_ROOTS})(?:/+{_SEGMENT})+/?"
_WINDOWS = rf"(?<!\w)[A-Za-z]:(?:[\\/]+{_SEGMENT})+"
_PATH = re.compile(
    rf"""(?P<url>https?://[^\s"'<>]+)
    | (?<=File\ ")[^"\n/\\]*[/\\][^"\n]*(?=")
    | (?<=["'])(?:~?/(?={_SEGMENT}/)|[A-Za-z]:\\)[^"'\n]+(?=["'])
    | (?:file://|~|(?<![\w/.)\]>])|(?<=-[IL]))/{_SEGMENT}(?:/+{_SEGMENT})+/?
    | (?<![\w/.)\]>]){_ROOTED} | /(?:home|Users)(?:/+{_SEGMENT})+ | {_WINDOWS}""",
    re.VERBOSE,
)
# Embedded bytes hold slashes too, so in code only what is surely a path counts as one.
_PATH_IN_CODE = re.compile(rf"(?<![\w/+]){_ROOTED}|{_WINDOWS}")
_LIBRARY = re.compile(r".*(?:(?:site|dist)-packages|lib/python3\.\d+t?)/(.+)")
_TORCH_SOURCE = re.compile(r"(?:^|/)((?:torch/(?:_\w+|csrc|nn|fx|utils|autograd)|aten/src|c10)\b.*)")
_OWNER = re.compile(r"(?:[/\\](?:home|Users)[/\\]+|torchinductor_(?!cache))(\w[\w.-]*\w)")
_ADDRESS = re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}(?=\]?:\d)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# These identify nobody, and replacing them would garble ordinary words.
_ANONYMOUS = frozenset({"root", "user", "nobody", "localhost", "torch", "pytorch", "python", "torchrepro"})
_STRINGS = {"STRING", "COMMENT", "FSTRING_MIDDLE"}


def _public_part(match: re.Match[str]) -> str:
    """Of a library's file, the path within the library. Of any other, the name alone."""
    if match.lastgroup == "url":
        return match[0]
    path = re.sub(r"[\\/]+", "/", match[0]).rstrip("/")
    known = _LIBRARY.match(path) or _TORCH_SOURCE.search(path)
    return known[1] if known else path.rpartition("/")[2]


class Scrubber:
    """`private` lists paths and names. Whoever owns a home folder in `texts` is private as well."""

    def __init__(self, private: Iterable[str] = (), texts: Iterable[str] = ()) -> None:
        given = {item.rstrip("/\\") for item in private}
        folders = {item for item in given if re.search(r"[/\\]", item)}
        owners = {name for text in (*folders, *texts) for name in _OWNER.findall(text)}
        names = {name for name in (given - folders) | owners if len(name) > 2 and name.lower() not in _ANONYMOUS}
        self._folders = re.compile(rf"(?<![\w/.]{{3}})(?:{_any_of(folders)})(?![\w-])(?:[/\\]+{_SEGMENT})*")
        self._whole_folders = {re.sub(r"[\\/]+", "/", folder) for folder in folders}
        self._names = re.compile(rf"(?<![^\W_])(?:{_any_of(names)})(?![^\W_])", re.IGNORECASE)

    def __call__(self, text: str) -> str:
        return _ADDRESS.sub("<address>", self._scrub(_COLOUR.sub("", text), _PATH))

    def source(self, source: str) -> str:
        """Scrub only strings and comments: a variable that shares a user's name must go on working."""
        try:
            tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
        except (tokenize.TokenError, SyntaxError):
            return self._scrub(source, _PATH_IN_CODE)
        starts = [0, *(match.end() for match in re.finditer("\n", source))]
        for token in reversed(tokens):
            if tokenize.tok_name[token.type] in _STRINGS:
                start, end = (starts[row - 1] + column for row, column in (token.start, token.end))
                source = source[:start] + self._scrub(source[start:end], _PATH_IN_CODE) + source[end:]
        return source

    def _scrub(self, text: str, paths: re.Pattern[str]) -> str:
        text = self._folders.sub(self._within_folder, text)
        return self._names.sub("<private>", paths.sub(_public_part, text))

    def _within_folder(self, match: re.Match[str]) -> str:
        return "<folder>" if re.sub(r"[\\/]+", "/", match[0]) in self._whole_folders else _public_part(match)


def _any_of(literals: set[str]) -> str:
    return "|".join(re.escape(item) for item in sorted(literals, key=len, reverse=True)) or "(?!)"
