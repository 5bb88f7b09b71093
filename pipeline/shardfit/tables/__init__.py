"""Users' tables: finding, reading, storing and writing them."""
