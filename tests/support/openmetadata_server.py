"""A stand-in for OpenMetadata's server on loopback, with what `metadata ingest` needs."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_CONNECTION = {"type": "Postgres", "username": "u", "hostPort": "127.0.0.1:1", "database": "d"}


class OpenMetadataServer(ThreadingHTTPServer):
    """It has every database service that is asked for, and no table."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, body):
        if path == "system/version":
            return {"version": "2.0.7"}
        if path.startswith("services/databaseServices/name/"):
            name = path.rpartition("/")[2]
            service = {"id": str(uuid.uuid4()), "name": name, "serviceType": "Postgres"}
            return service | {"connection": {"config": _CONNECTION}}
        if path == "search/fieldQuery":
            return {"hits": {"hits": []}}
        if path in ("classifications", "tags", "dataQuality/testDefinitions"):
            return json.loads(body) | {"id": str(uuid.uuid4()), "description": "Made for a test."}
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path).removeprefix("/api/v1/")
        answer = self.server.answer(path, body)
        data = json.dumps(answer or {"code": 404, "message": f"{path} not found"}).encode()
        self.send_response(200 if answer else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_PUT = do_PATCH = do_POST = do_GET

    def log_message(self, *_):
        pass
