"""nginx with TLS on loopback, set up as docs/access.md says."""

import subprocess
from contextlib import contextmanager

import httpx
from programs import program, running, wait_for

CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate proxy.crt;
        ssl_certificate_key proxy.key;
        location / {{
            proxy_pass http://127.0.0.1:{behind};
            proxy_http_version 1.1;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection upgrade;
        }}
    }}
}}
"""


@contextmanager
def proxying(folder, port, behind):
    """Yields the path of its certificate, which is for 127.0.0.1 and signed by itself."""
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", "proxy.key", "-out", "proxy.crt"]
    make_certificate = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
    subprocess.run(make_certificate, cwd=folder, check=True, capture_output=True)
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, behind=behind))
    with running([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder):
        wait_for(lambda: httpx.get(f"http://127.0.0.1:{port}").status_code == 400, "nginx")
        yield folder / "proxy.crt"
