"""What is known about programs and syntax by name alone."""

import re


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SYSTEM_FOLDERS = ("/bin", "/usr/bin")

LONG_SYNTAX = {
    "&": "starts a background job",
    "c_style_for_statement": "has a loop that may not end",
    "function_definition": "defines a function",
    "select": "waits for a choice",
    "while_statement": "has a loop that may not end",
}

QUICK = names("""
    : [ test true false echo printf pwd cd pushd popd dirs exit return break continue shift set shopt umask ulimit
    export unset which type whereis basename dirname realpath readlink ls tree stat file df
    mkdir mktemp touch tee rm rmdir unlink mv cp ln chmod chown chgrp truncate
    cat tac head wc nl uniq tr cut paste join comm column fold fmt expand unexpand rev
    diff cmp grep egrep fgrep jq od xxd hexdump strings base64 cksum md5sum sha1sum sha256sum sha512sum shasum
    date expr whoami id groups uname arch hostname nproc uptime printenv locale getconf ps pgrep
""")

QUICK_UNLESS = {
    "ack": names("--pager"),
    "ag": names("--pager"),
    "fd": names("-x -X --exec --exec-batch"),
    "rg": names("--pre --hostname-bin"),
    "sort": names("--compress-program"),
    "yq": names(""),
}
"""Quick, but for the options that run another program."""

QUICK_SUBCOMMANDS = {"pip": names("list show freeze"), "pip3": names("list show freeze")}
ASKS_THE_INDEX = names("-o -u --outdated --uptodate")

PRINTS_ITS_VERSION = names("bash clang cmake curl g++ gcc java make node npm perl pip pip3 python python3 ruby uv")
"""Quick when `--version` is the only argument. Launchers that may download a toolchain first are left out."""

MUTATES = names("""
    rm rmdir unlink mv cp ln chmod chown chgrp truncate shred dd install patch rsync scp sponge rename
    tar zip unzip gzip gunzip bzip2 bunzip2 xz unxz zstd 7z
""")
MUTATES_WITH = {
    "perl": names("-i"),
    "ruby": names("-i"),
    "sort": names("-o --output"),
    "yq": names("-i --inplace --in-place"),
}
PACKAGE_MANAGERS = names(
    "apk apt apt-get brew bun bundle cargo composer conda dnf gem npm pip pip3 pnpm poetry uv yarn"
)
CHANGES_PACKAGES = names("add ci i install remove sync uninstall update upgrade")
REWRITES_FILES = names("--fix --write --in-place")

SLEEPS = names("sleep usleep wait watch inotifywait fswatch pidwait")
SLEEPS_WITH = {"read": names("-t"), "journalctl": names("-f --follow")}
WAITING_OPTIONS = names("--wait --watch --follow")
WAITING_NAME = re.compile(r"(?:^|[-_])(?:wait|watch|poll|sleep)(?:$|[-_.])")
"""A script or a subcommand such as wait-for-it.sh, `kubectl wait` or `gh run watch`."""
SLEEP_IN_CODE = re.compile(r"[sS]leep(?:\s{0,4}\(|\s{1,4}[\d$.\0])|setTimeout\(")
"""For text that is not parsed: another language's code, or a command for another machine."""

SHELLS = names("sh bash dash")
OTHER_SHELLS = names("zsh ksh fish")

WRAPPERS = {
    "builtin": names(""),
    "command": names(""),
    "doas": names("-u -C"),
    "env": names("-u -C -S --unset --chdir --split-string"),
    "exec": names("-a"),
    "ionice": names("-c -n --class --classdata"),
    "nice": names("-n --adjustment"),
    "nohup": names(""),
    "setsid": names(""),
    "stdbuf": names("-i -o -e --input --output --error"),
    "sudo": names("-u -g -C -D -p -R -T --user --group --chdir --prompt"),
    "time": names("-f -o --format --output"),
    "timeout": names("-k -s --kill-after --signal"),
}
"""Programs that run the rest of their arguments, with their options that take a value."""
LONG_WRAPPERS = {
    "doas": "may ask for a password",
    "setsid": "starts a background job",
    "sudo": "may ask for a password",
}

GIT_READS = names("""
    annotate blame branch cat-file check-attr check-ignore cherry config count-objects describe diff diff-files
    diff-index diff-tree for-each-ref grep log ls-files ls-tree merge-base name-rev reflog rev-list rev-parse shortlog
    show show-branch show-ref status symbolic-ref tag var version whatchanged
""")
GIT_WRITES = names("add apply checkout clean init mv reset restore rm stash switch")
GIT_LONG_WRITES = names("""
    am bisect cherry-pick clone commit filter-branch filter-repo gc lfs merge pull rebase repack revert
    sparse-checkout submodule worktree
""")
GIT_LOOKS = {
    "remote": names("add get-url remove rename rm set-url"),
    "stash": names("list show"),
    "submodule": names("status"),
    "worktree": names("list"),
}
"""Second words that make a subcommand quick, and safe to kill."""
GIT_LONG_OPTIONS = names("""
    --ext-diff --show-signature --open-files-in-pager --interactive --edit --edit-description --recurse-submodules
    --help
""")
GIT_LONG_OPTIONS_OF = {
    "add": names("-p -i -e --patch"),
    "checkout": names("-p --patch"),
    "clean": names("-i"),
    "config": names("-e"),
    "grep": names("-O"),
    "remote": names("-f --fetch"),
    "reset": names("-p --patch"),
    "restore": names("-p --patch"),
    "stash": names("-p --patch"),
    "tag": names("-a -e -s -u -v --annotate --sign --local-user --verify"),
}
"""Options that ask a person, start another program or use the network."""
GIT_HISTORY = names("log shortlog whatchanged")
GIT_SEARCHES = names("-S -G -L --follow --grep")
"""Options that search the whole history, which can take minutes in a large repository."""
GIT_HARMLESS_SETTING = re.compile(r"(?:color|user|advice|safe)\.|core\.(?:quotepath=|pager=(?:cat)?$)", re.IGNORECASE)
