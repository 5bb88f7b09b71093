"""Process-wide settings for blocks that overlap in threads, and so don't end in order."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack


class WhileAnyInside:
    """Enters `setting()` with the first thread to come, and leaves it with the last to go."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting = setting
        self._lock = threading.Lock()
        self._inside = 0
        self._held = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._held.enter_context(self._setting())
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._held.close()
