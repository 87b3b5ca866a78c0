"""Sizes past which an input is refused or split. docs/inputs.md lists them for users."""

MB = 1 << 20

COLUMNS = 2_000
ROW_BYTES = 16 * MB
FILES = 100_000
HEADER_ROWS = 50
NESTING = 20
LABELS = 10_000
WORKBOOK_BYTES = 50 * MB
WORKBOOK_UNPACKED_BYTES = 500 * MB
DOWNLOAD_BYTES = 20_480 * MB
DOWNLOAD_SECONDS = 3_600
SILENCE_SECONDS = 60

BATCH_ROWS = 65_536
BATCH_BYTES = 16 * MB
BLOCK_BYTES = MB
"""Smaller blocks cost more a byte. Larger ones leave holes in the heap that add up with the file."""
