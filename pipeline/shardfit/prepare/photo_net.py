"""A pretrained net's view of photos. Only this file needs the extra `photos`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from shardfit.errors import InputError
from shardfit.metrics import Numbers

if TYPE_CHECKING:
    from PIL.Image import Image


class PhotoNet:
    def __init__(self, name: str) -> None:
        try:
            import timm
        except ImportError:
            raise InputError(
                f"The net {name!r} needs timm here and on every worker: "
                "pip install '.[photos]' in a clone."
            ) from None
        try:
            self._net: Any = timm.create_model(name, pretrained=True).eval()
        except Exception as error:  # timm, the hub's client and safetensors each have their own.
            raise InputError(
                f"The net {name!r} can't be loaded: {error} Give a timm model's name, such as "
                "'resnet18.a1_in1k', or a folder with its config.json and model.safetensors."
            ) from error
        settings = timm.data.resolve_model_data_config(self._net)
        self._transform = timm.data.create_transform(**settings)
        self.side = int(settings["input_size"][-1])

    def crop(self, photo: "Image") -> Any:
        """The photo's middle, as the net takes it."""
        # Cut square first, or a sliver of a photo would be enlarged to an enormous length.
        side = min(photo.size)
        left, top = ((length - side) // 2 for length in photo.size)
        return self._transform(photo.crop((left, top, left + side, top + side)))

    def describe(self, crops: Sequence[Any], dimensions: int) -> Numbers:
        """For each crop, the top class's probability and then the embedding, pooled to size."""
        import torch

        with torch.inference_mode():
            maps = self._net.forward_features(torch.stack(list(crops)))
            confidence = self._net.forward_head(maps).softmax(dim=1).amax(dim=1, keepdim=True)
            embedding = self._net.forward_head(maps, pre_logits=True)
            pooled = torch.nn.functional.adaptive_avg_pool1d(embedding, dimensions)
            return np.asarray(torch.cat([confidence, pooled], dim=1).numpy(), np.float64)


@lru_cache(maxsize=2)
def load_net(name: str, stamp: str) -> PhotoNet:
    """Once for each process, and again when the `stamp` of the net's folder changes."""
    return PhotoNet(name)
