"""Translation of exceptions to HTTP status codes and one-line JSON messages."""

import logging
import traceback

import fastapi
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from ticketsearch.database.timeouts import QUERY_CANCELED_SQLSTATE
from ticketsearch.errors import DatabaseError, InputError, ModelError, SchemaError, TicketSearchError
from ticketsearch.models.ticket import sanitize_text

logger = logging.getLogger("ticketsearch")

# By SQLSTATE or its class: data exception, constraint violation, missing privilege, program limit.
_HTTP_STATUS_BY_SQLSTATE = {"22": 422, "23": 409, "42501": 403, "54": 422}
_READ_ONLY_SQLSTATE = "25006"
_DEFAULT_CODE_BY_STATUS = {
    401: "invalid_token",
    403: "forbidden",
    500: "internal_error",
    503: "database_unavailable",
}


class ApiError(fastapi.HTTPException):
    """An HTTP error with the `code` for the Error-Code header, by which the page selects a translation."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, message)
        self.code = code


def build_error_response(error: Exception) -> JSONResponse:
    """Return the response for `error`. An unexpected exception is logged and becomes status 500."""
    status, message = _describe_error(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    headers["Error-Code"] = _get_error_code(error, status)
    return JSONResponse({"error": " ".join(sanitize_text(message).split())}, status, headers)


def _get_error_code(error: Exception, status: int) -> str:
    match error:
        case ApiError():
            return error.code
        case SchemaError():
            return "schema_mismatch"
        case ModelError():
            return "model_unavailable"
        case DatabaseError() if error.sqlstate == _READ_ONLY_SQLSTATE:
            return "read_only"
        case DatabaseError() if error.sqlstate == QUERY_CANCELED_SQLSTATE:
            return "timeout"
    return _DEFAULT_CODE_BY_STATUS.get(status, "invalid_request")


def _describe_error(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException(status_code=404, detail="Not Found"):
            return 404, "Unknown path; openapi.json lists the available paths."
        case HTTPException(status_code=405):
            return 405, "Method not allowed; openapi.json lists the methods of each path."
        case HTTPException():
            return error.status_code, f"{error.detail.rstrip('.')}."
        case RequestValidationError():
            detail = error.errors()[0]
            if detail["type"] == "json_invalid":
                return 400, f"The body is not JSON: {detail['ctx']['error']} (character {detail['loc'][1]})."
            field = ".".join(map(str, detail["loc"][1:] or detail["loc"]))
            return 422, f"{field:.100}: {detail['msg']:.200}."
        case InputError():
            return 422, str(error)
        case DatabaseError(sqlstate=str(state)) if state == _READ_ONLY_SQLSTATE:
            return 503, "This server's database is read-only; save and label on the primary."
        case DatabaseError(sqlstate=str(state)) if state == QUERY_CANCELED_SQLSTATE:
            return 503, "The database did not answer in time; see `serve --search-timeout`."
        case DatabaseError(sqlstate=str(state)):
            status = _HTTP_STATUS_BY_SQLSTATE.get(state) or _HTTP_STATUS_BY_SQLSTATE.get(state[:2], 503)
            return status, str(error)
        case TicketSearchError():
            return 503, str(error)
    # Log only the type and location: the message could contain ticket text.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    logger.error("A request failed with %s at %s:%s.", type(error).__name__, frame.filename, frame.lineno)
    return 500, "The server failed unexpectedly; its log has the details."
