"""Answers each error in the form that its reader needs: a page with a way on for a person, and JSON for a program."""

import re
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.requests import HTTPConnection
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from tianshu_tui.server.pages import HOME, PageError, own_address, page

_FOR_PROGRAMS = re.compile(r"/(api|mcp|relay|releases|health|install\.\w+|oauth/(token|device|revoke))(/|$)")
_NO_SUCH_PAGE = PageError(404, "There is no such page", "Check the address, or go on from here.")


def handle_errors(app: FastAPI) -> None:
    app.exception_handler(HTTPException)(error_response)
    app.exception_handler(RequestValidationError)(_invalid_request)
    app.exception_handler(Exception)(_crash)


async def error_response(request: HTTPConnection, error: HTTPException) -> Response:
    status = error.status_code
    if status < 400 or not _is_for_person(request):
        return JSONResponse({"detail": error.detail}, status, error.headers)
    shown = _as_page_error(request, error)
    values = {"title": shown.title, "text": shown.detail, "link": shown.link}
    # The task page shows a preview's error in its frame.
    framed = ["frame-ancestors 'self'"]
    response = page("message", status, allows=framed, visitor=getattr(request.state, "visitor", None), **values)
    response.headers.update(error.headers or {})
    return response


def is_from_browser(request: HTTPConnection) -> bool:
    """Whether a browser will show the answer. Scripts and other programs do not ask for HTML."""
    return "text/html" in request.headers.get("accept", "")


def _is_for_person(request: HTTPConnection) -> bool:
    return is_from_browser(request) or not _FOR_PROGRAMS.match(request.scope["path"])


def _as_page_error(request: HTTPConnection, error: HTTPException) -> PageError:
    status = error.status_code
    if isinstance(error, PageError):
        return error
    if status in (404, 405) and error.detail == HTTPStatus(status).phrase:
        return _NO_SUCH_PAGE
    may_pass = (status == 429 or status >= 500) and request.scope.get("method") == "GET"
    # A path that begins with two slashes would link to another host.
    link = ("Try again", "/" + own_address(request).lstrip("/\\")) if may_pass else HOME
    return PageError(status, "That did not work", error.detail, link)


async def _invalid_request(request: Request, error: RequestValidationError) -> Response:
    if not _is_for_person(request):
        return await request_validation_exception_handler(request, error)
    incomplete = HTTPException(422, "The form was incomplete. Go back, load it again and send it once more.")
    return await error_response(request, _NO_SUCH_PAGE if request.method == "GET" else incomplete)


async def _crash(request: Request, _: Exception) -> Response:
    return await error_response(request, HTTPException(500, "The server failed. Try again, or tell its operator."))
