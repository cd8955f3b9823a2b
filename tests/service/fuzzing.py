"""Schemathesis against a running service. The tests run it briefly, the benchmark at length."""

import json
import subprocess
import sys


def fuzz(deployment, examples, phases):
    """Returns Schemathesis's output, having asserted that it met no server error."""
    job = deployment.finish()
    schema = deployment.client.get("/openapi.json").json()
    for operations in schema["paths"].values():
        for operation in operations.values():
            for parameter in operation.get("parameters", []):
                # Made-up ids reach nothing but 404s, so real ones are offered too.
                real = {"job_id": job["id"], "bug_id": job["bug_id"], "name": "repro.py"}.get(parameter["name"])
                if real and parameter["in"] == "path" and operation is not operations.get("delete"):
                    parameter["schema"] = {"anyOf": [{"enum": [real]}, parameter["schema"]]}
    # Likewise, random bytes are never a script, and would keep every option from being tried on a job.
    form = schema["paths"]["/api/v1/jobs"]["post"]["requestBody"]["content"]["multipart/form-data"]["schema"]
    form["properties"]["script"] = {"type": "string", "enum": ["print(1)"]}
    (deployment.folder / "openapi.json").write_text(json.dumps(schema))
    command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", deployment.url]
    command += ["--header", f"Authorization: Bearer {deployment.token}", "--checks", "not_a_server_error"]
    command += ["--max-examples", str(examples), "--phases", phases, "--seed", "1", "--request-timeout", "100"]
    command += ["--suppress-health-check", "all", "--no-color"]
    env = deployment.env | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    result = subprocess.run(command, cwd=deployment.folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in deployment.parts[0].log
    return result.stdout
