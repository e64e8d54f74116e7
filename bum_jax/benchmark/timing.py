"""Steady-state times that a busy machine distorts as little as possible."""

import statistics
import time
from collections.abc import Callable, Mapping

Repeat = Callable[[int], object]  # does the work that many times, and waits for it
_PAUSE = 0.01  # seconds in which the last contender's idle threads stop spinning


def seconds_each(repeat: Repeat, count: int = 1) -> float:
    start = time.perf_counter()
    repeat(count)
    return (time.perf_counter() - start) / count


def median_seconds(
    contenders: Mapping[str, Repeat], seconds: float, rounds: int = 5
) -> dict[str, float]:
    """Each contender's time for one repetition, measured for about `seconds` in all.

    With 0 seconds, each round is a single repetition.
    The contenders take turns, so a change in the machine's speed reaches them all.
    """
    counts = {
        name: max(1, round(seconds / rounds / seconds_each(repeat))) if seconds else 1
        for name, repeat in contenders.items()
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, repeat in contenders.items():
            time.sleep(_PAUSE)
            times[name].append(seconds_each(repeat, counts[name]))
    return {name: statistics.median(values) for name, values in times.items()}
