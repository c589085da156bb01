"""Objects that a reproducer has to build again."""

import pytest

from fxlab.scripts.spelling import Speller, Unspellable


class Link:
    def __init__(self, following):
        self.following = following


def test_an_object_that_holds_itself_is_refused_at_once():
    link = Link(None)
    link.following = Link(link)
    with pytest.raises(Unspellable):
        Speller().spell(link)


def test_one_that_is_held_twice_is_no_cycle():
    shared, speller = Link(3), Speller()
    source = speller.spell([shared, Link(shared)])
    exec("\n".join([*speller.imports, *speller.definitions.values()]), scope := {})
    first, second = eval(source, scope)
    assert first.following == second.following.following == 3
