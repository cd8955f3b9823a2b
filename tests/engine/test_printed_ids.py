import pytest


@pytest.mark.slow
def test_a_printed_id_that_reads_as_a_huge_number_does_not_end_the_job(engine):
    report = engine.diagnose("""
        import torch

        print("run 73e999ab")
        print(torch.compile(lambda x: x.sin(), backend="eager")(torch.ones(3)))
    """)
    assert report.verdict == "healthy"
