"""Streams that are made of other streams: joins, filters, MOA's option strings, and the named streams."""
