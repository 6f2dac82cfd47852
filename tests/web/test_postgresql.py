"""A team's server over a real PostgreSQL database with a row filter."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from database_servers import PASSWORD, start_postgresql

USER_COUNT = 50


@pytest.fixture(scope="module")
def database_url():
    with start_postgresql() as server:
        script = f"CREATE TABLE sales AS SELECT 'rep' || n AS rep, n AS amount FROM generate_series(1, {USER_COUNT}) n"
        yield server.get_url(server.create_database(script))


def build_reply(request):
    return "Ans: #1" if '"amount":' in request.text else "Q1: [sql] SELECT rep, amount FROM sales"


def test_concurrent_keys_see_only_their_rows_and_runs(start_server, database_url, write_file, monkeypatch):
    numbers = range(1, USER_COUNT + 1)
    key_template = '[serve.keys.rep{0}]\nkey_env = "KEY_{0}"\nrole = "ask"\ncontext = {{ user = "rep{0}" }}\n'
    write_file("art.toml", "".join(map(key_template.format, numbers)))
    write_file("definitions.toml", '[tables.sales]\nrow_filter = "rep = :user"\n')
    for number in numbers:
        monkeypatch.setenv(f"KEY_{number}", f"secret-{number}")
    client = start_server(build_reply, databases=[database_url], concurrency=16, queue_size=USER_COUNT)

    def ask_as_user(number):
        headers = {"Authorization": f"Bearer secret-{number}"}
        if number % 2:
            return client.post("/v1/solve", json={"question": "List the sales."}, headers=headers).json()
        body = {"messages": [{"role": "user", "content": "List the sales."}]}
        return client.post("/v1/chat/completions", json=body, headers=headers).json()["art"]

    with ThreadPoolExecutor(USER_COUNT) as pool:
        runs = list(pool.map(ask_as_user, numbers))
    for number, run in zip(numbers, runs, strict=True):
        assert run["table"]["rows"] == [[f"rep{number}", number]]
        runs_page = client.get("/runs", headers={"Authorization": f"Bearer secret-{number}"}).text
        assert re.findall(r'href="run\?id=(\w+)', runs_page) == [run["id"]]


def test_added_database_password_is_not_stored(start_server, database_url, project):
    client = start_server()
    rejected_response = client.post("/data/database", json={"url": database_url.replace(PASSWORD, "mistyped")})
    assert (rejected_response.status_code, "mistyped" in rejected_response.text) == (400, False)
    assert "databases" not in (project / "art.toml").read_text()

    response = client.post("/data/database", json={"url": database_url})
    assert client.get("/data/row-count?table=sales").json() == {"row_count": USER_COUNT}
    assert "${ART_DATABASE_PASSWORD}" in (project / "art.toml").read_text()
    assert PASSWORD not in response.text + client.get("/data").text + (project / "art.toml").read_text()
