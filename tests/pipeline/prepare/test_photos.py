import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageFilter

from shardfit.errors import InputError
from shardfit.prepare.photo_zip import open_zip
from shardfit.prepare.photos import BROKEN, MISSING, Photos
from shardfit.prepare.step import Context
from shardfit.storage.place import Place

STEP = {"step": "photos", "columns": "p", "folder": "photos"}
NET = "resnet18.a1_in1k"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8))
    noise.save(folder / "sharp.png")
    noise.filter(ImageFilter.GaussianBlur(2)).save(folder / "blurred.png")
    Image.new("L", (640, 480), 100).save(folder / "grey.jpg")
    Image.new("RGB", (2, 1), (255, 0, 0)).save(folder / "red.png")
    return folder


def test_measures(apply, folder):
    made = apply(STEP, {"p": ["grey.jpg", "red.png", "sharp.png", "blurred.png"]})
    redness = 0.3 * np.hypot(255, 127.5)
    assert_allclose(made[:2], [[0, 100, 0, 640, 480], [0, 76, redness, 2, 1]], atol=1e-3)
    assert made.p_sharpness[2] > 20 * made.p_sharpness[3] > 0


def test_ids_in_a_zip_file_give_the_same(apply, folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.iterdir():
            archive.write(file, f"data/jpg/{file.name}")
    zipped = STEP | {"folder": ["absent.zip", "all.zip"], "extension": ".png"}
    expected = apply(STEP, {"p": ["sharp.png", "red.png", "none.png"]})
    assert_allclose(apply(zipped, {"p": ["sharp", "data/jpg/red", "none"]}), expected)


def test_a_zip_file_is_indexed_again_only_when_it_changes(apply, folder, tmp_path):
    step, before = STEP | {"folder": "all.zip"}, open_zip.cache_info().misses
    for photo, width in [("red.png", 2), ("sharp.png", 120)]:
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            archive.write(folder / photo, "фото.png")
        for _ in range(2):
            assert apply(step, {"p": ["фото.png"]}).p_width.tolist() == [width]
    assert open_zip.cache_info().misses == before + 2


def test_missing_and_broken_photos_are_counted(apply, folder, tmp_path):
    (folder / "cut.png").write_bytes((folder / "sharp.png").read_bytes()[:500])
    (folder / "empty.jpg").touch()
    context = Context(data=Place.at(tmp_path))
    names = ["cut.png", "empty.jpg", "", "none.jpg", "x" * 5_000 + ".jpg", "red.png"]
    made = apply(STEP, {"p": names}, context=context)
    assert made.isna().sum(axis=1).tolist() == [5, 5, 5, 5, 5, 0]
    assert context.counts == {BROKEN: 2, MISSING: 3}


def test_no_path_leads_out_of_the_folder(apply, folder, tmp_path):
    (tmp_path / "photos-private").mkdir()
    Image.new("L", (9, 9)).save(outside := tmp_path / "photos-private" / "a.png")
    (folder / "link.png").symlink_to(outside)
    names = ["../photos-private/a.png", str(outside), "link.png", str(folder / "red.png")]
    assert apply(STEP, {"p": names}).p_width.notna().tolist() == [False, False, False, True]


def test_photos_in_another_store(apply, folder):
    store, content = Place("memory://columns-test"), (folder / "red.png").read_bytes()
    for name in ("photos/a.png", "b.png"):
        (store / name).write_bytes(content)
    made = apply(STEP, {"p": ["a.png", "../b.png", "c.png"]}, context=Context(data=store))
    store.remove()
    assert made.p_width.notna().tolist() == [True, False, False]


def test_an_absent_folder_is_an_error(apply):
    with pytest.raises(InputError, match=r"no folder or zip file of photos at .*photos"):
        apply(STEP, {"p": ["a.png"]})


def test_only_photos_change_the_fingerprint(folder):
    step, data = Photos(step="photos", columns="p"), Place.at(folder.parent)
    before = step.fingerprint(data)
    (folder / "run.json").touch()
    assert step.fingerprint(data) == before
    Image.new("L", (640, 480), 101).save(folder / "grey.jpg")
    assert step.fingerprint(data) != before


def test_changed_photos_are_read_again_in_training_and_in_prediction(train, folder, tmp_path):
    greys = np.arange(40) * 6

    def paint(shades):
        for number, shade in enumerate(shades):
            Image.new("L", (8, 8), int(shade)).save(folder / f"{number}.png")

    data = tmp_path / "train.csv"
    pd.DataFrame({"p": [f"{number}.png" for number in range(40)], "y": greys}).to_csv(data)
    recipe = {
        "target": "y",
        "clean": [STEP],
        "features": {"light": {"kind": "numbers", "columns": "p_brightness"}},
        "models": {"ridge": {"kind": "ridge", "inputs": ["light"], "alpha": 0.01}},
    }
    paint(np.random.default_rng(0).permutation(greys))
    assert train(data, recipe, cache=tmp_path / "cache").results.score > 50
    paint(greys)
    run = train(data, recipe, cache=tmp_path / "cache")
    assert run.results.score < 10
    assert_allclose(run.predict(data), greys, atol=5)


def test_a_net_by_name_and_from_a_folder_matches_timm(apply, folder, tmp_path):
    timm = pytest.importorskip("timm", reason="The extra 'photos' is not installed.")
    net = timm.create_model(NET, pretrained=True).eval()
    timm.models.save_for_hf(net, tmp_path / "net", safe_serialization=True)
    photo = Image.open(folder / "sharp.png").resize((224, 224))
    photo.save(folder / "square.png")
    batch = timm.data.create_transform(**timm.data.resolve_model_data_config(net))(photo)[None]
    embedding = net.global_pool(net.forward_features(batch))[0].detach()
    for name in (NET, "net"):
        step = STEP | {"net": name, "dimensions": 512}
        made = apply(step, {"p": ["red.png", "none.png", "square.png"]})
        assert_allclose(made.filter(like="embedding").iloc[2], embedding, atol=1e-3)
        assert_allclose(made.p_confidence[2], net(batch).softmax(1).max().item(), atol=1e-3)
        assert made.iloc[1].isna().all()
