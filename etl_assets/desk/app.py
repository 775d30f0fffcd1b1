"""From a request to its page. Every answer, also a refusal, passes through here."""

from urllib.parse import unquote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from etl_assets.core.errors import PipelineError, cause_of
from etl_assets.desk import forms
from etl_assets.desk.pages import ACTIONS, DOWNLOADS, Pages
from etl_assets.desk.render import TEMPLATES
from etl_assets.desk.site import HEADERS, Site

_STATIC = ("desk.css", "icon.svg")


def build_app(site: Site) -> Starlette:
    pages = Pages(site)

    async def answer(request: Request) -> Response:
        try:
            site.admit(request.method, request.headers)
            body = await forms.body_of(request)
            response = await run_in_threadpool(_page_or_refusal, site, pages, request, body)
        except HTTPException as error:
            is_ours = error.status_code == 413  # Of a stranger's request, nothing is looked at or shown.
            response = (
                _refusal(site, pages, request, error) if is_ours else PlainTextResponse(error.detail, error.status_code)
            )
        response.headers.update(HEADERS)
        return response

    return Starlette(routes=[Route("/{path:path}", answer, methods=["GET", "POST"])])


def _address(site: Site, request: Request) -> tuple[str, str, str]:
    """The pipeline, batch, and action or download of a URL. It is split before decoding, as a name may hold a slash."""
    path = request.scope["raw_path"].decode(errors="replace")
    path = path.removeprefix(site.prefix) if f"{path}/".startswith(f"{site.prefix}/") else path
    pipeline, *rest = map(unquote, path.removeprefix("/").split("/"))
    part = rest.pop() if len(rest) > 1 and rest[-1] in (*ACTIONS, *DOWNLOADS) else ""
    return pipeline, "/".join(rest), part


def _page_or_refusal(site: Site, pages: Pages, request: Request, body: bytes) -> Response:
    try:
        return _page(site, pages, request, body)
    except Exception as error:
        return _refusal(site, pages, request, error)


def _page(site: Site, pages: Pages, request: Request, body: bytes) -> Response:
    pipeline, batch, part = _address(site, request)
    is_post = request.method == "POST"
    if is_post and part not in ACTIONS:
        raise HTTPException(404, "There is no such action.")
    if pipeline in _STATIC:
        return FileResponse(TEMPLATES / pipeline)
    if not pipeline:
        return pages.overview()
    if not batch:
        return pages.feed(pages.feed_named(pipeline), request.query_params)
    task, found = pages.last_task(pipeline, batch), pages.find_batch(pipeline, batch)
    if part in DOWNLOADS:
        return pages.download(found, part)
    if not part:
        return pages.batch(found, task)
    form = (
        forms.parse(request.headers.get("content-type", ""), body)
        if is_post
        else forms.Form(dict(request.query_params))
    )
    respond = pages.act if is_post and "preview" not in form.fields else pages.preview
    return respond(found, part, form, site.user(request.headers))


def _refusal(site: Site, pages: Pages, request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status, message = 409 if isinstance(error, PipelineError) else 500, cause_of(error)
    pipeline, batch, part = _address(site, request) if status != 404 else ("", "", "")
    return pages.render.page("refusal", status, code=status, message=message, name=pipeline, batch=batch, part=part)
