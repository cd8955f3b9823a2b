"""Links into PyTorch's tracker."""

import re
from urllib.parse import urlencode

from torchrepro_minify.contract.report import Report
from torchrepro_minify.draft.observed import own_error
from torchrepro_minify.draft.privacy import Scrubber
from torchrepro_minify.draft.title import error_headline, error_name, issue_title, op_names

_ISSUES = "https://github.com/pytorch/pytorch/issues"
_KEYWORDS = {"accuracy": "incorrect", "hang": "hang", "memory": "memory", "recompile": "recompile", "slow": "slow"}


def form_url(report: Report) -> str:
    """PyTorch's form for torch.compile bugs. Its fields have no ids, so a link can fill in only the title."""
    return f"{_ISSUES}/new?" + urlencode({"template": "pt2-bug-report.yml", "title": issue_title(report)})


def duplicate_search_url(report: Report) -> str:
    """Open and closed issues that use this fault's words. GitHub wants every term to match, so there are few."""
    terms = op_names(report)[:2]
    if report.verdict == "crash" and (error := own_error(report)):
        # Sizes and generated names differ between two reports of one fault.
        words = re.findall(r"(?<![\w.])[A-Za-z_]{3,40}(?!\w)", Scrubber()(error_headline(error)))
        terms = [error_name(error), *(words[:6] if len(words) > 2 else [*words, *terms])]
    else:
        terms += [_KEYWORDS.get(report.verdict, ""), "compile"]
    plain = re.sub(r"[^\w ]", "", " ".join(terms)).lower().split()
    return f"{_ISSUES}?" + urlencode({"q": " ".join(["is:issue", *dict.fromkeys(plain)])[:250]})
