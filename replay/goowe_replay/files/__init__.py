"""Files as streams.

`input` gives a file's bytes in blocks. One module a format turns them into a `Table` of raw columns.
`columns` gives each column its role and kind, with `numbers`, `nominals` and `times`. `source` joins these.
"""
