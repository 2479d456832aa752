"""One step of the event tier: `_serve`, or `_hear` and `_learn`."""

import numpy as np

from goowe.learners.base import PREDICT
from goowe.learners.plus.events.blend import Blend, combine, learn_blend
from goowe.learners.plus.events.boosting import Boosting, learn_boosting, score_boosting
from goowe.learners.plus.events.fields import NONE, Fields, is_text, learn_rates, note_fields, read_fields
from goowe.learners.plus.events.history import History, describe_history, note_label, note_row
from goowe.learners.plus.events.network import Network, learn_network, score_network
from goowe.learners.plus.events.pairs import Pairs, learn_pairs, score_pairs
from goowe.learners.plus.events.replay import ROOM, Replay, keep
from goowe.learners.plus.events.row import (
    BOOSTED,
    FIRST_CHANGE,
    FIRST_KEY_CODE,
    FIRST_PLACE_TERM,
    FIRST_TIER,
    KEY_CODES,
    LETTERS,
    LINEAR,
    MEMBER_COUNT,
    NETWORK,
    PAIRS,
    WORDS,
    Row,
    as_term,
    clear,
    mix,
    read_memo,
    uniform,
    write_memo,
)
from goowe.learners.plus.events.scout import Scout, scout_keys
from goowe.learners.plus.events.sparse import Sparse, learn_sparse, score_sparse
from goowe.learners.plus.events.text import Tokeniser, add_tag, add_text, begin_text, count_words, end_text
from goowe.learners.plus.events.waiting import (
    LENGTH,
    MEMO,
    NOTHING,
    Waiting,
    has_room,
    hold,
    next_of_cohort,
    next_overdue,
    note_other,
    record_at,
    release,
)
from goowe.learners.plus.stacker import LEAST_PROBABILITY
from goowe.learners.raw import (
    ABSENT,
    CATEGORY,
    HEAR,
    LEARN,
    NUMBER,
    REPEAT,
    SPAN_BITS,
    TAG,
    TIME,
    Bytes,
    RawRows,
    text_span,
)
from goowe.learners.weighting.weight_log import WeightRecorder, begin_report, report_is_due, report_member
from goowe.limits import MAX_CLASSES
from goowe.native.structs import Floats, Ints, SmallInts, Struct, entry, inlined, linked
from goowe.values import kinds

_REPLAYS = 2
_ALL_KEPT = 2000  # Labels, after which a row that was well predicted may be passed over.


class TierState(Struct):
    """A class has a slot here for life, wherever it moves among the learner's classes."""

    fields: Fields
    history: History
    replay: Replay
    scout: Scout
    waiting: Waiting
    network: Network
    boosting: Boosting
    linear: Sparse
    pairs: Pairs
    words: Sparse
    letters: Sparse
    blend: Blend

    seed: int
    features: int
    classes: int
    places: int
    turns: Ints
    muted: int  # A bit for each member.
    slots: int
    slot_of: Ints  # (classes)
    place_of: Ints  # (features): NONE past the last place
    is_nominal: Bytes
    rows: int
    learned: int
    labels_before: int  # Those that the model has learned and this tier has not: from before it, or held.
    shares: Floats  # (MAX_CLASSES): of the recent labels, by slot
    usual: int  # The slot of the class that is no hit.

    row: Row
    tokeniser: Tokeniser
    terms: SmallInts
    log: WeightRecorder
    first_id: int  # Of its members, in the log.
    report_every: int
    answers: Floats  # (predictions, classes): the first tier's, which give way to ours
    answered: int


@inlined()
def _length(raw: RawRows, cell: int) -> int:
    return text_span(raw, cell) & 2**SPAN_BITS - 1


@linked
def _read_cells(tier: TierState, raw: RawRows, at: int, in_stream: int) -> None:
    """Hand the row's values to `fields`, and its text to the tokeniser."""
    fields, source, size = tier.fields, raw.source[at], 0
    for place in range(fields.places):
        fields.kinds[place], fields.tokens[place], fields.numbers[place] = ABSENT, 0, np.nan
    for cell in range(raw.cells[2 * source], raw.cells[2 * source + 1]):
        if raw.column_of[cell - raw.first_cell] >= 0:
            size += 1 + _length(raw, cell)
    begin_text(tier.tokeniser, size)
    for cell in range(raw.cells[2 * source], raw.cells[2 * source + 1]):
        own, kind = raw.column_of[cell - raw.first_cell], raw.kind[cell]
        if own < 0 or raw.position[own] < 0 or kind == kinds.MISSING:
            continue
        column, role = raw.position[own], raw.roles[2 * own]
        place, nominal = tier.place_of[column], tier.is_nominal[column]
        if role == TAG and (nominal or kind == kinds.INTEGER):
            add_tag(tier.tokeniser, mix(raw.roles[2 * own + 1], raw.token[cell]))
        if place == NONE:
            continue
        if role == NUMBER or (role == TAG and not nominal):
            role = CATEGORY if nominal else TIME if kind == kinds.TIME or kind >= kinds.DAY_FIRST else NUMBER
        fields.kinds[place], fields.tokens[place] = role, mix(0, raw.token[cell]) | 1
        fields.numbers[place] = raw.x[at * tier.features + column]
        if nominal and _length(raw, cell):
            text = raw.text[text_span(raw, cell) >> SPAN_BITS :]
            if is_text(fields, place) and tier.blend.awake >> WORDS:
                add_text(tier.tokeniser, text, _length(raw, cell))
            if in_stream and (fields.count[place] < 256 or tier.rows % 16 == 0):
                words = count_words(text, _length(raw, cell)) + 1e-9
                fields.wordiness[place] += (words - fields.wordiness[place]) / min(
                    fields.count[place] + 1, 256
                )
    end_text(tier.tokeniser, tier.row)
    tier.row.word_count *= tier.blend.awake >> WORDS & 1  # So that they take no room in the memo.
    tier.row.letter_count *= tier.blend.awake >> LETTERS & 1


@linked
def _linear_terms(tier: TierState) -> int:
    """The row's terms, its pairs and, more faintly, a bin of each code of its history."""
    row, terms, count = tier.row, tier.terms, 0
    for at in range(FIRST_PLACE_TERM + row.places):
        terms[count] = as_term(mix(at, row.terms[at])) & ~7 | 1
        count += row.terms[at] != 0
    for key in range(1, row.key_count):
        terms[count] = as_term(row.keys[key]) & ~7 | 1
        count += row.keys[key] != 0 and tier.fields.key_places[2 * key + 1] != NONE
    for code in range(FIRST_CHANGE, FIRST_KEY_CODE + row.key_count * KEY_CODES):
        terms[count] = (code * 16 + (row.codes[code] >> 4)) * (tier.slots + 3 & -4) << 3
        count += row.codes[code] != 0
    return count


@linked
def score_row(tier: TierState, answer: Floats) -> None:
    row, slots, scores = tier.row, tier.slots, tier.row.scores
    row.voters = tier.blend.awake & ~((row.word_count == 0) << WORDS | (row.letter_count == 0) << LETTERS)
    if row.voters >> FIRST_TIER & 1:
        for slot in range(slots):
            scores[slot] = -12.0
        for label in range(tier.classes):
            scores[tier.slot_of[label]] = np.log(answer[label] + 6e-6)
    if row.voters >> NETWORK & 1:
        score_network(tier.network, tier.replay, row, scores[NETWORK * MAX_CLASSES :])
    if row.voters >> BOOSTED & 1:
        score_boosting(tier.boosting, row, scores[BOOSTED * MAX_CLASSES :])
    if row.voters >> LINEAR & 1:
        score_sparse(tier.linear, tier.terms, _linear_terms(tier), slots, scores[LINEAR * MAX_CLASSES :])
    if row.voters >> PAIRS & 1:
        score_pairs(tier.pairs, tier.fields, row, slots, scores[PAIRS * MAX_CLASSES :])
    if row.voters >> WORDS & 1:
        score_sparse(tier.words, row.words, row.word_count, slots, scores[WORDS * MAX_CLASSES :])
    if row.voters >> LETTERS & 1:
        score_sparse(tier.letters, row.letters, row.letter_count, slots, scores[LETTERS * MAX_CLASSES :])
    combine(tier.blend, row)
    row.chance, mass = 1.0 - tier.blend.shares[tier.usual], 0.0
    for label in range(tier.classes):
        answer[label] = tier.blend.shares[tier.slot_of[label]] + LEAST_PROBABILITY
        mass += answer[label]
    for label in range(tier.classes):
        answer[label] /= mass


@linked
def _serve(tier: TierState, raw: RawRows, at: int, in_stream: int) -> None:
    row, source = tier.row, raw.source[at]
    clear(row)
    row.number, row.learned, row.classes, row.chance = tier.rows, tier.learned, tier.slots, -1.0
    base_rate = min(max(1.0 - tier.shares[tier.usual], 0.5 / (tier.learned + 1)), 0.999)
    _read_cells(tier, raw, at, in_stream)
    read_fields(tier.fields, row, raw.times[source], base_rate)
    describe_history(tier.history, tier.fields, row, base_rate)
    if tier.learned:
        score_row(tier, tier.answers[tier.answered * tier.classes :])
    tier.answered += 1
    if in_stream:
        note_row(tier.history, tier.fields, row)
        note_fields(tier.fields, row)
        tier.rows += 1
        raw.memo_bounds[2 * source] = raw.memo_end
        raw.memo_end += write_memo(row, raw.memos[raw.memo_end :])
        raw.memo_bounds[2 * source + 1] = raw.memo_end


@inlined()
def _count_label(tier: TierState, slot: int) -> None:
    tier.learned += 1
    for other in range(tier.slots):
        tier.shares[other] += ((other == slot) + 1e-12 - tier.shares[other]) / min(tier.learned, 20_000)
    # Two classes mirror each other, so history has nothing to gain from a change.
    if tier.slots > 2 and tier.shares[slot] > 8.0 * tier.shares[tier.usual]:
        tier.usual = slot


@linked
def _learn(tier: TierState, slot: int) -> None:
    row, replay, awake, hit = tier.row, tier.replay, tier.blend.awake, int(slot != tier.usual)
    _count_label(tier, slot)
    learn_rates(tier.fields, row, hit)
    chance, row.voters = 1.0, row.voters & awake
    if row.voters and slot < row.classes <= tier.slots:
        # What young members said tells little of what they are now.
        learn_blend(tier.blend, row, slot, min(max(row.learned / tier.learned, 0.0), 1.0))
        chance = min(max(25.0 * (1.0 - tier.blend.shares[slot]), 1 / 16, _ALL_KEPT / tier.learned), 1.0)
    if row.word_count and awake >> WORDS & 1:
        learn_sparse(tier.words, row.words, row.word_count, tier.slots, slot)
    if row.letter_count and awake >> LETTERS & 1:
        learn_sparse(tier.letters, row.letters, row.letter_count, tier.slots, slot)
    if awake >> LINEAR & 1:
        learn_sparse(tier.linear, tier.terms, _linear_terms(tier), tier.slots, slot)
    if awake >> PAIRS & 1:
        learn_pairs(tier.pairs, tier.fields, row, tier.slots, slot)
    if uniform(tier.seed, tier.learned) >= chance:
        return
    at = keep(replay, row, slot, hit, 1.0 / chance)
    lag = min(max(tier.learned - row.learned - 1, 0), tier.learned) * (replay.count / tier.learned)
    replay.lag += (lag + 1e-9 - replay.lag) / 64
    scout_keys(tier.scout, replay, tier.fields)
    if awake >> BOOSTED & 1:
        learn_boosting(tier.boosting, replay, at, tier.learned)
    if awake >> NETWORK & 1:
        for again in range(_REPLAYS):
            other = int(uniform(tier.seed + 1 + again, tier.learned) * min(replay.count, ROOM))
            learn_network(tier.network, replay, other, 0)
        learn_network(tier.network, replay, at, 1)


@linked
def _learn_held(tier: TierState, place: int) -> None:
    record, slot = record_at(tier.waiting, place), release(tier.waiting, place)
    if 0 <= slot < tier.slots and read_memo(tier.row, record[MEMO:], record[LENGTH]):
        tier.labels_before = max(tier.labels_before - 1, 0)
        _learn(tier, slot)


@linked
def _learn_fairly(tier: TierState, raw: RawRows, step: int, slot: int) -> None:
    """Learn the row in hand or hold it back, and learn those that have been held long enough."""
    waiting, serial, source = tier.waiting, raw.serial[raw.row[step]], raw.source[raw.row[step]]
    if raw.is_early[step] and serial >= raw.inherited_below and has_room(waiting):
        start, stop = raw.memo_bounds[2 * source], raw.memo_bounds[2 * source + 1]
        hold(waiting, serial, slot, raw.memos[start:], stop - start)
        tier.labels_before += 1
    else:
        _learn(tier, slot)
        note_other(waiting, serial, raw.now[step])
    while waiting.first < waiting.end:
        place = next_of_cohort(waiting, serial)
        if place == NOTHING:
            break
        _learn_held(tier, place)
    for _ in range(2):
        place = next_overdue(waiting, raw.now[step])
        if place != NOTHING:
            _learn_held(tier, place)


@inlined()
def _report(tier: TierState) -> None:
    begin_report(tier.log, tier.labels_before + tier.learned)
    for member in range(MEMBER_COUNT):
        if member < WORDS or (tier.words.learned and tier.blend.textless < 0.9):
            number = tier.first_id + member
            report_member(tier.log, number, number, tier.learned, tier.blend.weights[member])


@entry()
def take_steps(tier: TierState, raw: RawRows, begin: int, end: int, memo_room: int) -> int:
    """Returns `end`, or the step whose memo might not fit."""
    for step in range(begin, end):
        at = raw.row[step]
        if raw.label[step] == PREDICT:
            if raw.memo_end > memo_room:
                return step
            _serve(tier, raw, at, int(raw.serial[at] >= 0 and raw.action[step] != REPEAT))
            continue
        slot, bounds = tier.slot_of[raw.label[step]], raw.memo_bounds[2 * raw.source[at] :]
        # A row has no memo if it was served before the tier opened.
        has_memo = read_memo(tier.row, raw.memos[bounds[0] :], bounds[1] - bounds[0])
        if raw.serial[at] < raw.inherited_below:
            tier.row.voters, tier.row.chance, tier.row.classes = 0, -1.0, 0
        # A label is not heard early unless its class is known, so that must go by when the row was served.
        heard_early = raw.action[step] != HEAR | LEARN and slot < tier.row.classes
        if has_memo and raw.action[step] & (HEAR if heard_early else LEARN):
            note_label(tier.history, tier.row, slot, int(slot != tier.usual))
        if raw.action[step] & LEARN:
            if has_memo:
                _learn_fairly(tier, raw, step, slot)
            else:
                tier.labels_before += 1
            if report_is_due(tier.labels_before + tier.learned, tier.report_every, False):
                _report(tier)
    return end
