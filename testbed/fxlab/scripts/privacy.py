"""A reproducer is made to be shared, so it holds only those of a pass's settings that its failure needs."""

from collections.abc import Callable, Collection

from fxlab.scripts.spelling import KEY, Speller

_MOST_TRIALS, _MOST_NAMED = 80, 12


class TooManySettings(Exception):
    pass


def needless(places: Callable[[Collection[str]], list[str]], fails: Callable[[Collection[str]], bool]) -> set[str]:
    """Found by halving. Given places to omit, `places` gives those that are left, and `fails` tries the script."""
    omitted, groups, trials = set[str](), [places(())], 0
    while groups:
        left = set(places(omitted))
        if not (group := [place for place in groups.pop() if place in left]):
            continue
        if (trials := trials + 1) > _MOST_TRIALS:
            raise TooManySettings
        if fails(omitted.union(group)):
            omitted.update(group)
        elif len(group) > 1:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    return omitted


def _listed(places: list[str]) -> str:
    return ", ".join(places[:_MOST_NAMED]) + f" and {len(places) - _MOST_NAMED} more" * (len(places) > _MOST_NAMED)


def about_settings(speller: Speller) -> str:
    """For the top of the script."""
    kept = [place for place, is_value in speller.kept.items() if is_value]
    kept += [f"keys of {place.partition(KEY)[0]}" for place in speller.kept if KEY in place]
    emptied = [f"items of {place.partition(KEY)[0]}" if KEY in place else place for place in speller.emptied]
    if not (kept or emptied):
        return ""
    held = f"the values that the failure needs: {_listed(list(dict.fromkeys(kept)))}" if kept else "no text or number"
    rest = f" These are left empty, so fill in any that a fixed pass reads: {_listed(list(dict.fromkeys(emptied)))}."
    return f"Of the pass's settings, this script holds {held}." + rest * bool(emptied)
