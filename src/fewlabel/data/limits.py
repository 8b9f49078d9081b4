"""The largest input that we accept. Each limit lies well above real use, and is tested before the memory is spent."""

PIXELS = 120_000_000
IMAGE_BYTES = 500_000_000
TABLE_BYTES = 500_000_000
"""Of a table's text; for a compressed table, once unpacked."""
TABLE_ROWS = 5_000_000
TABLE_CELLS = 50_000_000
FOLDER_DEPTH = 40
