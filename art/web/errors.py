"""Exceptions as HTTP responses: OpenAI's JSON error format for API clients, and an HTML page for browsers."""

from pathlib import Path
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from art.core.errors import ArtError, ContextError, FileError, ModelError, SetupError
from art.improve.data_sources import DuplicateFileError
from art.library.directory import TASK_FILE_SUFFIX
from art.library.editor import DuplicateInputError, StaleFileError
from art.project.approvals import ApprovalNotFoundError
from art.web.responses import JsonResponse, render_page

_ERROR_MAPPINGS: tuple[tuple[type[ArtError], int, str], ...] = (
    (ApprovalNotFoundError, 404, "no_such_call"),
    (DuplicateInputError, 409, "same_input"),
    (DuplicateFileError, 409, "file_exists"),
    (StaleFileError, 409, "stale"),
    (SetupError, 400, "invalid_request"),
    (ContextError, 400, "context_length_exceeded"),
    (ModelError, 502, "model_error"),
)
"""Each exception type with its status code and error code. The first match applies."""


class ApiError(ArtError):
    """An error with an HTTP `status_code` and a machine-readable `code`. `details` are extra fields of its JSON."""

    def __init__(self, status_code: int, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.code = code
        self.details = details

    def to_dict(self) -> dict[str, Any]:
        error_type = "server_error" if self.status_code >= 500 else "invalid_request_error"
        return {"message": str(self), "type": error_type, "code": self.code, **self.details}


def to_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case FileError():
            path = Path(error.path)
            if not path.is_absolute():  # A relative path is the placeholder for text from the request's body.
                return ApiError(400, "invalid_text", f"Line {error.line}: {error.problem}", line=error.line)
            location = {"task": path.stem, "line": error.line} if path.suffix.lower() == TASK_FILE_SUFFIX else {}
            return ApiError(500, "broken_file", str(error), **location)
        case HTTPException():
            return ApiError(error.status_code, "invalid_request", f"{error.detail}. /docs lists the endpoints.")
        case RequestValidationError():
            return ApiError(400, "invalid_request", _describe_validation_error(error.errors()[0]))
    for error_type, status_code, code in _ERROR_MAPPINGS:
        if isinstance(error, error_type):
            return ApiError(status_code, code, str(error))
    return ApiError(500, "internal_error", f"{type(error).__name__}: {error}")


async def build_error_response(request: Request, error: Exception) -> Response:
    api_error = to_api_error(error)
    status_code = api_error.status_code
    if "text/html" in request.headers.get("accept", ""):
        response = render_page("sign_in" if status_code == 401 else "error", status_code, error=api_error.to_dict())
    else:
        response = JsonResponse({"error": api_error.to_dict()}, status_code)
    if status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    # OpenAI's clients retry a failed request by default, which could repeat a tool's side effect.
    response.headers.update({"Retry-After": "1"} if status_code == 429 else {"X-Should-Retry": "false"})
    return response


def _describe_validation_error(details: Any) -> str:
    location = ".".join(map(str, details["loc"][1:]))
    if details["type"] == "json_invalid":
        return f"The body is not JSON: {details['ctx']['error']} at character {location}."
    if not location:
        return "The body must be a JSON object, sent with 'Content-Type: application/json'."
    if details["type"] == "extra_forbidden":
        return f"There is no field '{location}'. /docs lists them."
    return f"{location}: {details['msg']}."
