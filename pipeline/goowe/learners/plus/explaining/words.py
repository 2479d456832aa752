"""What each text, and each of its words, added to a row's score. The members that read them are linear."""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.events.fields import NONE, is_text
from goowe.learners.plus.events.row import LETTERS, MOST_TEXT_TERMS, WORDS, Bytes, Row, mix
from goowe.learners.plus.events.sparse import Sparse, weights_of
from goowe.learners.plus.events.steps import TierState
from goowe.learners.plus.events.text import add_tag, add_text, begin_text, end_text
from goowe.learners.raw import SPAN_BITS, TAG, RawRows, text_span
from goowe.limits import MAX_CLASSES
from goowe.native.structs import Floats, SmallInts, Struct, entry, flat, inlined, linked
from goowe.values import kinds

_PLACES = 4 * MOST_TEXT_TERMS


class Words(Struct):
    """A hash table, for each of the two members, of the row's terms and what they added to the log-odds."""

    mask: int
    terms: SmallInts  # (2, _PLACES)
    added: Floats
    piece: Row

    def __init__(self) -> None:
        self.terms, self.added = np.zeros((2, _PLACES), np.int32), np.zeros((2, _PLACES))
        self.piece = Row()


@inlined()
def _place(words: Words, channel: int, term: int) -> int:
    at = term >> 3 & words.mask
    while words.terms[channel * _PLACES + at] not in (0, term >> 3):
        at = at + 1 & words.mask
    return channel * _PLACES + at


@inlined()
def _note_member(
    words: Words, tier: TierState, member: int, model: Sparse, terms: SmallInts, count: int, weights: Floats
) -> float:
    """Returns what the member added, against an answer of the classes' shares."""
    channel, share, total = member - WORDS, tier.blend.weights[member], 0.0
    for at in range(words.mask + 1):
        words.terms[channel * _PLACES + at], words.added[channel * _PLACES + at] = 0, 0.0
    if not tier.row.voters >> member & 1:
        return 0.0
    for at in range(count):
        place, own = _place(words, channel, terms[at]), weights_of(model, terms[at])
        words.terms[place] = terms[at] >> 3
        for slot in range(tier.slots):
            words.added[place] += share * model.values[at] * own[slot] * weights[slot]
    for slot in range(tier.slots):
        score = tier.row.scores[member * MAX_CLASSES + slot]
        total += share * weights[slot] * (score - np.log(tier.shares[slot] + 1e-6))
    return total


@linked
def _added_by_piece(words: Words, tier: TierState) -> float:
    """By the terms that the tokeniser holds."""
    piece, total = words.piece, 0.0
    end_text(tier.tokeniser, piece)
    for at in range(piece.word_count):
        total += words.added[_place(words, 0, piece.words[at])]
    for at in range(piece.letter_count):
        total += words.added[_place(words, 1, piece.letters[at])]
    return total


@inlined()
def _added_by_text(words: Words, tier: TierState, text: Bytes, length: int) -> float:
    begin_text(tier.tokeniser, length + 1)
    add_text(tier.tokeniser, text, length)
    return _added_by_piece(words, tier)


@entry()
def weigh_texts(
    words: Words,
    tier: TierState,
    raw: RawRows,
    at: int,
    weights: NDArray[np.float64],
    effects: NDArray[np.float64],
    spans: NDArray[np.int64],
) -> None:
    """For the row that was served last, give each column of text or tags its effect, and its text's span."""
    row, source, count, words.mask = tier.row, raw.source[at], 0, 63
    while words.mask < 2 * max(row.word_count, row.letter_count):
        words.mask = 2 * words.mask + 1
    rest = _note_member(words, tier, WORDS, tier.words, row.words, row.word_count, flat(weights))
    rest += _note_member(words, tier, LETTERS, tier.letters, row.letters, row.letter_count, flat(weights))
    for cell in range(raw.cells[2 * source], raw.cells[2 * source + 1]):
        own, span = raw.column_of[cell - raw.first_cell], text_span(raw, cell)
        if own < 0 or raw.position[own] < 0 or raw.kind[cell] == kinds.MISSING:
            continue
        column = raw.position[own]
        place, nominal = tier.place_of[column], tier.is_nominal[column]
        if place != NONE and nominal and span and is_text(tier.fields, place):
            text = raw.text[span >> SPAN_BITS :]
            effects[column], spans[column] = _added_by_text(words, tier, text, span & 2**SPAN_BITS - 1), span
        elif raw.roles[2 * own] == TAG and (nominal or raw.kind[cell] == kinds.INTEGER):
            add_tag(tier.tokeniser, mix(raw.roles[2 * own + 1], raw.token[cell]))
            effects[column], spans[column] = _added_by_piece(words, tier), -1
        else:
            continue
        rest, count = rest - effects[column], count + 1
    for column in range(len(spans)):
        if spans[column]:
            effects[column] += rest / count


@entry()
def weigh_words(
    words: Words,
    tier: TierState,
    text: NDArray[np.uint8],
    ends: NDArray[np.int64],
    added: NDArray[np.float64],
) -> None:
    """After `weigh_texts`: what each of the words in `text` added."""
    start = 0
    for word in range(len(ends)):
        added[word], start = _added_by_text(words, tier, flat(text)[start:], ends[word] - start), ends[word]
