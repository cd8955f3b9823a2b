"""Running the application under uvicorn."""

import socket
from types import FrameType

import uvicorn

from torchrepro_server.app import create_app
from torchrepro_server.settings import Settings


def listen(host: str, port: int) -> socket.socket:
    family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    listener = socket.create_server(address, family=family, backlog=2048)
    # asyncio does this only for sockets of its own making. Without it, an answer in two parts takes 40 ms more.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class HttpServer(uvicorn.Server):
    def __init__(self, settings: Settings) -> None:
        self.app = create_app(settings)
        config = uvicorn.Config(
            self.app,
            log_config=None,
            access_log=False,  # A sign-in link has its token in the URL.
            ws="none",
            timeout_graceful_shutdown=20,
            # Seen from a container, a proxy is not on 127.0.0.1. Nothing rests on a client's address, and one that
            # lies about its scheme changes only its own links and cookie.
            forwarded_allow_ips="*",
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Let waiting clients go, finish the other requests, and return to the caller rather than die by the signal."""
        self.force_exit = self.should_exit
        self.should_exit = self.app.state.service.watcher.closing = True
