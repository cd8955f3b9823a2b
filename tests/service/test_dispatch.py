from datetime import timedelta

import pytest

from tests.service.servers import eventually
from torchrepro_server import dispatch
from torchrepro_server.store import broker


@pytest.fixture
def api(make_harness, redis_server, monkeypatch):
    monkeypatch.setattr(dispatch, "IN_FLIGHT", timedelta(0))
    return make_harness(broker_url=redis_server.url)


def test_a_long_queue_gets_no_copies_and_a_flushed_one_is_refilled(api, redis_server):
    api.service.dispatcher.stop(wait=None)
    for _ in range(3):
        api.upload()
    sender = broker.Sender(api.settings)
    for _ in range(3):
        dispatch.dispatch(api.database, sender)
    assert sender.length("cpu") == 3
    redis_server.client.flushall()
    dispatch.dispatch(api.database, sender)
    assert sender.length("cpu") == 3


def test_a_job_that_names_a_runtime_goes_to_that_runtimes_queue(api, redis_server):
    api.announce("nightly", device="cuda")
    api.upload(runtime="nightly")
    eventually(lambda: redis_server.client.llen("cuda.nightly") == 1)
    assert redis_server.client.llen("cuda") == 0


def test_uploads_are_accepted_while_the_broker_is_down_and_sent_when_it_is_back(api, redis_server):
    redis_server.kill()
    eventually(lambda: api.client.get("/healthz").json()["broker"] is False)
    api.upload()
    redis_server.start()
    eventually(lambda: redis_server.client.llen("cpu") == 1)
    eventually(lambda: api.client.get("/healthz").json()["broker"])
