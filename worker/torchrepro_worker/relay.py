"""Carrying a running engine's events and publications into the store, and ending its job."""

import io
import time
from subprocess import Popen
from typing import IO

from torchrepro_minify.contract.events import Event
from torchrepro_minify.contract.report import Environment, Report, RuntimeResult, numbered
from torchrepro_minify.contract.spec import KnownBug
from torchrepro_server.store import blobs
from torchrepro_server.store.attempts import Attempt
from torchrepro_server.store.tables import Blob
from torchrepro_worker.chatter import Chatter
from torchrepro_worker.guard import Breach
from torchrepro_worker.lease import Lease
from torchrepro_worker.masking import Mask
from torchrepro_worker.outputs import STDERR_LOG, Outputs
from torchrepro_worker.runtimes import Runtime
from torchrepro_worker.sandbox.box import Box

PAST_A_LIMIT = (
    "Make the script smaller with its own arguments, run `torchrepro capture` on your machine and upload that, "
    "or ask the operator to raise the limit."
)
MAX_PUBLICATIONS = 20
"""Each may store a full set of artifacts."""
_MOST_FAULTS = 10


class Relay:
    def __init__(
        self, attempt: Attempt, lease: Lease, runtime: Runtime, outputs: Outputs, chatter: Chatter, mask: Mask
    ) -> None:
        self._attempt = attempt
        self._lease = lease
        self._runtime = runtime
        self._outputs = outputs
        self._chatter = chatter
        self._mask = mask
        self._began = time.monotonic()
        self._published: Report | None = None
        self._publications = 0
        self._known: KnownBug | None = None
        self._last: Event | None = None
        self._has_a_verdict = False

    def follow(self, box: Box, process: Popen[bytes], answers: IO[bytes]) -> None:
        """Carry events and publications until the engine and all that it started have ended."""
        while process.poll() is None:
            self._carry(self._chatter.take(0.05), answers)
        box.kill()
        process.wait()
        deadline = time.monotonic() + 5
        while not self._chatter.exhausted and time.monotonic() < deadline:
            self._carry(self._chatter.take(0.01), answers)

    def conclude(self, exit_code: int, breach: Breach | None) -> str:
        if self._attempt.job.task == "recheck":
            return self._conclude_recheck(exit_code, breach)
        final = self._report() if exit_code == 0 and not breach else None
        if final:
            self._publish(final, is_last=True)
        elif so_far := self._published or (self._report() if self._has_a_verdict else None):
            why = breach.summary if breach else f"The engine {_ended(exit_code)}."
            self._publish(so_far, f"{why} This is what it had published by then.", fresh_files=False)
        elif breach:
            self._publish(self._own_report(breach), PAST_A_LIMIT, fresh_files=False)
        elif exit_code == 2 and self._last and self._last.kind == "error":
            self._publish(self._own_report(Breach("inconclusive", self._last.text[:2000])), fresh_files=False)
        else:
            return self._fail(exit_code)
        is_whole = final is not None and not self._lacks_explanation(final)
        self._lease.write(lambda: self._attempt.finish({}, cut_short=not is_whole))
        return f"done: {self._published and self._published.verdict}"

    def _report(self) -> Report | None:
        report = self._outputs.parse("report.json", Report)
        return report and self._mask.report(report)

    def _lacks_explanation(self, report: Report) -> bool:
        """Whether its time ran out in the last step."""
        was_due = self._attempt.job.parsed_options().explain and report.repro is not None and report.repro.verified
        has_its_share = self._known and self._known.is_explained and report.cure and report.cure.verified
        return was_due and not (report.explained or has_its_share)

    def _carry(self, events: list[Event], answers: IO[bytes]) -> None:
        events = [event.model_copy(update={"text": self._mask.text(event.text)}) for event in events]
        self._has_a_verdict |= any(event.verdict for event in events)
        wanted = any(event.kind == "published" for event in events)
        if wanted and self._publications < MAX_PUBLICATIONS and (report := self._report()):
            known = self._publish(report)
            if self._known is None:
                answers.write(known.model_dump_json().encode())
                self._known = known
                if known.is_explained and self._attempt.job.parsed_options().explain:
                    text = "This bug has been explained before, so only its cure is made anew."
                    events.append(events[-1].model_copy(update={"kind": "log", "text": text}))
        # After the files, so that whoever sees `published` finds them.
        self._lease.record(events)
        self._last = events[-1] if events else self._last

    def _stored(self, report: Report) -> Blob:
        return blobs.put(self._attempt.database, io.BytesIO(f"{report.model_dump_json(indent=2)}\n".encode()))

    def _further(self, report: Report, is_last: bool) -> dict[int, Report]:
        """Those that will not change any more."""
        faults = enumerate(report.faults[1:_MOST_FAULTS], 2)
        numbers = [number for number, fault in faults if fault.is_cured or is_last]
        found = {number: self._outputs.parse(numbered("report.json", number), Report) for number in numbers}
        return {number: self._mask.report(own) for number, own in found.items() if own}

    def _publish(self, report: Report, *notes: str, fresh_files: bool = True, is_last: bool = False) -> KnownBug:
        def publish() -> KnownBug:
            files, omissions = self._outputs.store(self._chatter.noise, logs_only=not fresh_files)
            added = [note for note in (*notes, *omissions) if note not in report.notes]
            noted = report.model_copy(update={"notes": [*report.notes, *added]})
            others = self._further(report, is_last) if fresh_files else {}
            files |= {numbered("report.json", n): self._stored(own) for n, own in {1: noted, **others}.items()}
            self._published = noted
            return self._attempt.publish(noted, files, others)

        self._publications += 1
        return self._lease.write(publish)

    def _conclude_recheck(self, exit_code: int, breach: Breach | None) -> str:
        found = self._outputs.parse("recheck.json", RuntimeResult) if exit_code == 0 else None
        if breach:
            found = RuntimeResult(runtime="", torch="", result="unknown", detail=breach.summary)
        if found is None:
            return self._fail(exit_code)
        result = found.model_copy(update={"runtime": self._runtime.name, "torch": self._runtime.torch})

        def finish() -> None:
            files = self._outputs.store(self._chatter.noise)[0]
            files["recheck.json"] = blobs.put(self._attempt.database, io.BytesIO(result.model_dump_json().encode()))
            self._attempt.finish(files, result)

        self._lease.write(finish)
        return f"done: {result.result}"

    def _fail(self, exit_code: int) -> str:
        cause = f"The engine {_ended(exit_code)} and left no readable report."
        mend = f"Its logs are among the job's artifacts: see {STDERR_LOG}, if there is one. Please report this."
        noise = self._chatter.noise
        self._lease.write(lambda: self._attempt.fail(cause, mend, self._outputs.store(noise, logs_only=True)[0]))
        return f"failed: {cause}"

    def _own_report(self, breach: Breach) -> Report:
        runtime = self._runtime
        return Report(
            verdict=breach.verdict,
            summary=breach.summary,
            environment=Environment(
                torch=runtime.torch, python=runtime.python_version, device=self._attempt.job.device
            ),
            probes=self._last.probes if self._last else 0,
            seconds=round(time.monotonic() - self._began, 1),
        )


def _ended(exit_code: int) -> str:
    """bubblewrap turns a signal into an exit code."""
    signal = -exit_code if exit_code < 0 else exit_code - 128
    return f"was killed by signal {signal}" if 0 < signal < 65 else f"exited with code {exit_code}"
