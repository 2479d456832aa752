"""The stated limits on input. Past them a record is refused, except where noted."""

MAX_RECORD_BYTES = 512 * 1024
MAX_NESTING = 16
MAX_FEATURES = 2048
MAX_FIELDS = 65_536  # In one record, at any depth: null and dropped ones count too.
MAX_CLASSES = 256
MAX_NAME_BYTES = 1024  # Of a feature's dotted name, and of a class.

# A nominal column's codes are below MAX_CATEGORIES. The last SHARED_CATEGORIES of them are hashed
# buckets, which the values that come after the others are taken share; no value is refused.
MAX_CATEGORIES = 1024
SHARED_CATEGORIES = 32
