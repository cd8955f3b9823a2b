"""Questions about the target interpreter itself."""

import importlib.util
from importlib import metadata

from ...wire.plan import Plan
from ...wire.records import Installed, Versions
from ..journal import Journal
from ..launch.script import enter_project


def find_installed(plan: Plan) -> None:
    enter_project(plan)
    owners = metadata.packages_distributions()
    found = [name for name in plan.modules if importlib.util.find_spec(name)]
    pinned = {name: f"{owners[name][0]}=={metadata.version(owners[name][0])}" for name in found if name in owners}
    Journal(plan.folder).write(Installed({name: pinned.get(name, name) for name in found}))


def collect_versions(plan: Plan) -> None:
    from torch.utils.collect_env import get_pretty_env_info

    Journal(plan.folder).write(Versions(get_pretty_env_info()))
