"""A real nginx that ends TLS in front of a server, set up as the manual says."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from ipaddress import ip_address

from cryptography import x509

from tests.support.certificates import self_signed
from tests.support.programs import require
from tests.support.waiting import until

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log error.log; {user}
events {{}}
http {{
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path other; uwsgi_temp_path other;
  scgi_temp_path other;
  map $http_upgrade $connection_upgrade {{ default upgrade; "" ""; }}
  server {{
    listen 127.0.0.1:{outer} ssl;
    ssl_certificate certificate.pem;
    ssl_certificate_key key.pem;
    access_log off;
    client_max_body_size 32m;
    location / {{
      proxy_pass http://127.0.0.1:{inner};
      proxy_http_version 1.1;
      proxy_buffering off;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-For $remote_addr;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection $connection_upgrade;
    }}
  }}
}}
"""


@contextmanager
def tls_proxy(folder, outer, inner):
    """Gives the file of its certificate, which is for 127.0.0.1."""
    folder.mkdir()
    _, certificate = self_signed(folder, x509.IPAddress(ip_address("127.0.0.1")))
    user = "user root;" if os.geteuid() == 0 else ""
    (config := folder / "nginx.conf").write_text(CONFIG.format(outer=outer, inner=inner, user=user))
    process = subprocess.Popen([require("nginx"), "-p", folder, "-c", config, "-e", folder / "error.log"])

    def listens():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", outer)):
            return True

    try:
        until(listens, "nginx")
        yield certificate
    finally:
        process.kill()
        process.wait()
