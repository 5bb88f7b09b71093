"""Install the last commit as a stranger would, and use it from outside the checkout."""

import argparse
import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parents[1]
UV = find_uv_bin()
RESOLUTIONS = {"oldest": "lowest-direct", "newest": "highest"}
# Either source meets either Python, and either age of dependencies.
CASES = ["3.11-oldest-wheel", "3.11-newest-git", "3.13-oldest-git", "3.13-newest-wheel"]


def run(*command: object) -> str:
    words = [str(word) for word in command]
    ended = subprocess.run(words, capture_output=True, text=True)
    if ended.returncode or "Warning" in ended.stderr or "Traceback" in ended.stderr:
        sys.exit(f"{ended.stdout}{ended.stderr}\nFailed or warned: {' '.join(words)}")
    return ended.stdout


def install(python: str, age: str, source: str, clone: Path) -> None:
    wheel = next(clone.glob("dist/*.whl"))
    package = wheel if source == "wheel" else f"shardfit @ git+{clone.as_uri()}"
    run(UV, "venv", "--python", python, "--no-python-downloads")
    # uv lowers only the requirements that it is given itself. The oldest of those may have no
    # wheel for this Python, and then the first that has one stands in.
    lowered = "--resolution", RESOLUTIONS[age], "--requirements", clone / "pyproject.toml"
    run(UV, "pip", "install", "--only-binary", ":all:", *lowered)
    run(UV, "pip", "install", package)


def check_files(clone: Path) -> None:
    site = next(Path(".venv").glob("lib/*/site-packages"))
    tracked = run("git", "-C", clone, "ls-files", "pipeline", "cluster").splitlines()
    if missing := [name for name in tracked if not (site / name.partition("/")[2]).is_file()]:
        sys.exit(f"Not installed: {', '.join(missing)}")


def write_table(path: str, rows: int, seed: int) -> list[dict[str, object]]:
    """Text, a category, a date and a number, from which `price` and `grade` can be learned."""
    draw, table = random.Random(seed), []
    for _ in range(rows):
        quality, size = draw.randrange(3), draw.uniform(1, 5)
        words = draw.choices(["red", "blue", "wool", "silk", "coat", "scarf", "hat", "bag"], k=6)
        table.append(
            {
                "title": " ".join([["worn", "plain", "splendid"][quality], *words]),
                "shop": draw.choice("ABCD"),
                "listed": f"2024-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}",
                "size": round(size, 2),
                "price": round(20 + 10 * quality + 5 * size + draw.gauss(0, 2), 2),
                "grade": ["low", "middle", "high"][round(min(2, max(0, draw.gauss(quality, 0.3))))],
            }
        )
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)
    return table


def train_and_predict(target: str, ignored: str) -> list[dict[str, str]]:
    shardfit, out = ".venv/bin/shardfit", f"runs/{target}"
    run(shardfit, "train", "train.csv", "--target", target, "--ignore", ignored, "--out", out)
    run(shardfit, "predict", out, "new.csv", "--out", f"{target}.csv")
    with open(f"{target}.csv", newline="") as file:
        return list(csv.DictReader(file))


def use(clone: Path) -> str:
    run(".venv/bin/shardfit", "demo", "--rows", 1000)
    write_table("train.csv", 500, seed=0)
    new = write_table("new.csv", 200, seed=1)
    prices = zip(train_and_predict("price", "grade"), new, strict=True)
    error = statistics.mean(abs(float(ours["price"]) - row["price"]) for ours, row in prices)
    grades = zip(train_and_predict("grade", "price"), new, strict=True)
    accuracy = statistics.mean(float(ours[f"grade_{row['grade']}"]) > 0.5 for ours, row in grades)
    scores = f"prices off by {error:.1f}, {accuracy:.0%} of grades right"
    if error > 3 or accuracy < 0.8:
        sys.exit(f"The models did not learn: {scores}")
    run(UV, "pip", "install", "pytest")
    # Tables this small never have XGBoost train across the workers, so a test does that.
    tests = clone / "tests" / "stored_runs", clone / "tests" / "cluster" / "test_remote.py"
    run(".venv/bin/pytest", *tests, "-k", "stored or xgboost")
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"default: {' '.join(CASES)}")
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which then stays")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("PYTHON", "VIRTUAL_ENV"))]:
        del os.environ[name]

    with tempfile.TemporaryDirectory(prefix="shardfit-installs-") as temporary:
        folder = Path(arguments.keep or temporary).resolve()
        run("git", "clone", CHECKOUT, clone := folder / "clone")
        run(UV, "build", clone)  # The sdist, and from that the wheel.
        for case in arguments.cases:
            (folder / case).mkdir()
            with chdir(folder / case):
                install(*case.split("-"), clone)
                check_files(clone)
                print(f"{case}: {use(clone)}", flush=True)


if __name__ == "__main__":
    main()
