"""A stand-in for Slack on loopback, which enforces its documented limits."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.dev_server import free_port

TOKEN = "xoxb-for-the-tests"
HOOK_PATH = "/services/T1/B1/very-secret"
CHANNELS = {"#finance": "C1", "#growth": "C2", "#product": "C3", "#data": "C9"}
USERS = {"finance-data@example.com": "U111", "growth-data@example.com": "U222"}
_LIMITS = {"header": 150, "section": 3000}


def fault_in(body):
    blocks = body.get("blocks", [])
    if not body.get("text") or len(body["text"]) > 4000:
        return "msg_too_long"
    sizes = [
        (block["type"], len(block["text"]["text"].encode("utf-16-le")) // 2) for block in blocks
    ]
    if len(blocks) > 50 or not all(0 < size <= _LIMITS[kind] for kind, size in sizes):
        return "invalid_blocks"
    return "msg_blocks_too_long" if sum(size for _, size in sizes) > 13_000 else None


class Post(dict):
    @property
    def words(self):
        return "\n".join([self["text"], *(block["text"]["text"] for block in self["blocks"])])


class SlackServer:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.posts, self.refused, self.pings = [], [], 0
        # Answers to give before working again: (status, headers).
        self.script = []
        self.scopes = "chat:write,users:read.email"
        self._server = None

    def start(self):
        slack = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                raw = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                address = urlsplit(self.path)
                body = json.loads(raw) if raw[:1] == "{" else dict(parse_qsl(raw or address.query))
                status, answer, headers = slack.answer(address.path, body, self.headers)
                data = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def answer(self, path, body, headers):
        if path == "/ping":
            self.pings += 1
            return 200, "OK", {}
        if self.script and not path.endswith("lookupByEmail"):
            status, extra = self.script.pop(0)
            return (
                status,
                {"ok": False, "error": "ratelimited"} if status == 429 else "<html>",
                extra,
            )
        if path.startswith("/services/"):
            error = "no_service" if path != HOOK_PATH else self._post(body, "webhook")
            return (404, error, {}) if error else (200, "ok", {})
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 200, {"ok": False, "error": "invalid_auth"}, {}
        if path == "/api/auth.test":
            return 200, {"ok": True}, {"X-OAuth-Scopes": self.scopes}
        if path == "/api/users.lookupByEmail":
            user = USERS.get(body["email"])
            found = {"user": {"id": user}} if user else {"error": "users_not_found"}
            return 200, {"ok": bool(user), **found}, {}
        assert path == "/api/chat.postMessage"
        name = next((n for n, i in CHANNELS.items() if body["channel"] in (n, i)), None)
        if error := self._post(body, name) if name else "channel_not_found":
            return 200, {"ok": False, "error": error}, {}
        return 200, {"ok": True, "channel": CHANNELS[name], "ts": self.posts[-1]["ts"]}, {}

    def _post(self, body, channel):
        if fault := fault_in(body):
            self.refused.append(fault)
            return fault
        self.posts.append(Post(body, channel=channel, ts=f"1700000000.{len(self.posts):06}"))
        return None

    @property
    def channels(self):
        return sorted(post["channel"] for post in self.posts)

    def to(self, channel):
        return [post for post in self.posts if post["channel"] == channel]

    def settings(self, **finance):
        return {
            "slack": {"default_channel": "#data", "api_url": f"{self.url}/api/"},
            "domains": {
                "finance": {"channels": ["#finance"], "slack_group": "S0FIN"} | finance,
                "growth": {"channels": ["#growth"], "slack_group": "S0GRO"},
                "product": {"channels": ["#product"], "slack_group": "S0PRO"},
            },
        }


@contextmanager
def serving_slack():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLACK_BOT_TOKEN", TOKEN)
        server = SlackServer()
        server.start()
        yield server
        server.stop()
    assert server.refused == []
