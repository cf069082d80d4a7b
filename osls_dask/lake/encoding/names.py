"""How a wanted column's name is matched with the names in a file."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence


def folded(name: str) -> str:
    """Fold a name's case and accents. Hive writes names in lower case, and some systems decompose accented letters."""
    return unicodedata.normalize("NFC", name).casefold()


def stored_names(wanted: Sequence[str], available: Sequence[str], others: Sequence[str] = ()) -> list[str]:
    """What a file calls each wanted column: the same, or else the one name that differs only in case.

    Case matters where it tells a wanted name from another wanted name, or from one in `others`. A name with no match is
    returned unchanged.
    """
    present = set(available)
    if present.issuperset(wanted):
        return list(wanted)
    uses = Counter(map(folded, {*wanted, *others}))
    spellings = Counter(map(folded, available))
    matches = {folded(name): name for name in available if spellings[folded(name)] == uses[folded(name)] == 1}
    return [name if name in present else matches.get(folded(name), name) for name in wanted]


def stored_name(wanted: str, columns: Sequence[str], partition_keys: Collection[str] = ()) -> str:
    """What a file calls a column or partition key. An exact match comes first, then a column, then a key."""
    if wanted in columns or wanted in partition_keys:
        return wanted
    (as_column,) = stored_names([wanted], columns)
    return as_column if as_column in columns else stored_names([wanted], list(partition_keys))[0]
