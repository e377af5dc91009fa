import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

REVISION, CONTENT = "a" * 40, b"{}"


class FileHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"X-Repo-Commit": REVISION, "ETag": "0", "Content-Length": len(CONTENT)}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


def test_download_accepts_timeouts_beyond_32_bit_milliseconds(tmp_path):
    with HTTPServer(("127.0.0.1", 0), FileHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            **dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), str(2**31)),
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        code = (
            f"from vidsal_cli.models.hub import *; print(download_hub_file('a/b', '{REVISION}', 'c', '').read_text())"
        )
        result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True)
        server.shutdown()
    assert result.stdout.strip() == CONTENT, result.stderr
