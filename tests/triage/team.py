"""Triage as a team does it, over the API, with the test in the worker's place."""

from tests.service.harness import crash_report
from torchrepro_minify.contract.report import RuntimeResult


class Team:
    def __init__(self, harness):
        self.harness = harness
        self.client = harness.client

    def hit(self, fingerprint="f00d", torch="2.13.0+cpu", files=None, name="train.py", **changes):
        """Run a job that finds the fault, and return the job."""
        environment = {"torch": torch, "python": "3.11.7", "device": "cpu"}
        report = crash_report(fingerprint=fingerprint, environment=environment, **changes)
        return self.harness.complete(self.harness.upload(name=name), report, files)

    def bug(self, bug_id):
        return self.client.get(f"/api/v1/bugs/{bug_id}").json()

    def queue(self, **filters):
        return [bug["id"] for bug in self.client.get("/api/v1/bugs", params=filters).json()["items"]]

    def patch(self, bug_id, **fields):
        return self.client.patch(f"/api/v1/bugs/{bug_id}", json=fields)

    def file(self, bug_id, name):
        return self.client.get(f"/api/v1/bugs/{bug_id}/{name}").text

    def post(self, bug_id, action, **fields):
        return self.client.post(f"/api/v1/bugs/{bug_id}/{action}", json=fields or None)

    def recheck(self, bug_id, runtime, torch, result):
        self.harness.announce(runtime, torch=torch)
        [job] = self.post(bug_id, "recheck", runtime=runtime).json()["items"]
        self.harness.claim(job["id"]).finish({}, RuntimeResult(runtime="python", torch=torch, result=result))
        return self.bug(bug_id)
