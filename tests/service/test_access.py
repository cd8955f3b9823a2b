import re

from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from tests.service.harness import TOKEN
from torchrepro_server.store import tokens

OPEN = {"/healthz", "/signin"}
"""And /static, a mount with the pages' own styles and scripts, which the sign-in page needs."""


def test_only_health_and_sign_in_answer_without_a_token(api):
    job = api.complete(api.upload())
    stranger = TestClient(api.client.app, follow_redirects=False)
    routes = {
        (method, route.path) for route in iter_route_contexts(api.client.app.routes) for method in route.methods or ()
    }
    assert {("GET", "/metrics"), ("GET", "/openapi.json"), ("DELETE", "/api/v1/jobs/{job_id}")} <= routes
    for method, path in routes:
        if path not in OPEN:
            url = re.sub(r"\{.*?\}", "1", path.replace("{job_id}", job["id"]))
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                assert stranger.request(method, url, headers=headers).status_code == 401, (method, path)
    assert stranger.get("/healthz").status_code == 200


def test_a_revoked_token_stops_at_once_and_stays_revoked_when_preset_again(each_api):
    with each_api.database.write() as session:
        tokens.revoke(session, "first")
    assert each_api.client.get("/api/v1/jobs").status_code == 401
    with each_api.database.write() as session:
        tokens.preset(session, TOKEN)
    assert each_api.client.get("/api/v1/jobs").status_code == 401


def test_presetting_another_token_replaces_the_first(each_api):
    with each_api.database.write() as session:
        tokens.preset(session, "another")
    assert each_api.client.get("/api/v1/jobs").status_code == 401
    assert each_api.client.get("/api/v1/jobs", headers={"Authorization": "Bearer another"}).status_code == 200


def test_no_secret_is_stored(api):
    with api.database.read() as session:
        assert TOKEN not in repr(tokens.list_all(session))
