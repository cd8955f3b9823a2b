"""Where a job runs: inside bubblewrap, or, when the operator opts out, in a bare temporary folder."""
