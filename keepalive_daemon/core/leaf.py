"""The base of what the core keeps for each session."""

from msgspec import Struct


class Leaf(Struct, gc=False):
    """State that the garbage collector does not walk, so whoever makes a cycle of it must also break it.

    A full collection holds up every deadline, and its time grows with the objects that it walks. For the same reason,
    a sequence in here is better a tuple than a list.
    """
