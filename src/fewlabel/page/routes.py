"""What the page can ask of the loop. Each call is a POST of its arguments as JSON, to ``api/<name>``."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from fewlabel.errors import FewlabelError
from fewlabel.labelling import summary
from fewlabel.labelling.loop import Loop

_STATIC = Path(__file__).with_name("static")
_TYPES = {  # Python's own table comes from the registry on Windows, where scripts may be plain text
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".csv": "text/csv",
}
_SIDES = {"small": 256, "medium": 448, "large": 1024, "original": None}
_ARGUMENTS = TypeAdapter(dict[str, Any])
_MOST_BYTES = 1_000_000


def application(loop: Loop, close: Callable[[], None]) -> Starlette:
    def status() -> dict[str, Any]:
        now = loop.status()
        return asdict(now) | {"offered": now.offer and summary.offered(now.offer, now.goal)}

    def folder() -> str:
        return str(loop.folder.absolute())

    def finish() -> None:
        loop.finish()

    calls: list[Callable[..., Any]] = [
        *(status, loop.page, loop.upcoming, loop.find, loop.similar, loop.browse),
        *(loop.answer, loop.correct, loop.undo, loop.set_goal),
        *(loop.consequence, loop.add_class, loop.rename_class, loop.describe_class, loop.merge_classes),
        *(folder, finish, close),
    ]

    def picture(request: Request) -> Response:
        if (size := request.path_params["size"]) not in _SIDES:
            raise HTTPException(404)
        found = loop.picture(request.path_params["id"], _SIDES[size])
        return Response(found.content, media_type=found.media_type, headers={"Cache-Control": "private, max-age=600"})

    return Starlette(
        routes=[
            *(_call(function) for function in calls),
            Route("/pictures/{id:int}/{size}", picture),
            _file("/", _STATIC / "index.html"),
            *(_file(f"/static/{file.name}", file) for file in _STATIC.iterdir()),
            *(_file(f"/{name}", loop.folder / name) for name in ("labels.csv", "report.html")),
        ],
        exception_handlers={FewlabelError: _refusal, ValidationError: _refusal},
        max_body_size=_MOST_BYTES,
    )


def _call(function: Callable[..., Any]) -> Route:
    checked = validate_call(function)

    async def endpoint(request: Request) -> Response:
        returned = await run_in_threadpool(checked, **_ARGUMENTS.validate_json(await request.body()))
        return Response(json.dumps(returned, default=asdict), media_type="application/json")

    return Route(f"/api/{function.__name__}", endpoint, methods=["POST"])


def _file(address: str, path: Path) -> Route:
    """Each file has a route of its own, so nothing in a request ever becomes a path."""

    def endpoint(request: Request) -> Response:
        if not path.is_file():
            raise HTTPException(404, f"{path.name} is not written yet.")
        return FileResponse(path, media_type=_TYPES.get(path.suffix))

    return Route(address, endpoint)


def _refusal(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": str(error).encode(errors="replace").decode()}, 400)
