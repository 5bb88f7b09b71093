import json
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

import shardfit
from shardfit.cli.options import Json


def runs(
    folder: Annotated[str, Argument(metavar="[FOLDER]", help="Where to look for runs.")] = ".",
    against: Annotated[
        str | None, Option(metavar="RUN", help="Show how the run FOLDER differs from this one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List finished runs, or show how two differ."""
    from shardfit.cli.summaries.runs import print_differences, print_runs
    from shardfit.storage.place import Place

    if against is None:
        listed = shardfit.runs(folder)
        if as_json:
            print(json.dumps({"runs": list(map(asdict, listed))}))
        else:
            print_runs(listed, str(Place.at(folder)))
        return
    found = shardfit.compare_runs(folder, against)
    if as_json:
        print(json.dumps({"differences": found}))
    else:
        print_differences(found, Place.at(folder).name, Place.at(against).name)
