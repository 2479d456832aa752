"""The kinds of value. The first seven are also what a format can declare, before any text is read."""

(
    MISSING,
    NUMBER,
    INTEGER,  # A whole number that fits 64 bits.
    TEXT,
    CATEGORY,  # Text that is declared to be a category, whatever it spells.
    TIME,  # Milliseconds since 1970.
    DURATION,  # Milliseconds; also a time of day.
    BOOLEAN,
    BLANK,  # "NA" or "None": a category among categories, and missing among numbers.
    CODE,  # Digits such as 007, whose number would not tell them from others.
    DAY_FIRST,  # A time such as 31/01/2024.
    MONTH_FIRST,  # 01/31/2024.
    EITHER_FIRST,  # 01/02/2024.
) = range(13)
