"""Cuts a draft into the fields of PyTorch's form, which are pasted one at a time."""

import re

DESCRIPTION, LOGS, VERSIONS = FIELDS = ("🐛 Describe the bug", "Error logs", "Versions")
FOOTER = "<!-- Drafted by torchrepro."


def form_fields(draft: str) -> dict[str, str]:
    """Each field's text. A heading inside a fence is part of a repro or a log, and starts nothing."""
    fields: dict[str, list[str]] = {}
    lines: list[str] = []
    fence = None
    for line in draft.split("\n"):
        if fence:
            fence = None if line == fence else fence
        elif opening := re.match("`{3,}(?=[^`]*$)", line):
            fence = opening[0]
        elif line.startswith(FOOTER):
            break
        elif line.startswith("### ") and line[4:] in FIELDS:
            lines = fields[line[4:]] = []
            continue
        lines.append(line)
    return {name: "\n".join(lines).strip() for name, lines in fields.items()}
