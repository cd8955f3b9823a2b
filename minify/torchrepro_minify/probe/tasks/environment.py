"""Questions about the target interpreter itself."""

import importlib.util
from importlib import metadata
from typing import Any

from ...wire.plan import Plan
from ...wire.records import Installed, Versions
from ..journal import Journal
from ..launch.script import enter_project

_LONGEST_NAME = 40
"""Of a licence. Some packages have its whole text in that field."""


def _licence(facts: Any) -> str | None:
    classified = [line.rpartition(":: ")[2] for line in facts.get_all("Classifier", []) if line.startswith("License")]
    names = [*facts.get_all("License-Expression", []), *facts.get_all("License", []), *classified]
    return next((name for name in names if len(name) <= _LONGEST_NAME), None)


def find_installed(plan: Plan) -> None:
    enter_project(plan)
    owners = metadata.packages_distributions()
    found = [name for name in plan.modules if importlib.util.find_spec(name)]
    pinned = {name: f"{owners[name][0]}=={metadata.version(owners[name][0])}" for name in found if name in owners}
    licences = {name: licence for name in pinned if (licence := _licence(metadata.metadata(owners[name][0])))}
    Journal(plan.folder).write(Installed({name: pinned.get(name, name) for name in found}, licences))


def collect_versions(plan: Plan) -> None:
    from torch.utils.collect_env import get_pretty_env_info

    Journal(plan.folder).write(Versions(get_pretty_env_info()))
