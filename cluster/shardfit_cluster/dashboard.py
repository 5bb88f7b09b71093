"""The shardfit page, served by the scheduler beside Dask's own dashboard."""

from importlib.resources import files
from typing import Any

from distributed import Scheduler
from tornado.web import Application, RequestHandler

PAGE_PATH = "shardfit"


class DashboardPage(Application):
    """The page and the latest snapshot of each job. It is there while any job is."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.jobs: dict[str, dict[str, Any] | None] = {}
        self._siblings = scheduler.http_application.applications
        # A scheduler doesn't keep its --dashboard-prefix, so any prefix is accepted.
        super().__init__(
            [
                (rf".*/{PAGE_PATH}", _PageHandler),
                (rf".*/{PAGE_PATH}\.json", _JobsHandler, {"jobs": self.jobs}),
            ],
            log_function=lambda handler: None,
        )

    @classmethod
    def of(cls, scheduler: Scheduler) -> "DashboardPage":
        applications = scheduler.http_application.applications
        page = next((page for page in applications if isinstance(page, cls)), None)
        if page is None:
            page = cls(scheduler)
            applications.insert(0, page)
        return page

    def show(self, job: str, snapshot: dict[str, Any] | None) -> None:
        self.jobs[job] = snapshot

    def remove(self, job: str) -> None:
        del self.jobs[job]
        if not self.jobs:
            self._siblings.remove(self)


class _PageHandler(RequestHandler):
    def get(self) -> None:
        self.write(files(__package__).joinpath("dashboard.html").read_bytes())


class _JobsHandler(RequestHandler):
    def initialize(self, jobs: dict[str, dict[str, Any] | None]) -> None:
        self._jobs = jobs

    def get(self) -> None:
        self.write({job: snapshot for job, snapshot in self._jobs.items() if snapshot})


def add_dask_pages(dask_scheduler: Scheduler) -> None:
    """Give Dask's own dashboard to a scheduler that was started without it."""
    from distributed.dashboard.scheduler import connect

    connect(dask_scheduler.http_application, dask_scheduler.http_server, dask_scheduler, "/")
