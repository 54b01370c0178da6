"""The routes. Each call runs in a process of its own, so the server never holds the database."""

import os
import tempfile
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from starlette.background import BackgroundTask

from duckflow import __version__
from duckflow.api.isolation import isolated
from duckflow.app.server import file_access, requests
from duckflow.app.server.guard import Guard
from duckflow.app.server.jobs import Job, Jobs
from duckflow.build import command as building
from duckflow.build.loading import Call
from duckflow.core.errors import DuckflowError, LockError
from duckflow.core.secrets import redacted
from duckflow.tools.check import command as checking
from duckflow.tools.site import command as documenting


def create_app(call: Call, token: str, port: int) -> FastAPI:
    app = FastAPI(
        title="duckflow",
        version=__version__,
        docs_url=None,  # Those pages load their scripts from a CDN.
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # For the description; see Guard.
    )
    app.middleware("http")(Guard(token, port))
    jobs = Jobs()

    @app.exception_handler(DuckflowError)
    def refuse(_: Request, error: DuckflowError) -> JSONResponse:
        return JSONResponse(
            {"detail": redacted(str(error))}, 409 if isinstance(error, LockError) else 400
        )

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    def site() -> str:
        return isolated(documenting.site, call, 0, True)

    @app.get("/api/jobs/{id}")
    def job(id: str) -> Job:
        """Poll until `state` is done or failed."""
        if id not in jobs.by_id:
            raise HTTPException(404, "there is no such job")
        return jobs.by_id[id]

    _project_routes(app, call, jobs)
    _file_routes(app, call, jobs)
    return app


def _project_routes(app: FastAPI, call: Call, jobs: Jobs) -> None:
    def options(request: requests.Build) -> building.BuildOptions:
        return building.BuildOptions(
            "build", request.select, request.exclude, full_refresh=request.full_refresh
        )

    @app.post("/api/build", status_code=202)
    def build(request: requests.Build | None = None) -> Job:
        """Start a build. The job's `result` is what `build --json` prints."""
        chosen = options(request or requests.Build())
        return jobs.submit(lambda: isolated(building.build, call, chosen).to_dict())

    @app.get("/api/plan")
    def plan(request: Annotated[requests.Build, Query()]) -> Any:
        """What a build would run, and why."""
        return isolated(checking.plan, call, options(request)).to_dict()

    @app.get("/api/lineage")
    def lineage(name: str, downstream: bool = False) -> Any:
        """Of `model` or `model.column`."""
        return isolated(checking.lineage, call, name, downstream).to_dict()

    @app.post("/api/query")
    def query(request: requests.Query) -> Any:
        """`columns`, `rows` with each value as text, and `truncated`."""
        return isolated(file_access.query, call, request.sql, request.limit)

    @app.post("/api/query.csv", response_class=FileResponse)
    def query_csv(request: requests.Query) -> FileResponse:
        """Text that a spreadsheet would treat as a formula gets an apostrophe before it."""
        handle, path = tempfile.mkstemp(suffix=".csv")
        os.close(handle)
        try:
            isolated(file_access.query_to_csv, call, request.sql, path)
        except BaseException:
            os.unlink(path)
            raise
        return FileResponse(path, filename="query.csv", background=BackgroundTask(os.unlink, path))


def _file_routes(app: FastAPI, call: Call, jobs: Jobs) -> None:
    root = call.required_root()

    def submit(tool: Any, file: requests.File, *arguments: object) -> Job:
        path = file_access.require_inside(root, file.path)
        return jobs.submit(partial(isolated, tool, root, path, file.settings, *arguments))

    @app.post("/api/files/partition", status_code=202)
    def partition(request: requests.Partition) -> Job:
        """Write the file's manifest under partitions/."""
        return submit(file_access.partition, request, request.partition_size)

    @app.post("/api/files/transform", status_code=202)
    def transform(request: requests.Transform) -> Job:
        """Write the file's segments under output/."""
        shape = request.format, request.segment_size, request.select, request.drop
        return submit(file_access.transform, request, *shape)

    @app.post("/api/files/search", status_code=202)
    def search(request: requests.Search) -> Job:
        """The rows in which a value matches the pattern."""
        criteria = request.pattern, request.columns, request.ignore_case, request.regex
        return submit(file_access.search, request, request.limit, *criteria)

    @app.post("/api/files/view", status_code=202)
    def view(request: requests.View) -> Job:
        """A range of the file's rows."""
        return submit(file_access.view, request, requests.MAX_ROWS, request.rows)
