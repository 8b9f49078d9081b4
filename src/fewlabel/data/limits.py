"""The largest input that we accept. Each limit lies well above real use, and is tested before the memory is spent."""

PIXELS = 120_000_000
IMAGE_BYTES = 500_000_000
TABLE_BYTES = 500_000_000
"""Of a table's text; for a compressed table, once unpacked."""
TABLE_ROWS = 5_000_000
TABLE_CELLS = 50_000_000
FOLDER_DEPTH = 40
VIDEO_BYTES = 50_000_000_000
VIDEO_HOURS = 24
VIDEO_FRAMES = 3_000_000
"""Of one clip, however few of them are taken."""
VIDEO_PIXELS = 8192 * 4352
"""Of one frame."""
SUBGROUPS = 1000
