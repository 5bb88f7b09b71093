"""The error that users see when their cluster is at fault."""

import re

# A password may hold slashes, as S3's keys do. A question mark alone may belong to a glob.
_URL_USER = re.compile(r"(?<=://)([^/\s:]*:(?!\d+/)[^\s@]*)?[^/\s]*@")
_URL_QUERY = re.compile(r"(://[^?\s]*)\?[^\s'\"]*=[^\s'\"]*")


def without_credentials(text: str) -> str:
    """Drop the user, password and query string from every URL in a text."""
    return _URL_QUERY.sub(r"\1", _URL_USER.sub("", text))


class ClusterError(RuntimeError):
    """The user's cluster or options are at fault; the message names the worker and the cure."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))
