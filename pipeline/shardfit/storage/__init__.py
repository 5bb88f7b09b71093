"""Files at any URL, the claims on them, and the cache of stages."""

import os

Location = str | os.PathLike[str]
CACHE_LIMIT = "20GB"
