"""moto's S3 on loopback, which can go down, and can answer as other stores do."""

import io
import logging
import threading
import uuid

import requests
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tests.support.dev_server import free_port


def refusal(status, code):
    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)


class S3Server:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # Given each request first. An answer from it takes the place of moto's.
        self.intercept = lambda request: None
        self._moto = create_backend_app("s3")
        # S3 applies each request whole, and moto does so only one at a time.
        self._one_at_a_time = threading.Lock()
        self._server = None
        logging.getLogger("werkzeug").setLevel(logging.ERROR)

    @property
    def variables(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "key-for-the-tests",
            "AWS_SECRET_ACCESS_KEY": "secret-for-the-tests",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_MAX_ATTEMPTS": "1",
        }

    def _answer(self, environ, start_response):
        request = Request(environ)
        request.get_data()
        environ["wsgi.input"] = io.BytesIO(request.data)
        if (answer := self.intercept(request)) is None:
            with self._one_at_a_time:
                answer = Response.from_app(self._moto, environ, buffered=True)
        return answer(environ, start_response)

    def start(self):
        if self._server is None:
            self._server = make_server("127.0.0.1", self.port, self._answer, threaded=True)
            threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def new_bucket(self):
        name = f"b{uuid.uuid4().hex[:10]}"
        requests.put(f"{self.url}/{name}", timeout=60).raise_for_status()
        return f"s3://{name}"
