"""Opens a session, and puts the hooks in no sooner than the run first compiles.

Importing the compiler takes seconds, which a process that never compiles must not pay. It also reads variables that
the script may be yet to set.
"""

import sys
import threading
from typing import TYPE_CHECKING

from torchrepro_minify.probe.internals import arming
from torchrepro_minify.probe.launch.importing import after_import
from torchrepro_watch.checking.session import Session, say

if TYPE_CHECKING:
    from torchrepro_watch.checking.watcher import Watcher


class Switch:
    def __init__(self) -> None:
        self.session: Session | None = None
        self._watcher: Watcher | None = None
        self._is_armed = False
        self._installing = threading.RLock()

    @property
    def watcher(self) -> "Watcher | None":
        """None until the compiler has been imported."""
        if arming.COMPILER in sys.modules:
            self._install()
        return self._watcher

    def open(self, session: Session) -> None:
        self.close()
        self.session = session
        if self._watcher:
            self._watcher.begin(session)
        elif not self.watcher and not self._is_armed:
            self._is_armed = True
            after_import(arming.COMPILER, self._arm)

    def close(self, is_quiet: bool = False) -> None:
        if self._watcher:
            self._watcher.coordinator.end()
        if self.session:
            self.session.close(is_quiet)
        self.session = None

    def _arm(self) -> None:
        try:
            arming.before_compiling(self._install)
        except (AttributeError, KeyError) as error:
            if self.session:
                self.session.give_up(error)

    def _install(self) -> None:
        if self._watcher or (session := self.session) is None or session.failure:
            return
        with session, self._installing:
            if self._watcher:
                return
            if version := arming.unknown_release():
                known = " and ".join(arming.KNOWN_RELEASES)
                say(f"WARNING: the watch knows torch {known}, and this is {version}. It may miss faults here.")
                session.leave_out(f"whatever torch {version} does otherwise than {known}")
            try:
                from torchrepro_watch.checking.watcher import Watcher

                self._watcher = Watcher()
            except Exception as error:
                session.give_up(error)
            else:
                self._watcher.begin(session)


SWITCH = Switch()
