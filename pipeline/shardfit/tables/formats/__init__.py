"""File formats, each giving its cells as it has them, behind the interface in `raw`."""
