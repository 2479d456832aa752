"""Loan applicants, and ten rules that approve them (Agrawal, Imielinski and Swami, 1993)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from goowe_replay.generators.base import Block, Features, Generator, Random, numbered, option

# Ranges for the young, the middle-aged and the old; money is in thousands.
_SALARIES = (50, 100), (75, 125), (25, 75)
_EDUCATION = (0, 1), (1, 3), (2, 4)


class _People(NamedTuple):
    salary: np.ndarray
    commission: np.ndarray
    age: np.ndarray
    elevel: np.ndarray
    car: np.ndarray
    zipcode: np.ndarray
    hvalue: np.ndarray
    hyears: np.ndarray
    loan: np.ndarray


def _in_group_a(function: int, people: _People) -> np.ndarray:
    generation = np.digitize(people.age, [40, 60])
    salary, loan = people.salary / 1000, people.loan / 1000
    income = salary + people.commission / 1000

    def within(values: np.ndarray, *range_by_age: tuple[int, int]) -> np.ndarray:
        low, high = np.transpose(range_by_age)
        return (low[generation] <= values) & (values <= high[generation])

    match function:
        case 1:
            return generation != 1
        case 2:
            return within(salary, *_SALARIES)
        case 3:
            return within(people.elevel, *_EDUCATION)
        case 4:
            return np.where(
                within(people.elevel, *_EDUCATION),
                within(salary, (25, 75), (50, 100), (50, 100)),
                within(salary, (50, 100), (75, 125), (25, 75)),
            )
        case 5:
            return np.where(
                within(salary, *_SALARIES),
                within(loan, (100, 300), (200, 400), (300, 500)),
                within(loan, (200, 400), (300, 500), (100, 300)),
            )
        case 6:
            return within(income, *_SALARIES)
        case 7:
            return 2 * income / 3 - loan / 5 > 20
        case 8:
            return 2 * income / 3 - 5 * people.elevel > 20
        case 9:
            return 2 * income / 3 - 5 * people.elevel - loan / 5 > 10
        case _:
            equity = people.hvalue / 1000 * np.maximum(people.hyears - 20, 0) / 10
            return 2 * income / 3 - 5 * people.elevel + equity / 5 > 10


@dataclass(kw_only=True)
class Agrawal(Generator):
    """Whether one of ten rules approves a loan. The numbers are perturbed after the rule has seen them."""

    function: int = option("f", 1, 1, 10)
    perturbation: float = option("p", 0.05, 0, 1)

    classes = ("groupA", "groupB")

    def features(self) -> Features:
        nominal = {
            "elevel": numbered("level", 5, first=0),
            "car": numbered("car", 20),
            "zipcode": numbered("zipcode", 9),
        }
        return {name: nominal.get(name) for name in _People._fields}

    def blocks(self, random: Random, size: int) -> Iterator[Block]:
        while True:
            salary = random.uniform(20_000, 150_000, size)
            zipcode = random.integers(9, size=size)
            people = _People(
                salary=salary,
                commission=random.uniform(10_000, 75_000, size) * (salary < 75_000),
                age=random.integers(20, 81, size),
                elevel=random.integers(5, size=size),
                car=random.integers(20, size=size),
                zipcode=zipcode,
                hvalue=(9 - zipcode) * random.uniform(50_000, 150_000, size),
                hyears=random.integers(1, 31, size),
                loan=random.uniform(0, 500_000, size),
            )
            labels = ~_in_group_a(self.function, people)
            yield self._perturbed(people, random) if self.perturbation else people, labels

    def _perturbed(self, people: _People, random: Random) -> _People:
        def shaken(values: np.ndarray, low: int, high: int, spread: np.ndarray | None = None) -> np.ndarray:
            shift = self.perturbation * random.uniform(-1, 1, len(values))
            return np.clip(values + shift * (high - low if spread is None else spread), low, high)

        return people._replace(
            salary=shaken(people.salary, 20_000, 150_000),
            commission=shaken(people.commission, 10_000, 75_000) * (people.commission > 0),
            age=shaken(people.age, 20, 80).round(),
            # MOA's perturbed house values never pass 135,000. We do the same, so that results compare.
            hvalue=shaken(people.hvalue, 0, 135_000, spread=(9 - people.zipcode) * 100_000),
            hyears=shaken(people.hyears, 1, 30).round(),
            loan=shaken(people.loan, 0, 500_000),
        )
