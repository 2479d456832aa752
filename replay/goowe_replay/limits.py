"""The stated limits on what a source may hold. Past them it is refused."""

MAX_COLUMNS = 16_384
MAX_ROW_BYTES = 1 << 20
MAX_NESTING = 16
MAX_RECIPE_NESTING = 128
MAX_TREE_NODES = 100_000
