import os
import shutil
from pathlib import Path

import pytest

import shardfit
from tests.pipeline.failures.processes import assert_same_scores


def built(run):
    return set(run.results.seconds) - {"save"}


def overwrite_quietly(file, content):
    status = file.stat()
    assert len(content) == status.st_size
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    overwrite_quietly(file, content)


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        ({}, set()),
        ({"nets": {"epochs": 1}}, {"fit nets", "blend"}),
        ({"ridge": {"alpha": 9.0}}, {"fit ridge", "fit trees", "blend"}),
    ],
)
def test_only_a_changed_model_and_its_dependants_are_trained(
    models, expected, cache, train, client
):
    assert built(train(models=models, client=client)) == expected


def test_changed_data_of_the_same_path_size_and_time_is_read_again(
    listings, train, client, tmp_path
):
    data = Path(shutil.copy(listings.train, tmp_path))
    before = train("before", data, preset="fast", client=client)
    overwrite_quietly(data, data.read_bytes().replace(b"\t12.0\t", b"\t99.0\t"))
    after = train("after", data, preset="fast", client=client)

    assert after.results.reused == []
    assert after.results.score > before.results.score + 0.01


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink, lambda file: file.write_bytes(b"")])
def test_a_damaged_stage_is_made_again(damage, cache, train, client, undisturbed, capsys):
    damage(next(cache.rglob("member-0.arrow")))
    run = train(client=client)

    assert built(run) == {"fit nets"}
    assert "fit nets: its copy in the cache is damaged" in capsys.readouterr().err
    assert_same_scores(run, undisturbed)
    assert len(list(cache.rglob("member-1.arrow"))) == 1


@pytest.mark.parametrize("edit", [('"score": 0.', '"score": 9.'), ("{", "")])
def test_a_stage_with_a_damaged_receipt_is_made_again(edit, cache, train, client, undisturbed):
    receipt = next(cache.glob("blend.*/receipt.json"))
    receipt.write_text(receipt.read_text().replace(*edit))
    run = train(client=client)

    assert built(run) == {"blend"}
    assert run.results.score == pytest.approx(undisturbed.results.score)


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("member-0.arrow", flip_a_byte, "member-0.arrow is changed"),
        ("*.ubj", Path.unlink, "ubj is missing"),
        ("run.json", lambda file: file.write_text("{"), "run.json can't be read"),
        ("run.json", lambda f: f.write_text(f.read_text().replace(": 0.", ": 1.", 1)), "changed"),
        ("run.json", Path.unlink, "is not a run"),
    ],
)
def test_a_damaged_run_is_refused(pattern, damage, message, undisturbed, tmp_path):
    run = shutil.copytree(undisturbed.place.url, tmp_path / "copy")
    shardfit.load(run)
    damage(next(run.rglob(pattern)))
    with pytest.raises(shardfit.InputError, match=message):
        shardfit.load(run)
