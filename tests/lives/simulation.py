"""Lives one seeded life. In every fifth, nobody makes a mistake."""

import tempfile
import traceback
from collections import Counter
from datetime import timedelta
from pathlib import Path

from tests.lives.life import Life
from tests.lives.mistakes import MISTAKES, second_delta


def attempt(days, seed):
    """The seed, its counts, and what went wrong."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            return seed, live(Path(folder), seed, days), ""
        except Exception:
            return seed, Counter(), traceback.format_exc(limit=-2)


def live(root, seed, days):
    """Return the life's counts. An AssertionError carries the end of its log."""
    life, is_careful = Life(root, seed), seed % 5 == 0
    try:
        for number in range(days):
            _day(life, is_careful=is_careful or not number, is_last=number == days - 1)
            life.day += timedelta(1)
        assert not life.seamline("verify")[0], "the lake is left damaged"
        assert not (is_careful and life.counts["stopped"]), "a life with no mistakes was stopped"
    except Exception as error:
        error.add_note(
            "\n".join(
                [f"seed {seed}, {life.day}", *(line for line in life.log if line.startswith("#")), *life.log[-4:]]
            )
        )
        raise
    return life.counts


def _day(life, *, is_careful, is_last):
    rng = life.rng
    life.fix(life.day)
    life.send_the_days_files()
    mistakes = rng.sample(MISTAKES, 0 if is_careful else rng.choices([0, 1, 2], [6, 3, 1])[0])
    for mistake in mistakes:
        life.log.append(f"# {life.day}: {mistake.__name__}")
        mistake(life)
        life.counts[mistake.__name__] += 1
    # No pipeline can know of a file that comes after the day's last run and is overwritten before the next.
    if not (is_careful or is_last) and rng.random() < 0.05 and second_delta not in mistakes:
        life.log.append(f"# {life.day}: no run")
        life.counts["no_run"] += 1
    elif (output := life.run()) and (is_last or rng.random() < 0.6):
        life.settle(output)
