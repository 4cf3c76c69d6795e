"""Servers on the loopback interface that play a web site, the Hugging Face Hub or S3."""

import contextlib
import re
import ssl
import subprocess
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials


@dataclass
class Request:
    path: str
    headers: Message


@dataclass
class Reply:
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Bytes, or pieces of them, which are sent as they come.
    body: object = b""


def redirect(location, status=302):
    return Reply(status, {"Location": location}, b"This has moved.")


def make_certificate(folder):
    """A file with a key, and a certificate for 127.0.0.1 that is its own authority."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout both.pem -out both.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "both.pem"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        request = Request(self.requestline.split()[1], self.headers)
        self.server.requests.append(request)
        reply = self.server.answer(request)
        is_whole = isinstance(reply.body, bytes)
        self.send_response(reply.status)
        length = {"Content-Length": len(reply.body)} if is_whole else {}
        for name, value in (length | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):  # The client may have had enough.
            for piece in [reply.body] if is_whole else reply.body:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Replies with `answer(request)`, and keeps the requests."""

    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.answer = answer
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


def s3_error(status, code, fields="", headers=None):
    body = f'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>{code}</Code>{fields}</Error>'
    return Reply(status, headers or {}, body.encode())


def signer_of(request):
    """The key's ID, the region and the session token of a request that botocore would have signed
    in the same way, or None for an anonymous one. A key's secret is `secret/` and its ID."""
    if "Authorization" not in request.headers:
        assert not [name for name in request.headers if name.lower().startswith("x-amz-")]
        return None
    form = r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/([\w-]+)/s3/aws4_request, ?"
    form += r"SignedHeaders=(\S+), ?Signature=(\w+)"
    key, region, names, signature = re.fullmatch(form, request.headers["Authorization"]).groups()
    needed = {name for name in map(str.lower, request.headers) if name.startswith("x-amz-")}
    assert needed | {"host", "x-amz-content-sha256"} <= set(names.split(";"))

    signed = {name: request.headers[name] for name in names.split(";")}
    again = AWSRequest("GET", f"https://{signed['host']}{request.path}", signed)
    again.context["timestamp"] = signed["x-amz-date"]
    auth = S3SigV4Auth(Credentials(key, f"secret/{key}"), "s3", region)
    assert signed["x-amz-content-sha256"] == auth.payload(again)
    text = auth.string_to_sign(again, auth.canonical_request(again))
    assert signature == auth.signature(text, again)
    return key, region, request.headers["x-amz-security-token"]
