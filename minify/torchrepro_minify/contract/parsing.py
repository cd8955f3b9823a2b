"""Python's parser, for one thread at a time.

Some releases of CPython 3.11 and 3.12 count a tree's depth in one variable for all threads. If a collection runs Python
code while a tree is being built, and another thread parses meanwhile, the first ends with a `SystemError`.
"""

import ast
import threading

_TURN = threading.RLock()


def parse(text: str) -> ast.Module:
    with _TURN:
        return ast.parse(text)  # noqa: TID251


def parse_expression(text: str) -> ast.expr:
    with _TURN:
        return ast.parse(text, mode="eval").body  # noqa: TID251
