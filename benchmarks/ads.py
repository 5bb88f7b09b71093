"""Time the Avito recipes on generated ads, and the photos step on a generated zip file.

Run as `python -m benchmarks.ads`. The ads are nonsense of the real ones' layout and size, so the
scores mean nothing.
"""

import io
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import tomli_w
import typer
from PIL import Image

from benchmarks.measurement import measure

CONF = Path(__file__).parent.parent / "conf"
CHUNK_ROWS = 50_000
WORDS = 200_000
CATEGORIES = 47
DISTINCT_PHOTOS = 50
MEASURES = "sharpness", "brightness", "colourfulness", "width", "height"
PHOTOS_RECIPE = {
    "target": "deal_probability",
    "id": "item_id",
    # A partition is one task, and its photos take far longer to read than its text.
    "sizes": {"partition_bytes": "4MB"},
    "clean": [{"step": "photos", "columns": "image", "folder": "photos.zip", "extension": ".jpg"}],
    "features": {"photo": {"kind": "numbers", "columns": [f"image_{each}" for each in MEASURES]}},
    "models": {"ridge": {"kind": "ridge", "inputs": ["photo"]}},
}


def write_ads(file: Path, rows: int, seed: int = 0) -> None:
    """Demand follows the category, the price and the title's first word. Ad N's photo is N."""
    chunks = ad_chunks(rows, seed)
    first = next(chunks)
    with pyarrow.csv.CSVWriter(file, first.schema) as writer:
        writer.write_table(first)
        for chunk in chunks:
            writer.write_table(chunk)


def write_photos(file: Path, count: int) -> None:
    """JPEG files of 480 by 360 pixels and about 35 kB, like the real ones. Contents repeat."""
    random, contents = np.random.default_rng(0), []
    for _ in range(min(count, DISTINCT_PHOTOS)):
        patches = random.integers(0, random.integers(64, 256), (54, 72, 3), np.uint8)
        Image.fromarray(patches).resize((480, 360)).save(content := io.BytesIO(), "JPEG")
        contents.append(content.getvalue())
    with zipfile.ZipFile(file, "w") as archive:
        for number in range(count):
            archive.writestr(f"train_jpg/{number}.jpg", contents[number % len(contents)])


def ad_chunks(rows: int, seed: int) -> Iterator[pa.Table]:
    words, random = _words(), np.random.default_rng(seed)
    for start in range(0, rows, CHUNK_ROWS):
        yield _ads(np.arange(start, min(start + CHUNK_ROWS, rows)), rows, words, random)


def _words() -> pa.Array:
    random = np.random.default_rng(0)
    letters = random.integers(ord("а"), ord("я") + 1, (WORDS, 10), np.uint32)
    letters[np.arange(10) >= random.integers(2, 11, (WORDS, 1))] = 0
    endings = random.choice(["", ",", ".", "!/\n"], WORDS, p=[0.84, 0.08, 0.06, 0.02])
    return pa.array(np.char.add(letters.view("U10").ravel(), endings).tolist())


def _ads(numbers: np.ndarray, total: int, words: pa.Array, random: np.random.Generator) -> pa.Table:
    rows = len(numbers)

    def skewed(choices: int, count: int = rows) -> np.ndarray:
        return ((choices + 1) ** random.random(count)).astype(int) - 1

    def sentences(mean_words: int) -> tuple[pa.Array, np.ndarray]:
        starts = np.append(0, random.geometric(1 / mean_words, rows).cumsum()).astype(np.int32)
        chosen = skewed(WORDS, starts[-1])
        text = pc.binary_join(pa.ListArray.from_arrays(starts, words.take(chosen)), " ")
        return text, chosen[starts[:-1]]

    category, city, dearness = skewed(CATEGORIES), skewed(1_700), random.normal(size=rows)
    title, first_word = sentences(3)
    appeal = np.sin(category) - dearness + first_word % 2 + random.normal(size=rows)
    columns = {
        "item_id": numbers,
        "user_id": random.integers(0, total * 2 // 3 + 1, rows),
        "region": words.take(city % 28),
        "city": words.take(city),
        "parent_category_name": words.take(category % 9),
        "category_name": words.take(category),
        **{f"param_{level}": words.take(skewed(400 * level)) for level in (1, 2, 3)},
        "title": title,
        "description": sentences(26)[0],
        "price": pa.array(np.exp(6 + category % 5 + dearness).round(), mask=skewed(9) == 5),
        "item_seq_number": 1 + skewed(10_000),
        "activation_date": np.datetime64("2017-03-15") + random.integers(0, 14, rows),
        "user_type": pa.array(["Private", "Company", "Shop"]).take(skewed(3)),
        "image": numbers,
        "image_top_1": pa.array(skewed(3_000), mask=skewed(9) == 4),
        "deal_probability": ((appeal - 1.2) / 2.5).clip(0, 1).round(5),
    }
    return pa.table(columns)


def _train(title: str, data: Path, recipe: Path, workers: int) -> None:
    with TemporaryDirectory(dir=data.parent) as folder:
        command = [sys.executable, "-m", "shardfit", "train", str(data), "--recipe", str(recipe)]
        used = measure([*command, "--out", f"{folder}/run", "--workers", str(workers)])
    if used.exit_status:
        raise typer.Exit(used.exit_status)
    print(
        f"{title}: {used.wall_seconds:.1f} s, {used.cpu_seconds:.1f} CPU s, "
        f"{used.total_bytes / 1e6:,.0f} MB in all, "
        f"{used.largest_process_bytes / 1e6:,.0f} MB in the largest process",
        flush=True,
    )


def main(
    ads: Annotated[int, typer.Option(min=0, help="Ads for both recipes; 0 skips them.")] = 50_000,
    photos: Annotated[int, typer.Option(min=0, help="Zipped photos; 0 skips them.")] = 3_000,
    workers: Annotated[int, typer.Option(min=1)] = 2,
    scratch: Annotated[Path | None, typer.Option(help="The folder to work in.")] = None,
) -> None:
    """Train on generated ads and photos, and print the time and memory that each job took."""
    with TemporaryDirectory(dir=scratch) as name:
        data, recipe = Path(name, "ads.csv"), Path(name, "photos.toml")
        if ads:
            write_ads(data, ads)
            for job in ("avito", "avito-likely"):
                _train(f"{job}, {ads:,} ads", data, CONF / f"{job}.toml", workers)
        if photos:
            write_ads(data, photos)
            write_photos(Path(name, "photos.zip"), photos)
            recipe.write_text(tomli_w.dumps(PHOTOS_RECIPE))
            _train(f"{photos:,} photos", data, recipe, workers)


if __name__ == "__main__":
    typer.run(main)
