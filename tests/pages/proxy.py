"""nginx with TLS before a deployment, set up with the block in `docs/operations.md`."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

from tests.service.servers import MissingProgramError, eventually, free_port

MANUAL = Path(__file__).parents[2] / "docs" / "operations.md"


class Proxy:
    def __init__(self, folder, upstream):
        nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
        if not (nginx and shutil.which("openssl")):
            raise MissingProgramError("nginx or openssl is not installed (apt install nginx-light openssl)")
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = folder / "torchrepro.crt"
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "torchrepro.key"]
        name = ["-subj", "/CN=torchrepro", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(["openssl", "req", "-x509", *key, *name, "-out", self.certificate], check=True)
        (folder / "nginx.conf").write_text(self._configuration(folder, upstream))
        self.process = subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
        eventually(self._listens, what="nginx")

    def close(self):
        self.process.terminate()
        self.process.wait()

    def _configuration(self, folder, upstream):
        [server] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
        here = {"443": f"127.0.0.1:{self.port}", "http://127.0.0.1:8000": upstream, "/etc/ssl": str(folder)}
        server = re.sub("|".join(here), lambda match: here[match[0]], server)
        scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        # It calls from another address than 127.0.0.1, as it does when the API is in a container.
        http = f"{scratch} access_log off; proxy_bind 127.0.0.2; {server}"
        return f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {http} }}"

    def _listens(self):
        assert self.process.poll() is None, "nginx did not start"
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", self.port)) == 0
