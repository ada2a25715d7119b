"""Notices a stream of text that repeats one passage without end, while holding almost none of it.

Text is taken in blocks, and only a hash of each is kept. A scout remembers one block and looks for it to come again,
which healthy text seldom does. Only then does it collect enough text to work out the passage. The hashes tell how far
back that passage had been repeating, so no round is lost to the search.
"""

import struct
from array import array

from msgspec import field

from .leaf import Leaf

MIN_ROUNDS = 20
MIN_CHARS = 8_000
MAX_PASSAGE = 16_384
BLOCK = 256
LAG = 2 * BLOCK
"""The answer comes at most this many characters after the threshold."""

# A scout needs up to 4 reaches and one round to find a passage. With reaches a factor of 4 apart, some scout is done
# within 17 rounds, or within MIN_CHARS.
_REACHES = (MAX_PASSAGE // 16, MAX_PASSAGE // 4, MAX_PASSAGE)
_HASHES_KEPT = 5 * MAX_PASSAGE // BLOCK + 4
_HASH = struct.Struct("q")


class _Run:
    """A passage that is repeating. Blocks are numbered from where it was found: 0 is the next, -1 the last."""

    __slots__ = ("_due", "_next", "_period", "_ring")

    def __init__(self, passage: str, packed: bytearray) -> None:
        self._period = period = len(passage)
        self._ring = (passage * (BLOCK // period + 2))[: period + BLOCK]
        self._next = 0
        past, hashes = 0, array(_HASH.format, packed)
        while past < len(hashes) and hashes[-past - 1] == hash(self._block(-past - 1)):
            past += 1
        self._due = period * max(MIN_ROUNDS, -(-MIN_CHARS // period)) - past * BLOCK

    def _block(self, number: int) -> str:
        start = number * BLOCK % self._period
        return self._ring[start : start + BLOCK]

    def goes_on_with(self, block: str) -> bool:
        if block != self._block(self._next):
            return False
        self._next += 1
        return True

    @property
    def long_enough(self) -> bool:
        return self._next * BLOCK >= self._due


class _Scout(Leaf):
    """Finds passages of up to `_reach` characters: it watches, then collects, then follows."""

    _reach: int
    _anchor: str = ""
    _age: int = 0
    _collected: tuple[str, ...] = ()
    _run: _Run | None = None

    def _watch(self, block: str) -> None:
        self._anchor, self._age, self._collected, self._run = block, 0, (), None

    def see(self, block: str, fresh: str, hashes: bytearray) -> bool:
        """`fresh` is every stretch of a block's length that ends inside `block`."""
        if self._run:
            if not self._run.goes_on_with(block):
                self._watch(block)
        elif not self._anchor:
            self._watch(block)
        elif self._collected or self._anchor in fresh:
            self._collect(block, hashes)
        else:
            self._age += BLOCK
            if self._age >= self._reach:
                self._watch(block)
        return self._run is not None and self._run.long_enough

    def _collect(self, block: str, hashes: bytearray) -> None:
        self._collected += (block,)
        if len(self._collected) * BLOCK < 2 * self._reach:
            return
        text = "".join(self._collected)
        self._watch(block)
        # The first half is at least a whole round, so it cannot come again any sooner than the passage does.
        period = text.find(text[: self._reach], 1)
        if period > 0:
            self._run = _Run(text[-period:], hashes)


class Babble(Leaf):
    """Feed it each delta of one step."""

    _pending: str = ""
    _found: bool = False
    _last: str = ""
    # Packed, since the garbage collector would walk an array.
    _hashes: bytearray = field(default_factory=bytearray)
    _scouts: tuple[_Scout, ...] = field(default_factory=lambda: tuple(map(_Scout, _REACHES)))

    def feed(self, text: str) -> bool:
        """True from the moment a passage has come MIN_ROUNDS times in a row, and for MIN_CHARS characters."""
        self._pending = text = self._pending + text
        if len(text) >= BLOCK:
            whole = len(text) - len(text) % BLOCK
            self._pending = text[whole:]
            for start in range(0, whole, BLOCK):
                if self._found:
                    break
                self._take(text[start : start + BLOCK])
        return self._found

    def _take(self, block: str) -> None:
        hashes = self._hashes
        hashes += _HASH.pack(hash(block))
        del hashes[: -_HASHES_KEPT * _HASH.size]
        fresh = self._last[1:] + block
        self._last = block
        for scout in self._scouts:
            if scout.see(block, fresh, hashes):
                self._found = True
