import re

from tests.service.fuzzing import fuzz


def test_schemathesis_finds_no_server_error(deployment):
    output = fuzz(deployment, examples=10, phases="fuzzing")
    assert int(re.search(r"(\d+) generated", output)[1]) > 100
