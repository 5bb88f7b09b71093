"""From a user's options to a cluster that is ready for the job, and back to how things were."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import urljoin

import dask.config
from distributed import Client, span

from shardfit_cluster.cluster import Cluster
from shardfit_cluster.dashboard import PAGE_PATH, add_dask_pages
from shardfit_cluster.errors import ClusterError
from shardfit_cluster.job import Job
from shardfit_cluster.local import preloaded, warm_up
from shardfit_cluster.local_cluster import local_arguments, local_cluster, local_settings
from shardfit_cluster.options import ClusterOptions, Needs
from shardfit_cluster.overlap import WhileAnyInside
from shardfit_cluster.preflight import check_scheduler, check_workers, memory_problems
from shardfit_cluster.profiles import Profile, read_profile
from shardfit_cluster.progress import Progress
from shardfit_cluster.remote import join_cluster, wait_seconds

_NO_NEEDS = Needs()
# A solver's vector is megabytes, and scattering it would not survive a lost worker.
_large_graphs_allowed = WhileAnyInside(
    lambda: dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
)
_local_settings_held = WhileAnyInside(local_settings)


@contextmanager
def connect(
    options: ClusterOptions, progress: Progress, *, needs: Needs = _NO_NEEDS
) -> Iterator[Cluster]:
    """Start or join a cluster for one job, and stop what was started when the block ends.

    Local workers start in the background. Whatever first needs workers waits for them and runs
    their preflight.
    """
    profile = read_profile(options.profile) if options.profile else None
    with ExitStack() as stack:
        stack.enter_context(_unwinding_on_sigterm())
        stack.enter_context(_large_graphs_allowed)
        start = _start_local if options.is_local else _start_remote
        started = start(stack, options, profile, progress, needs)

        @cache
        def checked_job() -> Job:
            job = started()
            check_workers(job, needs, local=options.is_local)
            return job

        stack.enter_context(progress.attached(span))
        yield Cluster(checked_job, progress)


def _start_local(
    stack: ExitStack,
    options: ClusterOptions,
    profile: Profile | None,
    progress: Progress,
    needs: Needs,
) -> Callable[[], Job]:
    warm_up()
    arguments = local_arguments(options, profile)
    if problems := memory_problems(arguments["memory_limit"], needs):
        raise ClusterError(f"Each of the {arguments['n_workers']} local workers {problems[0]}")
    stack.enter_context(_local_settings_held)
    running = stack.enter_context(ExitStack())
    # Leaving the executor waits for a start that is under way, so all of it gets stopped.
    background = stack.enter_context(ThreadPoolExecutor(1, "shardfit-start"))

    def start() -> Job:
        try:
            manager = running.enter_context(local_cluster(arguments))
        except Exception as error:
            if profile is None:
                raise
            raise profile.refusal(error) from error
        client = Client(manager, set_as_default=False, direct_to_workers=True)
        running.callback(client.close)
        return _register(running, Job(client, progress, wait_seconds(profile)), None, progress)

    def add_dashboard() -> None:
        client = job.result().client
        try:
            # Not on the scheduler's thread, which has tasks to hand out by now.
            import_module("distributed.dashboard.scheduler")
            client.run_on_scheduler(add_dask_pages)
        except Exception as error:  # Nobody waits for this, and the job can do without it.
            progress.note(f"Dask's own dashboard did not start: {error!r}")

    def started() -> Job:
        # This process has time on its hands, and would stop for these imports in a later stage.
        for module in preloaded:
            if not job.done():
                import_module(module)
        return job.result()

    job = background.submit(start)
    dashboard = background.submit(add_dashboard)
    stack.callback(dashboard.cancel)
    return started


def _start_remote(
    stack: ExitStack,
    options: ClusterOptions,
    profile: Profile | None,
    progress: Progress,
    needs: Needs,
) -> Callable[[], Job]:
    client = stack.enter_context(join_cluster(options, profile))
    check_scheduler(client, needs)
    job = _register(stack, Job(client, progress, wait_seconds(profile)), options.workers, progress)
    if not job.ask("workers"):
        progress.note(f"Waiting up to {job.wait_seconds:g} s for a worker.")
    return lambda: job


def _register(stack: ExitStack, job: Job, cap: int | None, progress: Progress) -> Job:
    stack.enter_context(job.registered(cap))
    if link := job.client.dashboard_link:
        progress.note(f"Dashboard: {urljoin(link, PAGE_PATH)}")
    return job


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Stop the cluster on SIGTERM as on Ctrl-C, unless the program has its own plans."""

    def unwind(number: int, frame: Any) -> None:
        raise SystemExit(128 + number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
