"""A field that is added to the Plan after a release changes no hash until it is used."""

from typing import Annotated

from pydantic import create_model

from kneec_runtime.plan import Frozen
from kneec_runtime.plan.identity import NotHashed, stable_hash, stable_json


def family(fields=None, **values):
    """A family of two members, the second with `values`, in a release whose members have these fields."""
    member = create_model("Member", __base__=Frozen, name=str, fold=(int | None, None), **fields or {})
    model = create_model("Family", __base__=Frozen, best=member, members=tuple[member, ...])
    return model(best=member(name="a"), members=(member(name="a"), member(name="b", **values)))


def test_released_fields_are_hashed_even_at_their_defaults():
    assert stable_json(family()) == family().model_dump_json()
    assert '"fold":null' in stable_json(family())


def test_a_new_field_changes_the_hash_only_when_it_is_set():
    added = {"flips": (int, 0)}
    assert stable_hash(family(added)) == stable_hash(family(added, flips=0)) == stable_hash(family())
    assert len({stable_hash(family(added, flips=flips)) for flips in (0, 1, 2)}) == 3


def test_a_new_field_that_is_not_hashed_never_changes_it():
    added = {"seconds": (Annotated[float | None, NotHashed], None)}
    assert stable_hash(family(added)) == stable_hash(family(added, seconds=1.5)) == stable_hash(family())
