"""The `shardfit` command: a thin layer over the Python API."""

import json
import sys
from dataclasses import asdict
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from shardfit import api
from shardfit.errors import InputError
from shardfit.launch import Where
from shardfit_cluster import ClusterError
from shardfit_cluster.errors import without_credentials

app = typer.Typer(
    help="Train blended models on tables of text, categories and numbers, on a Dask cluster.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[str, Argument(metavar="DATA", help="A file, folder, glob or URL.")]
RunFolder = Annotated[str, Argument(metavar="RUN", help="A finished run's folder or URL.")]
Json = Annotated[bool, Option("--json", help="Print the results as one JSON object.")]
Cache = Annotated[
    str | None,
    Option(metavar="FOLDER", help="Where stages are stored: by default, beside the run."),
]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Local workers to start (4), or the most to take from a cluster."),
]
MemoryLimit = Annotated[
    str | None, Option(metavar="SIZE", help="Memory for each local worker, such as 2GB.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use the Dask cluster running at this address.")
]
Profile = Annotated[
    str | None, Option(metavar="PROFILE", help="Start the cluster that this TOML file describes.")
]


@app.command()
def train(
    data: Data,
    recipe: Annotated[str, Option(metavar="FILE", help="The job's TOML recipe.")],
    out: Annotated[str, Option(metavar="RUN", help="A new folder or URL for the run.")],
    preset: Annotated[
        Literal["fast", "balanced", "best"], Option(help="Which of the recipe's models to train.")
    ] = "balanced",
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Replace the recipe's metric.")
    ] = None,
    predict: Annotated[
        str | None, Option(metavar="DATA", help="Also predict this table, into the run.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Replace the models' seed.")] = None,
    cache: Cache = None,
    cache_limit: Annotated[
        str, Option(metavar="SIZE", help="What the cache may keep after the job.")
    ] = api.CACHE_LIMIT,
    as_json: Json = False,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
    cluster: Profile = None,
) -> None:
    """Train a recipe's models, blend them and store the run."""
    run = api.train(
        data,
        recipe=recipe,
        out=out,
        preset=preset,
        metric=metric,
        seed=seed,
        predict=predict,
        cache=cache,
        cache_limit=cache_limit,
        **Where(workers=workers, memory_limit=memory_limit, scheduler=scheduler, cluster=cluster),
    )
    from shardfit.report.summary import print_summary

    if as_json:
        print(json.dumps(asdict(run.results) | {"run": str(run.place)}))
    else:
        print_summary(run)


@app.command()
def evaluate(
    run: RunFolder,
    data: Data,
    cache: Cache = None,
    as_json: Json = False,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
    cluster: Profile = None,
) -> None:
    """Score a run on a table that has the target."""
    where = Where(workers=workers, memory_limit=memory_limit, scheduler=scheduler, cluster=cluster)
    result = api.load(run).evaluate(data, cache=cache, **where)
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        print(
            f"{result.metric} {result.score:.4f} on {result.rows:,} rows "
            f"({result.filtered:,} more filtered out, {result.set_aside:,} unreadable)"
        )


@app.command()
def predict(
    run: RunFolder,
    data: Data,
    out: Annotated[str, Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")],
    cache: Cache = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
    cluster: Profile = None,
) -> None:
    """Write a prediction for each row of a table."""
    where = Where(workers=workers, memory_limit=memory_limit, scheduler=scheduler, cluster=cluster)
    rows = api.load(run).write_predictions(data, out, cache=cache, **where)
    print(f"Wrote {rows:,} predictions to {without_credentials(out)}")


@app.command()
def demo(
    rows: Annotated[int, Option(metavar="N", min=100, help="Listings to generate.")] = 60_000,
    out: Annotated[str | None, Option(metavar="RUN", help="A new folder (runs/demo).")] = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
    cluster: Profile = None,
) -> None:
    """Price synthetic listings, to see the whole job without any data."""
    from shardfit.demo import run_demo
    from shardfit.report.summary import print_summary

    where = Where(workers=workers, memory_limit=memory_limit, scheduler=scheduler, cluster=cluster)
    print_summary(run_demo(rows, out, **where))
    print("These listings are synthetic: their scores say nothing about real data.")


def main() -> None:
    """Exit with 2 and one message where the user's input is at fault."""
    try:
        app()
    except (InputError, ClusterError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
