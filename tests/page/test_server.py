"""Who the page's server answers, and what it hands out. Every request goes to the test's own server."""

import io
import socket
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from PIL import Image

from fewlabel.errors import FewlabelError
from fewlabel.page.server import serve


def test_only_the_holder_of_the_token_gets_anything(serving):
    served = serving()
    port, token = urlsplit(served.address).port, urlsplit(served.address).path.strip("/")
    origin, first = f"http://127.0.0.1:{port}", served.loop.page().items[0].id
    listening = [one.laddr for one in psutil.Process().net_connections() if one.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]

    def statuses(base, **headers):
        answer = {"answers": {first: "apple"}, "submission": "one"}
        gets = ["", "static/app.js", f"pictures/{first}/small"]
        replies = [requests.get(base + path, headers=headers) for path in gets]
        replies += [requests.post(f"{base}api/answer", json=answer, headers=headers)]
        return {reply.status_code for reply in replies}

    for wrong in "", f"{token[:-1]}/", f"{token}x/", "é/", f"x/{token}/":
        assert statuses(f"{origin}/{wrong}") == {403}
    for host in "example.test", f"example.test:{port}", "127.0.0.1.example.test", "localhost@example.test":
        assert statuses(served.address, Host=host) == {403}
    for other in "http://example.test", "null", f"http://127.0.0.1:{port + 1}", f"https://127.0.0.1:{port}":
        assert statuses(served.address, Origin=other) == {403}
    assert served.loop.status().asked == 0

    assert statuses(served.address, Host="localhost:9000", Origin="http://localhost:9000") == {200}  # as in a tunnel
    assert statuses(served.address, Origin=origin) == {200}
    assert served.loop.status().asked == 1  # though it was sent twice
    assert requests.get(served.address.rstrip("/")).url == served.address

    assert token not in served.ticket
    assert requests.get(served.ticket).status_code == 403  # the fixture has used it
    headers = requests.get(served.address).headers
    assert "default-src 'none'; script-src 'self'" in headers["Content-Security-Policy"]
    assert "Set-Cookie" not in headers


def test_images_go_by_id_and_bad_requests_change_nothing(serving):
    served = serving()
    first = served.loop.page().items[0].id
    assert Image.open(io.BytesIO(requests.get(f"{served.address}pictures/{first}/original").content)).size == (192, 192)
    by_path = [f"pictures/{served.loop.key(first)}/small", "answers.sqlite", "static/..%2Fguard.py", "labels.csv"]
    for path in *by_path, f"pictures/{first}/huge", "pictures/-1/small", f"pictures/{10**30}/small", "api/key":
        assert requests.get(served.address + path).status_code in (400, 404), path

    for verb, arguments in [
        ("answer", {"answers": {first: "no such class"}, "submission": "a"}),
        ("answer", {"answers": {first: "apple", 10**30: "apple"}, "submission": "b"}),
        ("answer", {"answers": ["apple"]}),
        ("browse", {"shelf": "everything"}),
        ("set_goal", {"goal": {"kind": "accuracy", "level": 7}}),
        ("add_class", {"name": " "}),
    ]:
        reply = served.call(verb, **arguments)
        assert (reply.status_code, bool(reply.json()["error"])) == (400, True), arguments
    assert requests.post(f"{served.address}api/answer", data="[").status_code == 400
    assert served.call("add_class", name="x" * 1_000_001).status_code == 413
    assert requests.get(f"{served.address}api/undo").status_code == 405
    assert served.loop.status().asked == 0

    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(FewlabelError, match="another --port"):
        serve(served.loop, taken.getsockname()[1])
