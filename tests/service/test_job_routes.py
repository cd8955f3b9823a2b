from tests.service.harness import REPRO


def test_a_job_from_upload_to_repro(each_api):
    job_id = each_api.upload()
    assert each_api.job(job_id)["queue_position"] == 1
    job = each_api.complete(job_id)
    assert (job["status"], job["report"]["verdict"]) == ("done", "crash")
    assert each_api.client.get(f"/api/v1/jobs/{job_id}/repro.py").text == REPRO
    assert "event: end" in each_api.client.get(f"/api/v1/jobs/{job_id}/events").text
    assert each_api.client.get("/metrics").status_code == 200
    assert each_api.client.get("/openapi.json").status_code == 200
    assert each_api.client.get("/healthz").json()["broker"]
