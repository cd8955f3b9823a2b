"""The server and the worker, put together as the processes that the command line starts."""
