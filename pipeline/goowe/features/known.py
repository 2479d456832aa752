"""The fields and categories that have places, in a form that kernels can look up and count in."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from goowe.limits import MAX_CATEGORIES, MAX_FEATURES, SHARED_CATEGORIES
from goowe.native.jit import kernel
from goowe.native.structs import Ints, SmallInts, Struct, entry, inlined, inner
from goowe.records.cells import SCATTER
from goowe.records.meaning import mix

OWN_CATEGORIES = MAX_CATEGORIES - SHARED_CATEGORIES
NAME_SLOTS, CATEGORY_SLOTS = 4 * MAX_FEATURES, 2 * MAX_CATEGORIES
NAME_CANDIDATES, CATEGORY_CANDIDATES = 16_384, 1024
SKETCH_BITS = 10
LOG_SIZE = 2 * MAX_FEATURES
NONE = -1

# A category gives up its code after this many of its own usual gaps, to a value that has come this often.
_IDLE_GAPS, _SIGHTINGS, _CANDIDATE_ROWS, _CODES_TRIED = 8, 3, 8192, 8

_WHOLE_NUMBERS = [
    "hash",  # Of the dotted name.
    "position",  # Its column in the matrix that is being filled.
    "first",  # The rows at which it came first and last, and the count of rows that had it.
    "last",
    "seen",
    "unread",  # Values that were lost, as words among numbers are.
    "nominal",
    "declared",  # Whether a format has declared it nominal.
    "fixed",  # Whether an option has settled its kind.
    "turning",  # Whether its values now call for the other kind.
    "dated",  # Whether it holds times, so that a bare number is a count since 1970.
    "day_first",
    "last_kind",
    "block",  # Where its categories are, or NONE.
    "categories",
    "hand",  # The next code to try for a new value once all are taken.
    "non_booleans",  # Among its categories.
    "false_code",
    "true_code",
    # The current window of values, by which its kind is checked.
    "counted",
    "words",
    "marked",
    "times",
    "fractions",
    "word_bits",  # A bit for each hash, to tell few values from many.
    "number_bits",
    "sized",  # The count of numbers other than 0, and the sum of their binary exponents.
    "exponents",
    "last_token",
    "usual_windows",  # The counts of windows whose numbers had the usual size, and since then another.
    "odd_windows",
]
FIELD = np.dtype(
    [(name, np.int64) for name in _WHOLE_NUMBERS]
    + [(name, np.float64) for name in ("last_number", "usual_exponent", "odd_exponent")]
)
# A category, or a candidate for a place: a name's hash or a value's token, with its sightings.
SIGHTINGS = np.dtype([(name, np.int64) for name in ("token", "seen", "first", "last")])
Sightings = Annotated[NDArray[Any], SIGHTINGS]


class Known(Struct):
    rows: int
    width: int  # The count of fields.
    quick_places: int  # How many new fields may still have a column at first sight.
    left_out: int
    turning: int
    logged: int
    scatter: int
    fields: Annotated[NDArray[Any], FIELD]
    sketches: Annotated[NDArray[np.uint8], np.dtype(np.uint8)]  # HyperLogLog registers, by field.
    name_slots: SmallInts  # An open-addressed index of the fields.
    name_candidates: Sightings
    # These three have a block for each field that has been nominal.
    categories: Sightings
    category_slots: SmallInts
    category_candidates: Sightings
    log: Ints  # The cell, field and code of each new category, whose text Python then notes.

    def __init__(self) -> None:
        self.scatter = SCATTER
        self.fields, self.sketches = np.zeros(0, FIELD), np.zeros((0, 1 << SKETCH_BITS), np.uint8)
        self.name_slots = np.full(NAME_SLOTS, NONE, np.int32)
        self.name_candidates = np.zeros(NAME_CANDIDATES, SIGHTINGS)
        self.categories = np.zeros((0, OWN_CATEGORIES), SIGHTINGS)
        self.category_slots = np.zeros((0, CATEGORY_SLOTS), np.int32)
        self.category_candidates = np.zeros((0, CATEGORY_CANDIDATES), SIGHTINGS)
        self.log = np.empty((LOG_SIZE, 3), np.int64)

    def add_fields(self, hashes: list[int]) -> None:
        new = np.zeros(len(hashes), FIELD)
        new["hash"], new["first"], new["last"] = hashes, self.rows, self.rows
        new["block"] = new["false_code"] = new["true_code"] = NONE
        sketches = np.zeros((len(new), 1 << SKETCH_BITS), np.uint8)
        self.set_fields(np.concatenate([self.fields, new]), np.concatenate([self.sketches, sketches]))

    def set_fields(self, fields: NDArray[Any], sketches: NDArray[np.uint8]) -> None:
        self.fields, self.sketches, self.width = fields, sketches, len(fields)
        self.name_slots[:] = NONE
        _index_names(self)

    def give_block(self, field: int) -> None:
        """Room for the field's categories, of which it then has none."""
        taken = set(self.fields["block"].tolist())
        block = next(block for block in range(len(taken) + 1) if block not in taken)
        for name in ("categories", "category_slots", "category_candidates"):
            blocks = getattr(self, name)
            if block == len(blocks):
                blocks = np.concatenate([blocks, np.zeros((block // 2 + 1, blocks.shape[1]), blocks.dtype)])
                setattr(self, name, blocks)
            blocks[block] = NONE if name == "category_slots" else 0
        self.fields["block"][field] = block

    def take_block(self, field: int) -> None:
        self.fields[["block", "false_code", "true_code"]][field] = NONE
        self.fields[["categories", "hand", "non_booleans"]][field] = 0


@inlined()
def find_field(known: Known, name_hash: int) -> int:
    slot = (name_hash * known.scatter >> 32) & NAME_SLOTS - 1
    while known.name_slots[slot] != NONE and known.fields[known.name_slots[slot]].hash != name_hash:
        slot = (slot + 1) & NAME_SLOTS - 1
    return known.name_slots[slot]


@entry()
def _index_names(known: Known) -> None:
    for field in range(known.width):
        slot = (known.fields[field].hash * known.scatter >> 32) & NAME_SLOTS - 1
        while known.name_slots[slot] != NONE:
            slot = (slot + 1) & NAME_SLOTS - 1
        known.name_slots[slot] = field


@inlined()
def _category_slot(known: Known, block: int, token: int) -> int:
    """The slot that holds the token's code, or else the empty one where it belongs."""
    slot = ((token ^ token >> 32) * known.scatter >> 32) & CATEGORY_SLOTS - 1
    while True:
        code = known.category_slots[block * CATEGORY_SLOTS + slot]
        if code == NONE or known.categories[block * OWN_CATEGORIES + code].token == token:
            return block * CATEGORY_SLOTS + slot
        slot = (slot + 1) & CATEGORY_SLOTS - 1


@inlined()
def find_category(known: Known, block: int, token: int) -> int:
    return known.category_slots[_category_slot(known, block, token)]


@entry()
def index_categories(known: Known, block: int, count: int) -> None:
    for slot in range(CATEGORY_SLOTS):
        known.category_slots[block * CATEGORY_SLOTS + slot] = NONE
    for code in range(count):
        slot = _category_slot(known, block, known.categories[block * OWN_CATEGORIES + code].token)
        if known.category_slots[slot] == NONE:
            known.category_slots[slot] = code


@inner()
def place_category(known: Known, field: int, token: int) -> int:
    """A code for a value that has none: a free one, or an idle one if it keeps coming; or else NONE."""
    own, now = known.fields[field], known.rows
    first_code = own.block * OWN_CATEGORIES
    if own.categories < OWN_CATEGORIES:
        code = own.categories
        own.categories += 1
        category = known.categories[first_code + code]
        category.token, category.first = token, now
        known.category_slots[_category_slot(known, own.block, token)] = code
        return code
    candidate = known.category_candidates[own.block * CATEGORY_CANDIDATES + mix(token) % CATEGORY_CANDIDATES]
    # A newcomer takes the slot by a coin's toss, or two values that came in turn would keep each other out.
    yields = candidate.token != token and candidate.seen <= mix(token + now) & 1
    if yields or now - candidate.first > _CANDIDATE_ROWS:
        candidate.token, candidate.seen, candidate.first = token, 0, now
    if candidate.token != token:
        return NONE
    candidate.seen += 1
    for _ in range(_CODES_TRIED if candidate.seen >= _SIGHTINGS else 0):
        code, own.hand = own.hand, (own.hand + 1) % OWN_CATEGORIES
        category = known.categories[first_code + code]
        usual_gap = (category.last - category.first) // max(1, category.seen - 1)
        if category.last < candidate.first and now - category.last > _IDLE_GAPS * usual_gap:
            category.token, category.seen, category.first = token, candidate.seen - 1, candidate.first
            candidate.token = candidate.seen = candidate.first = 0
            index_categories(known, own.block, own.categories)
            return code
    return NONE


@kernel(_nrt=False)
def shared_code(text_hash: int) -> int:
    return OWN_CATEGORIES + (text_hash ^ text_hash >> 32) % SHARED_CATEGORIES
