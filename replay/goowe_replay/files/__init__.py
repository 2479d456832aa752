"""Files as streams.

`input` gives a file's bytes in blocks, and the `FormatReader` of its format turns them into flat columns.
`row_maker` gives each column its role. `numbers` and `times` undo the local ways of writing them, which only
a whole column can settle. What a value then means is for `goowe.values` to say. `source` joins these.
"""
