"""The base of what the core keeps for each run."""

from msgspec import Struct


class Leaf(Struct, gc=False):
    """State that never refers back to its owner, so the garbage collector need not walk it.

    A full collection holds up every deadline, and its time grows with the objects that it walks. For the same reason,
    a sequence in here is better a tuple than a list.
    """
