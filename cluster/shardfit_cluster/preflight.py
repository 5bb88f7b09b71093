"""Checks, before any work, that the scheduler and the workers can do the job."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client

from shardfit_cluster.errors import ClusterError
from shardfit_cluster.job import Job, scheduler_address
from shardfit_cluster.options import Needs

_ALWAYS_NEEDED = ("shardfit", "dask", "distributed")
_SECONDS_TO_ANSWER = 20
_WORKERS_NAMED = 3

Versions = dict[str, str | None]


def check_scheduler(client: Client, needs: Needs) -> None:
    """The scheduler unpickles every task and runs XGBoost's tracker, so it needs the same."""
    probe, packages = _version_probe(), [*_ALWAYS_NEEDED, *needs.packages]
    problems = _version_problems(probe(packages), client.run_on_scheduler(probe, packages))
    _refuse("Scheduler", {scheduler_address(client): problems})


def check_workers(job: Job, needs: Needs, *, local: bool) -> None:
    """Raise one error for all that is wrong. Local workers share our packages and folders."""
    problems = {
        worker.address: memory_problems(worker.memory_limit, needs) for worker in job.workers()
    }
    if not local:
        probe, packages = _version_probe(), [*_ALWAYS_NEEDED, *needs.packages]
        ours = probe(packages)
        for address, theirs in _ask_each(job, list(problems), probe, packages).items():
            problems[address] += _version_problems(ours, theirs)
    for folder in needs.storage:
        if local and "://" not in folder.removeprefix("file://"):
            continue
        with _marker(folder) as name:
            answers = _ask_each(job, list(problems), _storage_probe(), folder, name)
        for address, silence in job.ask("silences").items():
            # A worker that is alive and gave no answer is still waiting for the storage.
            timed_out = ("reach", "no answer") if silence < _SECONDS_TO_ANSWER / 2 else None
            if address in problems and (failure := answers.get(address, timed_out)):
                problems[address].append(
                    f"can't {failure[0]} {folder} ({failure[1]}). Use a folder or URL that all "
                    "workers share, and give them its fsspec package and credentials."
                )
    _refuse("Worker", problems)


def memory_problems(limit: int, needs: Needs) -> list[str]:
    if not 0 < limit < needs.memory_per_worker:
        return []
    enough = f"{-(-needs.memory_per_worker // 10**6)}MB"
    return [
        f"has a memory limit of {limit // 10**6}MB, and this job needs {enough} per worker. "
        f"Start workers with --memory-limit {enough} or more."
    ]


def _version_problems(ours: Versions, theirs: Versions) -> list[str]:
    return [
        f"has {f'{name} {theirs[name]}' if theirs[name] else f'no {name}'}, and this machine "
        f"has {version}. Install {name} {version} there and restart it."
        for name, version in ours.items()
        if version and theirs[name] != version
    ]


def _refuse(role: str, problems: dict[str, list[str]]) -> None:
    """Say each problem once, however many workers have it."""
    sufferers = defaultdict(list)
    for address, found in problems.items():
        for problem in found:
            sufferers[problem].append(address)
    lines = []
    for problem, (first, *others) in sufferers.items():
        more = ", ..." if len(others) > _WORKERS_NAMED else ""
        also = f" The same goes for {', '.join(others[:_WORKERS_NAMED])}{more}." if others else ""
        lines.append(f"{role} {first} {problem}{also}")
    if lines:
        raise ClusterError("\n".join(lines))


def _ask_each(job: Job, workers: list[str], probe: Callable[..., Any], *args: Any) -> Any:
    """Workers that die or stall meanwhile are left to the scheduler, which drops them."""

    async def ask(worker: str) -> dict[str, Any]:
        answer = job.client.run(_in_thread(probe), *args, workers=[worker], on_error="ignore")
        try:
            return dict(await asyncio.wait_for(answer, _SECONDS_TO_ANSWER))
        except TimeoutError:
            return {}

    async def ask_all() -> dict[str, Any]:
        answers = await asyncio.gather(*map(ask, workers))
        return {worker: value for answer in answers for worker, value in answer.items()}

    return job.client.sync(ask_all)


@contextmanager
def _marker(folder: str) -> Iterator[str]:
    """A file that proves a worker's folder to be ours, not merely one of the same name."""
    import fsspec

    name = f".preflight-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        try:
            filesystem, path = fsspec.url_to_fs(folder)
            filesystem.pipe_file(f"{path}/{name}", b"shardfit")
        except OSError as error:
            raise ClusterError(f"This machine can't write to {folder}: {error}") from error
        stack.callback(filesystem.rm_file, f"{path}/{name}")
        yield name


# The functions below are nested so that they are sent by value: shardfit may be what is missing.


def _in_thread(probe: Callable[..., Any]) -> Callable[..., Any]:
    async def off_the_event_loop(*args: Any) -> Any:
        import asyncio

        return await asyncio.to_thread(probe, *args)

    return off_the_event_loop


def _version_probe() -> Callable[[Sequence[str]], Versions]:
    def versions(packages: Sequence[str]) -> "Versions":
        import sys
        from importlib import metadata

        found: Versions = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
        for package in packages:
            name = package.removesuffix("-cpu")
            # xgboost and xgboost-cpu are one library under two names.
            builds = [
                *metadata.distributions(name=name),
                *metadata.distributions(name=f"{name}-cpu"),
            ]
            found[name] = builds[0].version if builds else None
        return found

    return versions


def _storage_probe() -> Callable[[str, str], tuple[str, str] | None]:
    def failure(folder: str, marker: str) -> tuple[str, str] | None:
        import uuid

        action = "read"
        try:
            import fsspec

            filesystem, path = fsspec.url_to_fs(folder)
            filesystem.invalidate_cache(path)
            filesystem.cat_file(f"{path}/{marker}")
            action = "write to"
            own = f"{path}/{marker}-{uuid.uuid4().hex}"
            filesystem.pipe_file(own, b"shardfit")
            filesystem.rm_file(own)
        except Exception as error:  # Each storage backend has errors of its own.
            # The text of an error may quote credentials, so only its kind is passed on.
            return action, type(error).__name__
        return None

    return failure
