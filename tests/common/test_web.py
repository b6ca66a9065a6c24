"""Access control. The application is called in process: no socket is opened, whatever address a request claims."""

import pytest
from fastapi.testclient import TestClient

from takeover.common.web import MAX_BODY_BYTES, create_app, create_listener, list_origins

LOCAL_ORIGIN = "http://127.0.0.1:8000"
NETWORK_ORIGIN = "http://192.0.2.1:8000"


@pytest.fixture
def app():
    app = create_app("secret")
    for path in ("/api", "/t/secret/api"):
        app.add_api_route(path, lambda: "ok", methods=["GET", "POST"])
    return app


@pytest.fixture
def local_client(app):
    return TestClient(app, LOCAL_ORIGIN, client=("127.0.0.1", 1))


def test_listener_uses_loopback_by_default():
    with create_listener(0, tablet=False) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        assert list_origins(listener) == [f"http://127.0.0.1:{port}"]


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [("/t/secret/api", 200), ("/shared/page.js", 200), ("/t/old/api", 403), ("/t", 403), ("/api", 403)],
)
def test_another_device_reaches_only_the_participant_pages(app, path, expected_status):
    client = TestClient(app, NETWORK_ORIGIN, client=("192.0.2.2", 1))
    assert client.get(path, headers={"host": "127.0.0.1:8000"}).status_code == expected_status


def test_same_origin_post_is_accepted(local_client):
    assert local_client.post("/api", json={}, headers={"origin": LOCAL_ORIGIN}).json() == "ok"


@pytest.mark.parametrize(
    ("headers", "body_bytes", "message"),
    [
        ({"origin": "http://other.example"}, 2, "Origin is http://other.example"),
        ({"host": "other.example:8000"}, 2, "only on the rig's own computer"),
        ({"content-type": "text/plain"}, 2, "Content-Type is text/plain"),
        ({}, MAX_BODY_BYTES + 1, "Content-Length is 100001 bytes"),
    ],
)
def test_invalid_post_is_rejected_with_its_reason(local_client, headers, body_bytes, message):
    response = local_client.post(
        "/api", content=" " * body_bytes, headers={"content-type": "application/json"} | headers
    )
    assert response.status_code == 403
    assert message in response.json()["detail"]


def test_pages_cannot_be_framed(local_client):
    assert "frame-ancestors 'none'" in local_client.get("/api").headers["content-security-policy"]


@pytest.mark.parametrize(("path", "message"), [("/t/old/", "link is not valid"), ("/missing", "no page at this")])
def test_error_is_html_for_a_navigation_and_json_for_a_script(local_client, path, message):
    page = local_client.get(path, headers={"accept": "text/html"})
    assert page.headers["content-type"].startswith("text/html")
    assert message in page.text
    assert message in local_client.get(path).json()["detail"]
