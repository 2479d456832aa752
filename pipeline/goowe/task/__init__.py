"""One partition: merge, join, learn, measure, snapshot. No network and no clock."""
