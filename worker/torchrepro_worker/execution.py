"""One attempt at one job: its box, its lease and its guard."""

import errno
import logging
from contextlib import ExitStack, closing, suppress

from sqlalchemy.exc import SQLAlchemyError

from torchrepro_server.store.attempts import Attempt, LeaseLostError
from torchrepro_server.store.database import DISK_FULL, is_full
from torchrepro_worker import staging, surroundings
from torchrepro_worker.chatter import Chatter
from torchrepro_worker.errors import SetupError
from torchrepro_worker.guard import Breach, Guard, Shutdown
from torchrepro_worker.lease import Lease
from torchrepro_worker.masking import Mask
from torchrepro_worker.outputs import Outputs
from torchrepro_worker.relay import Relay
from torchrepro_worker.sandbox.opening import open_box
from torchrepro_worker.slots import Slot
from torchrepro_worker.spares import Spares
from torchrepro_worker.toolchains import shelf

log = logging.getLogger(__name__)


def execute(attempt: Attempt, slot: Slot, spares: Spares, shutdown: Shutdown) -> None:
    """Never raises. Where nothing can be written, the lease runs out and the sweeper decides."""
    label = f"job={attempt.job.id} attempt={attempt.job.attempt}"
    log.info("%s started on %s", label, slot.name)
    with closing(Lease(attempt)) as lease:
        try:
            log.info("%s %s", label, _run(attempt, lease, slot, spares, shutdown))
        except LeaseLostError:
            log.info("%s stopped: the job was cancelled, or its lease ran out", label)
        except Exception as error:
            log.exception("%s failed in the worker", label)
            cause, mend = _describe(error)
            with suppress(LeaseLostError, SQLAlchemyError):
                lease.write(lambda: attempt.fail(cause, mend, {}))


def _describe(error: Exception) -> tuple[str, str]:
    if isinstance(error, SetupError):
        return error.cause, error.mend
    if is_full(error):
        return DISK_FULL
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The worker's temporary disk is full.", "Free some room in the worker's TMPDIR, then run the job again."
    cause = f"The worker met an error of its own: {type(error).__name__}."
    return cause, "The worker's log has the traceback, under this job's id."


def _run(attempt: Attempt, lease: Lease, slot: Slot, spares: Spares, shutdown: Shutdown) -> str:
    job, settings = attempt.job, attempt.settings
    runtime = next(runtime for runtime in slot.runtimes if runtime.name == job.runtime)
    seen = surroundings.of_job(slot, runtime, attempt.offer)
    if lease.write(lambda: attempt.take_result(seen)):
        return "has an earlier job's result"
    mask = Mask(job.parsed_options().env)
    with ExitStack() as stack:
        if spare := stack.enter_context(spares.during_job(job.device, runtime)):
            log.info("job=%s takes the spare", job.id)
            box = spare.box
        else:
            # The other runtimes' too: a verified repro is tried on them.
            toolchains = stack.enter_context(shelf.borrow(slot, slot.runtimes_on(job.device)))
            box = stack.enter_context(open_box(slot, job.device, runtime, toolchains))
        outputs = stack.enter_context(closing(Outputs(box.outside / "out", attempt.database, settings, mask)))
        lease.write(lambda: staging.write_input(attempt, box))
        spec = staging.write_spec(attempt, box, slot, runtime)
        known = stack.enter_context(staging.open_known(box))
        process = spare.begin(spec) if spare else box.start(staging.engine_command(settings, spec))
        chatter = stack.enter_context(closing(Chatter(process, settings.max_logs)))
        relay = Relay(attempt, lease, runtime, outputs, chatter, mask)
        with closing(Guard(box, chatter, lease, shutdown, settings, job.parsed_options().budget)) as guard:
            relay.follow(box, process, known)
        if guard.killed_for == "lease":
            raise LeaseLostError
        if guard.killed_for == "shutdown" and process.returncode:
            lease.write(attempt.hand_back)
            return "handed back"
        # A flood that ends between two rounds of the guard still leaves its files and its output.
        breach = guard.killed_for if isinstance(guard.killed_for, Breach) else guard.breach()
        return relay.conclude(process.returncode, breach)
