"""What is kept of each field: counts of hashed values, and never a value itself."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.structs import Ints, Singles, SmallInts, Struct
from goowe.quality.alerts.detectors import GAUGE, MOMENT, record_type

# A field has three histograms side by side: of hashed values, of forms, and of half octaves of numbers.
FORMS, OCTAVES, BINS = 128, 160, 192
# The forms. Three are of positive numbers, and from WORDS on they go by a text's first letter and length.
NEGATIVE, ZERO, FRACTION, WHOLE, ROUND, TIME, WORDS = range(FORMS, FORMS + 7)
SLOTS, NONE = 8192, -1
SUSPECTS = 12  # The fields that are tried in pairs for a swap.
GAUGES = ("presence", "swap", "size", "forms", "tokens")

FIELD = np.dtype(
    # The window in hand. These come first, as every value touches them.
    record_type("hash present changes last_token sized", "octaves").descr
    + record_type(
        "born judged_from seen quiet longest_quiet values references partner has_stepped calendar"
        " usual_calendar",
        "change_rate misfit usual_misfit distinct usual_distinct words times fractions negatives"
        " zeros novel novel_forms commonest",
        **dict.fromkeys(GAUGES, GAUGE),
    ).descr
)


class Profiles(Struct):
    size: int
    scatter: int
    calendar_size: int
    calendar: Ints  # The tokens of the months' and weekdays' names.
    now: Annotated[NDArray[Any], MOMENT]
    fields: Annotated[NDArray[Any], FIELD]
    slots: SmallInts  # An open-addressed index of the fields.
    counts: Annotated[NDArray[np.uint16], np.dtype(np.uint16)]  # The window in hand, BINS for each field.
    usual: Singles  # Likewise, each bin's usual share of the values.
    # Scratch: the suspects, and the square roots of their latest and usual shares. One more is on trial.
    suspects: Ints
    roots: Singles
