"""`python -m torchrepro`, the same as the `torchrepro` command."""

from torchrepro.cli import main

main()
