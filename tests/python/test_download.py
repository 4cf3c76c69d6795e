"""URLs in place of paths, against servers that the tests start on the loopback interface."""

import gzip
import itertools
import json
import os
import pty
import re
import signal
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import BUILD, failure, taper
from huggingface_hub import hf_hub_url
from huggingface_hub.utils import parse_hf_uri
from servers import Reply, Server, make_certificate, redirect, s3_error, signer_of

HUB_FILE = "hf://owner/name/m.pte"
OBJECT = "s3://bucket/m.pte"
KEYS = {"AWS_ACCESS_KEY_ID": "ENV", "AWS_SECRET_ACCESS_KEY": "secret/ENV"}


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("certificate"))


class Site:
    """A user who has no settings but `variables`, and a server that stands for every service."""

    def __init__(self, program, certificate):
        self.file = Reply(body=program.read_bytes())
        self.report = json.loads(taper("inspect", program, "--json").stdout)
        self.certificate = certificate
        self.servers = []
        self.server = self.serve()
        self.url = self.server.url
        self.requests = self.server.requests
        Path("tmp").mkdir()
        self.variables = {
            "HOME": str(Path.cwd()),
            "TMPDIR": "tmp",
            "SSL_CERT_FILE": str(certificate),
            "HF_ENDPOINT": self.url,
            "AWS_ENDPOINT_URL": self.url,
            # Even a fault in taper then keeps a request on this machine.
            "all_proxy": self.serve(secure=False).url,
            "no_proxy": "127.0.0.1",
        }

    def serve(self, secure=True):
        self.servers.append(Server(lambda _: self.file, self.certificate if secure else None))
        return self.servers[-1]

    def replies(self, *replies):
        """Gives these in turn, and then the file."""
        queue = iter(replies)
        self.server.answer = lambda _: next(queue, self.file)

    def fetch(self, url, **variables):
        """Checks that the program arrives, and returns the server's last request."""
        done = taper("inspect", url, "--json", env=self.variables | variables)
        assert json.loads(done.stdout)["methods"] == self.report["methods"]
        assert done.stderr == ""
        assert not list(Path("tmp").iterdir())
        return self.requests[-1] if self.requests else None

    def failure(self, url, **variables):
        message = failure("inspect", url, "--json", env=self.variables | variables)
        assert not list(Path("tmp").iterdir())
        return message

    def start(self, url, **options):
        command = [BUILD / "taper", "inspect", url, "--json"]
        return subprocess.Popen(command, env=self.variables, stdout=subprocess.DEVNULL, **options)


@pytest.fixture
def site(program, certificate):
    site = Site(program, certificate)
    yield site
    for server in site.servers:
        server.stop()


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


# The web


@pytest.mark.parametrize("path", ["/m.pte?a=b%2Fc", "/", "/..", "/..%2F..%2Fm", "/" + "n" * 300])
def test_a_file_arrives_whatever_it_is_called(site, path):
    request = site.fetch(site.url + path, HF_TOKEN="token", **KEYS)
    assert request.path == path
    assert "Authorization" not in request.headers
    assert list(Path().iterdir()) == [Path("tmp")]


def test_every_kind_of_redirect_is_followed(site):
    other = site.serve()
    hops = {301: "/a/b/c", 302: "../d?e", 303: "f g", 307: f"{site.url}/h", 308: f"{other.url}/i"}
    site.replies(*(redirect(location, status) for status, location in hops.items()))
    site.fetch(f"{site.url}/m.pte")
    paths = [request.path for request in site.requests + other.requests]
    assert paths == ["/m.pte", "/a/b/c", "/a/d?e", "/a/f%20g", "/h", "/i"]


def test_a_redirect_may_leave_a_space_unescaped(site):
    site.replies(redirect(f"{site.url}/a b/é.pte?c=d%20e".encode().decode("latin-1")))
    assert site.fetch(site.url).path.lower() == "/a%20b/%c3%a9.pte?c=d%20e"


def test_a_file_that_is_stored_compressed_is_decoded(site):
    site.replies(Reply(200, {"Content-Encoding": "gzip"}, gzip.compress(site.file.body)))
    site.fetch(OBJECT, **KEYS)
    site.server.answer = lambda _: Reply(200, {"Content-Encoding": "aws-chunked"}, site.file.body)
    site.fetch(OBJECT, **KEYS)


def test_a_busy_server_is_asked_again(site):
    site.replies(Reply(408), *(Reply(status, {"Retry-After": 0}) for status in (429, 503)))
    site.fetch(HUB_FILE)
    for wait, requests in [(0, 6), (3600, 1)]:
        site.requests.clear()
        site.server.answer = lambda _, wait=wait: Reply(429, {"Retry-After": wait})
        assert "429: it has had too many requests" in site.failure(HUB_FILE)
        assert len(site.requests) == requests


def broken(body, count, start=0, **headers):
    """A reply for the bytes from `start`, which breaks off after `count` of them."""
    headers = {"ETag": '"1"', "Content-Length": len(body) - start} | headers
    if start:
        headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
    return Reply(206 if start else 200, headers, body[start : start + count])


def test_a_download_goes_on_from_where_it_broke_off(site):
    body = site.file.body
    starts = range(0, len(body), len(body) // 8)
    site.replies(*(broken(body, starts.step, start) for start in starts))
    site.fetch(OBJECT, **KEYS)
    ranges = [request.headers["Range"] for request in site.requests]
    assert ranges == [None] + [f"bytes={start}-" for start in starts[1:]]
    assert {signer_of(request)[0] for request in site.requests} == {"ENV"}


def test_a_download_starts_again_unless_the_rest_fits(site):
    old, packed = bytes(len(site.file.body)), gzip.compress(site.file.body)
    for replies, last_range in [
        ([broken(old, 100)], "bytes=100-"),  # The server ignores the range.
        ([broken(old, 100), broken(site.file.body, len(old), 100, ETag='"2"')], None),
        ([broken(old, 100), broken(old, len(old), 50)], None),
        ([broken(old, 100), Reply(416)], None),
        ([broken(packed, len(packed) // 2, **{"Content-Encoding": "gzip"})], None),
    ]:
        site.replies(*replies)
        assert site.fetch(HUB_FILE).headers["Range"] == last_range


def test_redirects_stay_encrypted_and_come_to_an_end(site, program):
    plain = site.serve(secure=False)
    site.replies(redirect(f"{plain.url}/m.pte"), redirect(program.as_uri()))
    assert "not encrypted" in site.failure(site.url)
    assert plain.requests == []
    assert "not an https:// URL" in site.failure(site.url)
    site.server.answer = lambda _: redirect("/again")
    assert "redirected more than 20 times" in site.failure(site.url)
    site.fetch(f"{plain.url}/m.pte")


def test_a_server_must_be_trusted(site, certificate):
    assert "set SSL_CERT_FILE" in site.failure(site.url, SSL_CERT_FILE="")
    assert site.requests == []
    site.fetch(site.url, SSL_CERT_FILE="", CURL_CA_BUNDLE=str(certificate))
    site.fetch(OBJECT, SSL_CERT_FILE="", AWS_CA_BUNDLE=str(certificate))


def test_failures_are_explained_without_secrets(site):
    url = site.url.replace("//", "//me:hidden@") + "/m.pte?signature=hidden"
    site.replies(
        Reply(404, body=site.file.body),
        Reply(503, body=itertools.repeat(b"endless" * 1000)),
        Reply(200, {"Content-Length": 10**6}, site.file.body),
        Reply(206, body=site.file.body),
        Reply(body=b"<!DOCTYPE html>"),
    )
    start = f"error: cannot download {site.url}/m.pte: "
    assert site.failure(url) == start + "the server answered 404: there is no such file\n"
    assert site.requests[0].headers["Authorization"] == "Basic bWU6aGlkZGVu"
    assert "503: it failed, so try again later" in site.failure(url)
    assert re.match(re.escape(start) + ".* bytes (remaining|missing)", site.failure(url))
    assert "answered 206" in site.failure(url)
    assert "m.pte: it is a web page" in site.failure(url)
    assert "cannot make a folder in absent" in site.failure(url, TMPDIR="absent")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("gs://bucket/m.pte", "taper takes https://"),
        ("https://", "not a valid URL"),
        ("hf://owner/name", "OWNER/NAME[@REVISION]/PATH"),
        ("hf://datasets/owner/name/folder/", "does not name a file"),
        ("hf://owner/name@/m.pte", "does not name a file"),
        ("hf://owner/name@refs/pr/1", "does not name a file"),
        ("hf://buckets/owner/name@main/m.pte", "no revisions"),
        ("s3://bucket", "s3://BUCKET/KEY"),
        ("s3://a?b/m.pte", "s3://BUCKET/KEY"),
    ],
)
def test_a_malformed_url_is_refused_unsent(site, url, message):
    assert message in site.failure(url)
    assert site.requests == []


def test_a_terminal_sees_progress(site):
    size, is_shown = len(site.file.body), threading.Event()

    def in_two_halves():
        yield site.file.body[: size // 2]
        is_shown.wait(60)
        yield site.file.body[size // 2 :]

    site.replies(redirect("/elsewhere"), Reply(200, {"Content-Length": size}, in_two_halves()))
    screen, terminal = pty.openpty()
    with site.start(f"{site.url}/m%1B.pte", stderr=terminal) as process:
        os.close(terminal)
        shown = os.read(screen, 1000)
        is_shown.set()
        while not shown.endswith(b"\n"):
            shown += os.read(screen, 1000)
    os.close(screen)
    assert process.returncode == 0
    shares = re.findall(r"\rm\\x1b\.pte  .*? of .*? \((\d+)%\), .*?/s", shown.decode())
    assert (shares[0], shares[-1]) == (str(100 * (size // 2) // size), "100")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_download_leaves_nothing(site, sent):
    has_begun, has_ended = threading.Event(), threading.Event()

    def stalling():
        yield site.file.body[:100]
        has_begun.set()
        has_ended.wait(60)

    site.replies(Reply(body=stalling()))
    # A shell starts a background job with SIGINT ignored.
    with site.start(site.url, preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL)) as process:
        assert has_begun.wait(60)
        assert list(Path("tmp").iterdir())
        process.send_signal(sent)
        assert process.wait(20) == -sent
    has_ended.set()
    assert not list(Path("tmp").iterdir())


# The Hugging Face Hub


@pytest.mark.parametrize(
    "location",
    [
        "owner/name/m.pte",
        "models/owner/name@v1.0/a/b/m.pte",
        "datasets/owner/name@refs/pr/12/m.pte",
        "spaces/owner/name@refs/convert/x-1/m.pte",
        "kernels/owner/name@feature%2Fé/m.pte",
        "owner/name@refs/m.pte",
        "owner/datasets/a b@1#?%20é.pte",
    ],
)
def test_the_hub_is_asked_as_its_own_library_asks(site, location):
    uri = parse_hf_uri(f"hf://{location}")
    expected = hf_hub_url(
        uri.id, uri.path_in_repo, repo_type=uri.type, revision=uri.revision, endpoint=site.url
    )
    request = site.fetch(f"hf://{location}", HF_ENDPOINT=f"{site.url}/")
    assert site.url + request.path == expected
    assert "Authorization" not in request.headers


def test_a_bucket_of_the_hub_has_no_revision(site):
    assert site.fetch("hf://buckets/a/b/c/m.pte").path == "/buckets/a/b/resolve/c/m.pte"


def test_the_token_comes_from_the_first_place_that_has_one(site):
    variables = {}
    for name, value, file in [
        ("HOME", str(Path.cwd()), ".cache/huggingface/token"),
        ("XDG_CACHE_HOME", "cache", "cache/huggingface/token"),
        ("HF_HOME", "~/hub", "hub/token"),
        ("HF_TOKEN_PATH", "file", "file"),
        ("HUGGING_FACE_HUB_TOKEN", "hf_HUGGING_FACE_HUB_TOKEN", None),
        ("HF_TOKEN", " hf_HF_TOKEN\n", None),
    ]:
        variables[name] = value
        if file:
            write(file, f"hf_{name}\r\n")
        assert site.fetch(HUB_FILE, **variables).headers["Authorization"] == f"Bearer hf_{name}"
    assert "Authorization" not in site.fetch(HUB_FILE, HF_HUB_DISABLE_IMPLICIT_TOKEN="1").headers
    assert "line break" in site.failure(HUB_FILE, HF_TOKEN="one\ntwo")


def test_a_profile_gives_its_own_token_or_none(site):
    write("hub/token", "hf_default")
    write("hub/stored_tokens", "[work]\nhf_token = a\n\n[oauth-work]\nhf_token = hf_%work\n")
    variables = {"HF_HOME": "hub", "HF_TOKEN": "hf_other"}
    for profile, sent in [("work", "Bearer hf_%work"), ("absent", None), ("", "Bearer hf_other")]:
        assert (
            site.fetch(HUB_FILE, HF_PROFILE=profile, **variables).headers["Authorization"] == sent
        )
    site.replies(Reply(401))
    assert "set HF_PROFILE" in site.failure(HUB_FILE, HF_PROFILE="absent", **variables)


def test_the_token_follows_a_renamed_repository_but_not_to_the_store(site):
    store = site.serve()
    site.replies(redirect("/new/name/resolve/main/m.pte", 307), redirect(f"{store.url}/blob?sig=1"))
    site.fetch(HUB_FILE, HF_TOKEN="token")
    sent = [request.headers["Authorization"] for request in site.requests + store.requests]
    assert sent == ["Bearer token", "Bearer token", None]


def test_the_refusals_of_the_hub_say_what_to_do(site):
    for status, code, token, advice in [
        (401, "RepoNotFound", "", "if it is private, set HF_TOKEN"),
        (404, "RepoNotFound", "token", "your token may read it"),
        (403, "GatedRepo", "token", "accept the repository's terms"),
        (404, "RevisionNotFound", "", "check the revision"),
        (404, "EntryNotFound", "", "check the file's path"),
    ]:
        site.replies(Reply(status, {"X-Error-Code": code, "X-Error-Message": "No\x1b[2J"}))
        message = site.failure(HUB_FILE, HF_TOKEN=token)
        assert f"{HUB_FILE}: the server answered {status}: No\\x1b[2J" in message
        assert advice in message
    site.requests.clear()
    assert "HF_HUB_OFFLINE" in site.failure(HUB_FILE, HF_HUB_OFFLINE="True")
    assert site.requests == []


# S3


@pytest.mark.parametrize("key", ["m.pte", "a b/é+=&?#%41~*:@.pte", "/a//../m.pte"])
def test_an_object_is_signed_for_as_botocore_would(site, key):
    request = site.fetch(f"s3://my.bucket/{key}", **KEYS)
    assert request.path == f"/my.bucket/{quote(key)}"
    assert signer_of(request) == ("ENV", "us-east-1", None)


def test_without_keys_a_request_is_anonymous(site):
    assert signer_of(site.fetch(OBJECT)) is None
    site.replies(s3_error(403, "AccessDenied"), s3_error(404, "NoSuchKey"))
    assert re.search("403: AccessDenied\n.*was anonymous", site.failure(OBJECT))
    assert "404: NoSuchKey" in site.failure(OBJECT, **KEYS)


def test_keys_and_regions_come_from_the_environment_and_then_a_profile(site):
    token = "t/+" * 700 + "=="
    write(
        ".aws/credentials",
        f"""
# Keys
[default]
aws_access_key_id=FILE
aws_secret_access_key=secret/FILE
[my work]\r
  AWS_ACCESS_KEY_ID = WORK\r
  aws_secret_access_key = secret/WORK\r
  aws_session_token = {token}\r
""",
    )
    write(
        ".aws/config",
        """
[default]
aws_access_key_id = LOSER
aws_secret_access_key = secret/LOSER
aws_session_token = loser
region = eu-west-1
sts =
  region = nested-1
[profile "my work"] ; remark
s3 =
  max_concurrent_requests = 2
region = ap-south-1
[profile config]
aws_access_key_id = CONFIG
aws_secret_access_key = secret/CONFIG
[profile role]
role_arn = arn:aws:iam::123456789012:role/reader
source_profile = role
aws_access_key_id = BASE
aws_secret_access_key = secret/BASE
""",
    )
    write("other", "[default]\naws_access_key_id = OTHER\naws_secret_access_key = secret/OTHER")
    elsewhere = {"AWS_SHARED_CREDENTIALS_FILE": "other", "AWS_CONFIG_FILE": "/dev/null"}
    for variables, signer in [
        ({}, ("FILE", "eu-west-1", None)),
        ({"AWS_PROFILE": "my work"}, ("WORK", "ap-south-1", token)),
        ({"AWS_PROFILE": "config"}, ("CONFIG", "us-east-1", None)),
        ({"AWS_PROFILE": "role"}, None),
        (KEYS | {"AWS_PROFILE": "my work"}, ("ENV", "ap-south-1", None)),
        (KEYS | {"AWS_SESSION_TOKEN": "t", "AWS_DEFAULT_REGION": "b"}, ("ENV", "b", "t")),
        ({"AWS_REGION": "a", "AWS_DEFAULT_REGION": "b"}, ("FILE", "a", None)),
        (elsewhere, ("OTHER", "us-east-1", None)),
    ]:
        assert signer_of(site.fetch(OBJECT, **variables)) == signer


def test_the_most_specific_endpoint_is_used(site):
    variables = {"AWS_ENDPOINT_URL": ""}
    config = f"[default]\nendpoint_url = {site.url}/profile/\n"
    write(".aws/config", config)
    assert site.fetch(OBJECT, **variables).path == "/profile/bucket/m.pte"
    config += f"services = mine\n[services mine]\ns3 =\n  endpoint_url = {site.url}/service\n"
    write(".aws/config", config + f"sts =\n  endpoint_url = {site.url}/sts\n")
    assert site.fetch(OBJECT, **variables).path == "/service/bucket/m.pte"
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        variables[name] = f"{site.url}/{name}"
        assert site.fetch(OBJECT, **variables).path == f"/{name}/bucket/m.pte"


def test_broken_settings_are_refused_unsent(site):
    assert "profile absent is in neither" in site.failure(OBJECT, AWS_PROFILE="absent")
    assert "not its secret access key" in site.failure(OBJECT, AWS_ACCESS_KEY_ID="ENV")
    assert "not the name of a region" in site.failure(OBJECT, AWS_REGION="a/b")
    assert "not an https:// URL" in site.failure(OBJECT, AWS_ENDPOINT_URL="127.0.0.1")
    write(".aws/credentials", "[default]\nhidden\n")
    message = site.failure(OBJECT)
    assert re.search(r"line 2 of \S+credentials", message)
    assert "hidden" not in message
    assert site.requests == []


@pytest.mark.parametrize(
    "reply",
    [
        s3_error(301, "PermanentRedirect", headers={"x-amz-bucket-region": "eu-north-1"}),
        s3_error(400, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>"),
        Reply(307, {"X-Amz-Bucket-Region": "eu-north-1", "Location": "/elsewhere"}),
    ],
)
def test_a_request_to_the_wrong_region_is_signed_again(site, reply):
    site.replies(reply)
    site.fetch(OBJECT, **KEYS)
    assert [signer_of(request)[1] for request in site.requests] == ["us-east-1", "eu-north-1"]
    site.server.answer = lambda _: s3_error(301, "PermanentRedirect")
    assert "set AWS_REGION" in site.failure(OBJECT, **KEYS)


def test_keys_follow_a_redirect_only_on_their_own_server(site):
    other = site.serve()
    site.replies(redirect("/moved/m.pte", 307), redirect(f"{other.url}/m.pte", 307))
    site.fetch(OBJECT, AWS_SESSION_TOKEN="t", **KEYS)
    signers = [signer_of(request) for request in site.requests + other.requests]
    assert signers == [("ENV", "us-east-1", "t"), ("ENV", "us-east-1", "t"), None]
