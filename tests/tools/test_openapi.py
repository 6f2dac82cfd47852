"""OpenAPI tools, against a FastAPI service on loopback."""

import json
import socket
import threading
from typing import Annotated

import pytest
import uvicorn
import yaml
from fastapi import Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel

from art import SetupError, Solver
from art.core.concurrency import run_sync
from art.tools.executor import run_single_tool

HEADERS = {"Authorization": "Bearer ${SHOP_KEY}", "X-User": "${context.user}"}


class Order(BaseModel):
    sku: str
    units: int = 1


def create_app(requests):
    def record_request(request: Request):
        if request.url.path != "/openapi.json":
            requests.append(request)

    app = FastAPI(dependencies=[Depends(record_request)], generate_unique_id_function=lambda route: route.name)

    @app.get("/v1/orders/{order_id}")
    def get_order(order_id: str, x_user: Annotated[str, Header()], tags: Annotated[list[str], Query()] = ()):
        if order_id == "missing":
            raise HTTPException(404, f"No such order for {requests[-1].headers['authorization']}.")
        return {"id": order_id, "user": x_user, "tags": tags}

    @app.post("/v1/orders")
    def create_order(order: Order):
        if order.sku == "crash":
            raise HTTPException(500, "The disk is full.")
        return order

    @app.delete("/v1/orders/{order_id}", status_code=204)
    def delete_order(order_id: str): ...

    @app.get("/v1/items")
    def list_items(last_page: int, page: int = 1, host: str = ""):
        link = {"Link": f'<{host}/v1/items?last_page={last_page}&page={page + 1}>; rel="next"'}
        return JSONResponse([page], headers=link if page < last_page else {})

    @app.get("/v1/stock")
    def get_stock(delay: str):
        return 12 if len(requests) > 1 else Response(status_code=429, headers={"Retry-After": delay})

    @app.get("/v1/moved")
    def get_moved():
        return RedirectResponse("/v1/items?last_page=1")

    @app.post("/v1/files", openapi_extra={"requestBody": {"content": {"multipart/form-data": {}}}})
    def upload_file(): ...

    return app


@pytest.fixture(scope="module")
def service():
    requests = []
    server = uvicorn.Server(uvicorn.Config(create_app(requests), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", requests
        server.should_exit = True
        thread.join()


@pytest.fixture
def requests(service):
    service[1].clear()
    return service[1]


@pytest.fixture
def api(service, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sesame")
    return {"spec": f"{service[0]}/openapi.json", "base_url": service[0], "headers": HEADERS}


def load_tools(api):
    return Solver(openapi={"shop": api}, shipped_tools=False).libraries.get_snapshot().tools


def call_operation(api, name, argument, user="u-1"):
    context = {"user": user} if user else None
    return run_sync(run_single_tool(load_tools(api), name, argument, lambda call: True, context))


def test_get_runs_and_post_needs_approval(script_solver, api, requests):
    solver = script_solver("Q1: [get_order] A-1", "Q2: [create_order] #1.id, 3", "Ans: #2.units", openapi={"shop": api})
    paused = solver.solve("Order 3 more of A-1.", context={"user": "u-1"})
    assert (paused.status, [request.method for request in requests]) == ("needs_approval", ["GET"])
    assert solver.resume(paused, approved=True, context={"user": "u-1"}).answer == "3"
    assert [request.headers["authorization"] for request in requests] == ["Bearer sesame"] * 2
    assert "sesame" not in solver.model.requests[-1].text


@pytest.mark.parametrize("text", ["a?b=c#d", "a b&c", "100%", "é+;"])
def test_arguments_stay_text(api, text):
    value = call_operation(api, "get_order", json.dumps({"order_id": text, "tags": [text, "x"]})).value
    assert value == {"id": text, "user": "u-1", "tags": [text, "x"]}


@pytest.mark.parametrize("text", ["..", "../stock", "%2e%2e", ""])
def test_path_argument_cannot_leave_its_segment(api, requests, text):
    assert "Wrong value for 'order_id'" in call_operation(api, "get_order", json.dumps({"order_id": text})).text
    assert requests == []


def test_model_cannot_override_configured_header(api):
    assert "no parameter 'x_user'" in call_operation(api, "get_order", "A-1, x_user=admin").text


@pytest.mark.parametrize("user", [None, "a\r\nX-Admin: 1"])
def test_invalid_context_sends_nothing(api, requests, user):
    assert "context needs 'user'" in call_operation(api, "get_order", "A-1", user).text
    assert requests == []


def test_context_value_cannot_name_environment_variable(api):
    assert call_operation(api, "get_order", "A-1", "${SHOP_KEY}").value["user"] == "${SHOP_KEY}"


def test_error_response_reaches_model_without_key(api):
    text = call_operation(api, "get_order", "missing").text
    assert text == 'HTTP 404 Not Found: {"detail":"No such order for Bearer ***."}'


def test_server_error_after_write_may_have_taken_effect(api):
    assert "may have taken effect" in call_operation(api, "create_order", "crash").text


def test_empty_response_reports_success(api):
    assert call_operation(api, "delete_order", "A-1").text == "Done (HTTP 204)."


def test_linked_pages_are_joined(api):
    assert call_operation(api, "list_items", "3").value == [1, 2, 3]
    assert call_operation(api, "list_items", "99").text.startswith("The result is incomplete")


def test_headers_stay_at_base_url(api, requests):
    other_origin = api["base_url"].replace("127.0.0.1", "localhost")
    assert call_operation(api, "list_items", f'2, host="{other_origin}"').text.startswith("The result is incomplete")
    assert call_operation(api, "get_moved", "").text == "HTTP 307 Temporary Redirect"
    assert len(requests) == 2


@pytest.mark.parametrize(("delay", "expected"), [("0", "12"), ("3600", "HTTP 429 Too Many Requests")])
def test_retry_after_is_obeyed_within_timeout(api, requests, delay, expected):
    assert call_operation(api, "get_stock", delay).text == expected


def test_bad_operations_are_named_and_others_work(api, write_file, caplog):
    document = create_app([]).openapi()
    document["paths"]["/v1/stock"]["get"]["parameters"][0]["in"] = "nowhere"
    project = write_file("art.toml", '[openapi.shop]\nspec = "api.yaml"\nbase_url = "' + api["base_url"] + '"').parent
    write_file("api.yaml", yaml.safe_dump(document))
    tools = Solver(project=project, shipped_tools=False).libraries.get_snapshot().tools
    assert run_sync(run_single_tool(tools, "list_items", "1")).value == [1]
    assert [message.split()[1] for message in caplog.messages] == ["upload_file", "get_stock"]
    assert not tools.keys() & {"upload_file", "get_stock"}


def test_operations_setting_selects_tools(api):
    assert list(load_tools(api | {"operations": ["get_order"], "prefix": "shop_"})) == ["shop_get_order"]
    with pytest.raises(SetupError, match=r"openapi\.shop\.operations: There is no operation named 'get_ordr'"):
        load_tools(api | {"operations": ["get_ordr"]})


def test_headers_require_base_url(api):
    with pytest.raises(SetupError, match="headers need base_url"):
        load_tools({"spec": api["spec"], "headers": HEADERS})


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not JSON or YAML"), ('swagger: "2.0"', "not an OpenAPI 3 document"), ("openapi: 3.1.0", "no 'paths'")],
)
def test_invalid_document_reports_setting_line(write_file, text, message):
    write_file("api.yaml", text)
    project = write_file("art.toml", '[openapi.shop]\nspec = "api.yaml"').parent
    with pytest.raises(SetupError, match=rf"art\.toml:2: openapi\.shop\.spec: .*{message}"):
        Solver(project=project).libraries.get_snapshot()
