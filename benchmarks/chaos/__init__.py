"""Seeded random runs on a real OpenCode server, while the daemon and the server are killed.

Each run is a few steps that append to a ledger, some of them in subagents, played by a scripted model that knows only
what its history shows: a call that it is made to forget runs again. No live provider is involved. The verdicts come
from the model's requests, the transcripts and the ledgers, never from what the daemon says.

A run is *recoverable* if it meets one of these, at most twice in a row and twice per subagent:

- in any session: a model that goes silent (at once, mid-sentence, after a call, inside a call's arguments, or behind
  keep-alives), a quick command that hangs, a loop that ends on advice, or a passage that repeats without end;
- in a root session: a turn that ends empty, all thinking, at the token limit, or in an outage.

So is any run that is under way when the server is killed, which happens only while the daemon is watching, no dialog
is open and no person has acted for half a second. A killed daemon excuses nothing, not even a run that began and went
wrong while it was down. Storms and loops that ignore advice are left out, because their cure is to stop the run.

A *healthy* run only looks stuck, and must end with no cut stream, no abort and no added message. A *stopped* run met
Esc or a wrong key, and must stay stopped.

Budgets are 4 s, and a run is lost after 30 s of silence or looping. OpenCode's own timeouts (120 s for a command,
300 s or more for silence) are not scaled down, so `--without-daemon` gives it no credit for what they would end later.
Time in which the server is slow to answer does not count, and a healthy run that was disturbed while the server took
half a budget to answer is listed apart. The seed fixes the runs and the draws for the kills, but not their timing.
"""
