import pytest

from art.web.middleware import MAX_BODY_BYTES


@pytest.fixture
def anonymous_client(start_server):
    client = start_server(lambda _: "Ans: 1")
    del client.headers["Authorization"]
    return client


def test_only_health_check_is_public(anonymous_client):
    pages = ["/", "/runs", "/tasks", "/task?name=a", "/tools", "/reports", "/docs", "/static/page.js", "/none"]
    assert {anonymous_client.get(path).status_code for path in [*pages, "/openapi.json", "/v1/models", "/?key="]} == {
        401
    }
    post_paths = ["/v1/solve", "/v1/chat/completions", "/draft/save", "/task/file", "/tools/run", "/enter"]
    assert {anonymous_client.post(path, json={}).status_code for path in post_paths} == {401}
    for header_value in ("Bearer", "Bearer the-ke", "Basic the-key", "Bearer clé"):
        assert anonymous_client.get("/v1/models", headers={"Authorization": header_value.encode()}).status_code == 401
    assert anonymous_client.get("/health").status_code == 200


@pytest.mark.parametrize("method", ["link", "form"])
def test_sign_in_cookie_does_not_contain_key(anonymous_client, method):
    key = {"key": anonymous_client.key}
    response = anonymous_client.get("/", params=key) if method == "link" else anonymous_client.post("/enter", data=key)
    base_path = response.headers["location"]
    cookie = response.headers["set-cookie"]
    assert (response.status_code, "HttpOnly" in cookie, anonymous_client.key in base_path + cookie) == (
        303,
        True,
        False,
    )
    assert anonymous_client.get(f"{base_path}runs").status_code == 200


def test_session_requires_cookie_and_current_base_path(anonymous_client, start_server):
    response = anonymous_client.get("/", params={"key": anonymous_client.key})
    base_path = response.headers["location"]
    cookie = {"Cookie": response.headers["set-cookie"].partition(";")[0]}
    anonymous_client.cookies.clear()
    assert anonymous_client.get(base_path, headers=cookie).status_code == 200
    assert (
        anonymous_client.get(base_path).status_code,
        anonymous_client.get("/v1/models", headers=cookie).status_code,
    ) == (401, 401)
    assert start_server().get(base_path, headers=cookie | {"Authorization": ""}).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "Art.Example", "Origin": "https://art.example"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example:9000"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_foreign_host_or_origin_is_rejected(start_server, headers, status):
    response = start_server(allowed_hosts=["art.example"]).get("/runs", headers=headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("has_content_length", [True, False])
@pytest.mark.parametrize("path", ["/v1/solve", "/enter"])
def test_oversized_body_returns_413(start_server, path, has_content_length):
    body = b"x" * (MAX_BODY_BYTES + 1)
    response = start_server().post(path, content=body if has_content_length else iter([body]))
    assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


def test_content_security_policy_restricts_scripts_and_frames(start_server):
    policy = start_server().get("/").headers["content-security-policy"]
    assert all(
        rule in policy for rule in ("default-src 'none';", "script-src 'self' 'sha256-", "frame-ancestors 'none'")
    )
