"""One job for apprise, as a script of its own: the library is as large as the rest of the daemon.

Reads one JSON object from standard input, since the URLs hold secrets and a command line is public.
With `urls` it prints the position of each bad one. With `url`, `title` and `body` it sends.
"""

import json
import sys
import time

REFUSED = 10
UNANSWERED = 11
# Just under apprise's default timeout. A failure that took longer may have been delivered all the same.
_TIMEOUT_S = 3.9


def main() -> int:
    import apprise

    job = json.load(sys.stdin)
    if "urls" in job:
        print(json.dumps([position for position, url in enumerate(job["urls"], 1) if not apprise.Apprise().add(url)]))
        return 0
    receiver = apprise.Apprise(job["url"])
    start = time.monotonic()
    if receiver.notify(job["body"], job["title"], apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT):
        return 0
    return REFUSED if time.monotonic() - start < _TIMEOUT_S else UNANSWERED


if __name__ == "__main__":
    sys.exit(main())
