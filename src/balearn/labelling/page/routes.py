"""The page's HTTP interface: JSON under api/, images by their hashes, and the page's own files."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from balearn.base.errors import InputError
from balearn.base.wording import printable
from balearn.data.labels.marks import check_cell
from balearn.labelling.page import edits, messages
from balearn.labelling.page.desk import Desk
from balearn.labelling.page.privacy import Private
from balearn.labelling.page.views import View
from balearn.labelling.thumbnails import LARGE, SMALL

Body = TypeVar("Body", bound=BaseModel)
Share = Annotated[float, Field(gt=0, lt=1)]
_DOWNLOADS = (messages.PREDICTIONS, messages.SUMMARY, messages.MODEL, messages.ONNX, "labels.csv")


class Status(BaseModel):
    tab: str = ""
    results: bool = False  # whether they are on screen
    max_error: Share | None = None


class Answers(BaseModel):
    answers: list[edits.Answer]


class Class(BaseModel):
    name: str
    to: str = ""


class Save(BaseModel):
    copies: bool = False
    max_error: Share | None = None


def make_app(desk: Desk, token: str) -> ASGIApp:
    def api(name: str, body: type[Body], act: Callable[[Body], Any]) -> Route:
        def respond(given: Body) -> dict[str, Any]:
            found = act(given)
            extra = found if isinstance(found, dict) else {}
            return {"status": desk.status(getattr(given, "tab", ""))} | extra

        async def endpoint(request: Request) -> Response:
            try:
                given = body.model_validate_json(await request.body())
                return JSONResponse(await to_thread.run_sync(respond, given))
            except (InputError, ValidationError) as error:
                return JSONResponse({"error": printable(str(error))}, 400)
            except OSError as error:  # such as a full disk: the page keeps the change, and retries
                return JSONResponse({"error": printable(str(error))}, 507)

        return Route(f"/api/{name}", endpoint, methods=["POST"])

    def status(given: Status) -> dict[str, Any]:
        return {"results": desk.now.results(given.max_error) if given.results else {}}

    def rename(given: Class) -> dict[str, Any]:
        before = desk.edit(lambda table: edits.renamed(table, given.name, given.to)).entries
        moved = [(c, entry) for c, entry in before.items() if entry.label == given.name]
        return {"moved": [{"id": c, "check": check_cell(entry.mark)} for c, entry in moved]}

    decoding = CapacityLimiter(2)  # so that images never keep a label waiting for a thread

    async def image(request: Request) -> Response:
        wanted = request.path_params["content"], LARGE if "large" in request.query_params else SMALL
        if (jpeg := await to_thread.run_sync(desk.image, *wanted, limiter=decoding)) is None:
            return Response(status_code=404)
        return Response(jpeg, 200, {"Cache-Control": "private, max-age=3600"}, "image/jpeg")

    async def download(request: Request) -> Response:
        name = request.path_params["name"]
        if name not in _DOWNLOADS or not (desk.job.out / name).is_file():
            return Response(status_code=404)
        return FileResponse(desk.job.out / name, filename=name)

    routes = [
        api("status", Status, status),
        api("view", View, desk.view),
        api("answers", Answers, lambda given: desk.answer(given.answers)),
        api("add-class", Class, lambda given: desk.edit(lambda t: edits.added(t, given.name))),
        api("remove-class", Class, lambda given: desk.edit(lambda t: edits.removed(t, given.name))),
        api("rename-class", Class, rename),
        api("end-check", Status, lambda _: desk.edit(edits.without_check)),
        api("save", Save, lambda given: desk.save(messages.Save(given.copies, given.max_error))),
        Route("/images/{content}", image),
        Route("/results/{name}", download),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Private(Starlette(routes=[Mount(f"/{token}", routes=routes)]), token)
