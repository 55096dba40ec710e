"""The lists that come built in for English, and how an English text is told. All are model-written."""

from collections.abc import Sequence


def _entries(text: str) -> tuple[str, ...]:
    return tuple(entry.strip() for entry in text.split(","))


WORD_LISTS = {
    "pronouns": _entries(
        "i, me, my, mine, myself, you, your, yours, yourself, yourselves, he, him, his, himself, she, her, hers, "
        "herself, it, its, itself, we, us, our, ours, ourselves, they, them, their, theirs, themselves, "
        "i'*, you'*, he'*, she'*, it'*, we'*, they'*"
    ),
    "vague_words": _entries(
        "thing, things, thing's, thingy, thingies, thingam*, thingum*, something, something's, anything, stuff, "
        "someone, someone's, somebody, somebody's, somewhere, someplace, somehow, whatever, whatnot, whatsit, "
        "whatcha*, doohickey, doodad"
    ),
}

CONTENT_UNITS = {
    "cookie-theft": {
        # Subjects
        "boy": _entries("boy, boys, boy's, son, son's, brother*, lad, lad's"),
        "girl": _entries("girl*, daughter*, sister*, lass"),
        "woman": _entries("woman*, mother*, lady*, mom, mom's, mommy, mum, mum's, mummy, mama, momma, housewife, wife"),
        # Places
        "kitchen": _entries("kitchen*"),
        "outside": _entries("outside, outdoors, garden*, yard*, backyard, lawn*, path*, driveway, tree, trees, bush*"),
        # Objects
        "cookie": _entries("cookie*, cooky, biscuit*"),
        "jar": _entries("jar, jars, jar's, tin, canister"),
        "stool": _entries("stool*, footstool, stepstool, ladder, stepladder"),
        "cupboard": _entries("cupboard*, cabinet*, shelf, shelves"),
        "sink": _entries("sink, sinks, sink's, basin"),
        "tap": _entries("tap, taps, tap's, faucet*, spigot*"),
        "water": _entries("water, water's"),
        "dishes": _entries("dish, dishes, plate*, cup, cups, saucer*"),
        "dishcloth": _entries("dishcloth*, cloth, towel*, dishtowel*, rag, dishrag"),
        "window": _entries("window*"),
        "curtains": _entries("curtain*, drape*"),
        "counter": _entries("counter, counters, countertop, worktop"),
        "floor": _entries("floor, floor's"),
        # Actions
        "taking cookies": _entries("take, takes, taking, took, steal*, stole*, grab*, snitch*, swip*, sneak*"),
        "stool falling": _entries("fall*, fell, tip, tips, tipping, tipped, toppl*, wobbl*, tilt*, teeter*"),
        "girl asking": _entries("reach*, ask*, hand up, hand out, shush*, shh*"),
        "washing up": _entries("wash*, dry, dries, drying, dried, wipe*, wiping, doing dishes, doing the dishes"),
        "overflowing": _entries(
            "overflow*, overrun*, spill*, spilt, flood*, splash*, running over, running out, pour*"
        ),
        "not noticing": _entries(
            "daydream*, oblivious, unaware, unconcerned, distracted, ignor*, not notic*, doesn't notice, "
            "hasn't noticed, not paying attention, isn't paying attention, no attention"
        ),
    }
}

# Common in English, and in no other language that is likely to be met: not a, an, as, in, is, no, of, on, to or was.
_TELLING_WORDS = frozenset(
    _entries(
        "the, and, it, it's, that, that's, this, there, there's, she, she's, he's, his, they, they're, you, with, "
        "what, not, don't, have, out, up, but, from, are, were, some, very, would, about, them, its, i'm"
    )
)
ENOUGH_WORDS = 30  # from which a text can show another language than its corpus's
# Shares of the telling words. English has about 15 to 30%, and a language that borrows one or two has under 1%.
_SURELY_ENGLISH = 0.1
_LIKELY_ENGLISH = 0.05
_SURELY_NOT = 0.015


def _telling_share(words: Sequence[str]) -> float:
    return sum(map(_TELLING_WORDS.__contains__, words)) / max(len(words), 1)


def is_mostly_english(texts: Sequence[Sequence[str]]) -> bool:
    """Whether at least half of a corpus's words stand in texts that seem English. `texts` has each one's words."""
    english = sum(len(words) for words in texts if _telling_share(words) >= _LIKELY_ENGLISH)
    return 2 * english >= sum(map(len, texts))


def is_english(words: Sequence[str], corpus_is_english: bool) -> bool:
    """Whether a text is English. It is in its corpus's language, unless it clearly shows otherwise."""
    if len(words) < ENOUGH_WORDS:
        return corpus_is_english
    return _telling_share(words) >= (_SURELY_NOT if corpus_is_english else _SURELY_ENGLISH)
