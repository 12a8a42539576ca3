"""nginx on loopback. Its log tells which pages a tool got, whatever the tool says of itself."""

import contextlib
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.command import eventually
from tests.support.ports import free_ports

_CONFIG = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
    include /etc/nginx/mime.types;
    {temporary}
    log_format seen '$msec $status $request_uri $sent_http_content_type';
    access_log access.log seen;
    log_not_found off;
    keepalive_requests 1000000;
    server {{
        listen 127.0.0.1:{port};
        root "{root}";
        {delay}
    }}
}}
"""
_DELAY = """
location / {{ echo_sleep {seconds}; echo_exec @file; }}
location @file {{ try_files $uri ${{uri}}index.html =404; }}
"""
_TEMPORARY = " ".join(f"{use}_temp_path .;" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))


@dataclass
class Server:
    url: str
    pid: int
    log: Path

    def forget(self):
        self.log.write_bytes(b"")

    def requests(self):
        """Each one's time, status, path and media type."""
        return [line.split(" ", 3) for line in self.log.read_text().splitlines()]

    def pages(self):
        return {
            path.partition("?")[0].removesuffix("index.html")
            for _, status, path, media_type in self.requests()
            if (status, media_type) == ("200", "text/html")
            or (status == "304" and path.endswith((".html", "/")))  # which has no type
        }


@contextlib.contextmanager
def serving(root, folder, latency=0):
    folder.mkdir()
    [port] = free_ports(1)
    delay = _DELAY.format(seconds=latency) if latency else ""
    config = _CONFIG.format(port=port, root=root, delay=delay, temporary=_TEMPORARY)
    (folder / "nginx.conf").write_text(config)
    nginx = shutil.which("nginx") or "/usr/sbin/nginx"
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: _listens(port), 10)
            yield Server(f"http://127.0.0.1:{port}/", process.pid, folder / "access.log")
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
