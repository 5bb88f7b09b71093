"""What Pillow alone can tell of a photo."""

import io
import warnings
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = "JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"
_MEASURED_SIDE = 128  # photos are shrunk alike, so that sharpness doesn't just measure size


class Measures(NamedTuple):
    sharpness: float
    brightness: float
    colourfulness: float
    width: float
    height: float


def decode(content: bytes, side: int = _MEASURED_SIDE) -> "tuple[Image, tuple[int, int]] | None":
    """The upright photo, at least `side` pixels each way if it was, and its full size."""
    from PIL import ExifTags, Image, ImageOps

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            photo = Image.open(io.BytesIO(content), formats=_FORMATS)
            width, height = photo.size
            photo.draft("RGB", (side, side))
            is_on_its_side = photo.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            ImageOps.exif_transpose(photo, in_place=True)
            return photo.convert("RGB"), (height, width) if is_on_its_side else (width, height)
    except Exception:  # Pillow's decoders tell a damaged file by a dozen types of error.
        return None


def measure(photo: "Image", size: tuple[int, int]) -> Measures:
    """The deviation of the Laplacian, the mean grey, and Hasler and Süsstrunk's colourfulness."""
    from PIL import Image

    if (shrinking := _MEASURED_SIDE / max(photo.size)) < 1:
        width, height = (max(1, round(side * shrinking)) for side in photo.size)
        photo = photo.resize((width, height), Image.Resampling.BOX)
    grey = np.asarray(photo.convert("L"), np.float32)
    red, green, blue = (np.asarray(band, np.float32) for band in photo.split())
    around = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    sharpness = (around - 4 * grey[1:-1, 1:-1]).std() if around.size else 0.0
    redness, yellowness = red - green, (red + green) / 2 - blue
    spread, cast = (
        np.hypot(redness.std(), yellowness.std()),
        np.hypot(redness.mean(), yellowness.mean()),
    )
    return Measures(float(sharpness), float(grey.mean()), float(spread + 0.3 * cast), *size)
