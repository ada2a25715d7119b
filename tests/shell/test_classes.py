import pytest

from keepalive_daemon.core.shell import classify


def lines(text):
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


ALWAYS = """cat head tail wc echo printf true false pwd which type basename dirname realpath readlink ls stat file test
mkdir rm mv cp touch chmod ln uniq sort tr cut tee diff cmp grep rg ag ack sed awk jq yq"""

QUICK = lines(r"""
    cd x && ls
    cd . && cat /tmp/pipe | head
    [ -f a ] && echo yes || echo no
    [[ $a =~ ^b+$ ]]
    A=1 B="$(pwd)" /usr/bin/grep -r x . > out 2>&1 < in
    \ls; 'ls'; "l"s; /bin/ls
    export A=1; unset B; set -e
    # make
    echo 'make $(make)' "\$(make) \`make\`" make # && make
    echo "$(ls)" `pwd` $((1 & 2)) ${a:-b} "$a $b" 100$
    echo "é $(ls) 😀" "end$"
    diff <(sort a) <(sort b)
    (cd a; ls) | { cat; }
    if test -d a; then ls a; else ! ls; fi
    case $a in b) ls;; esac
    for f in *.py; do wc -l "$f"; done
    for i in $(seq 1 5) {1..3}; do echo $i; done
    cat > a <<'END'⏎$(make) `make`⏎sleep 5⏎END
    cat <<END⏎$HOME $(pwd) \$(make)⏎END
    cat <<-END | wc⏎	a⏎	END
    ls \⏎ -l
    ls # one⏎# two⏎pwd
    tail -n 5 file-f
    tail -n "$n" "$HOME/log"
    tail -- -f
    sed -n '1,20p;/here/,$p' a
    sed -e 's/e/e/g' -e 's|a\|b|e|' a
    sed ':a;N;$!ba;s/\n/ /g'
    sed -n "${n}p" a
    sed -i '' '3i execute' a
    awk -F'|' '/a|b/ && (x || y) {for (i=1;i<=NF;i++) print $i}' a
    rg --pretty --pre-glob x -- --pre
    find "$dir" -name "$name" -exec grep -l x {} \; -o -exec tail {} +
    find . 2>/dev/null -name x
    ls | xargs
    ls | xargs -0 -n 1 -I{} wc -l {}
    env -u A B=1 nice -n 5 timeout -s KILL 10 ls
    time ls
    command -v make
    bash -euo pipefail -c 'ls | wc'
    git status
    git -C a --no-pager -c color.ui=never log -p -3
    git remote -v
    git stash show -p
    git checkout -b fix
    pip list
    node --version
""")

LONG = lines(r"""
    make
    mkdir b && make
    ls; make
    ls⏎make
    ls | make
    echo $(make)
    echo "a `make`"
    A=$(make) ls
    export A=$(make)
    ls > "$(make)"
    cat <<< $(make)
    echo ${a:-$(make)}
    echo $((1 + $(make)))
    [[ -n $(make) ]]
    cat <(make)
    ls | tee >(make)
    cat <<END⏎$(make)⏎END
    cat <<'END' | make⏎a⏎END
    cat <<'END' && make⏎a⏎END
    while true; do ls; done
    until ls; do :; done
    for ((;;)); do ls; done
    select a in b; do ls; done
    for i in {1..9999999}; do ls; done
    seq 1 inf
    ls() { ls; }; ls
    ls &
    coproc ls
    $a
    "$a"/ls
    $(which ls)
    {make,ls}
    ./ls
    /opt/bin/ls
    /bin/../tmp/ls
    source a
    eval ls
    trap make EXIT
    sh a.sh
    cat a | sh
    sh -c make
    sh -c "ls $a"
    bash -lc ls
    sudo ls
    env A=1 make
    env -S 'make all' ls
    command make
    exec make
    time make
    timeout 5 make
    timeout 10m grep -r a /
    xargs sleep
    xargs -I ls ls
    xargs env
    xargs -I{} sh -c 'cat {}'
    find . -exec ls {} \; -execdir make \;
    find . -exec {} \;
    find . -ok ls \;
    find . $test
    find . 2>/dev/null -exec make \;
    tail -f a
    tail a -F
    tail -qfn5 a
    tail -5f a
    tail +5f a
    tail --fol=name a
    tail '-'f a
    tail $flags a
    tail {-f,a}
    ls | tail >out -f a
    sed e a
    sed -n '1e make' a
    sed 's/a/b/ge' a
    sed -e p -e 's,a,b,e' a
    sed -f script a
    sed "$script" a
    awk 'BEGIN {system("make")}'
    awk '{print | "make"}'
    awk 'BEGIN {"make" | getline}'
    awk 'BEGIN {while (1) {}}'
    awk -f script
    rg --pre=make a
    sort --compress-program make
    fd -x make
    echo > /dev/tcp/example.com/80
    git clone a
    git commit -m status
    git push
    git remote update
    git remote show origin
    git remote add -f a b
    git submodule update
    git my-alias
    git $a
    git -c core.pager=make log
    git add -p
    git diff --ext-diff
    git log -Sneedle
    pip list --outdated
    node --version a.js
    echo 'open
    ls &&
""")

# The grammar parses each of these without an error, and without a command called make.
MISREAD = lines(r"""
    cat <<END⏎`make`⏎END
    cat <<-END⏎	$(make)⏎	END
    cat <<END⏎$ $(make)⏎END
    cat <<END⏎$a`make`
    echo "${a:-`make`}"
    echo "${a:-'$(make)'}"
    echo ${a#$(make)}
    echo `echo \`make\``
    echo `ls` `make`
    echo a\⏎#$(make)
    echo ==⏎make
    cat <<END⏎\⏎'$(make)'⏎END
    echo == ;make ]]
    cat <<END⏎END <<'END'⏎$(make)⏎END
    ls⏎\make
    a=$ make
    tail -\⏎f a
    ls\⏎of
""")


@pytest.mark.parametrize("command", ["", *ALWAYS.split(), *QUICK])
def test_quick(command):
    verdict = classify(command)
    assert verdict.quick, verdict.why
    assert not verdict.sleeps


@pytest.mark.parametrize("command", LONG + MISREAD)
def test_long(command):
    assert not classify(command).quick


@pytest.mark.parametrize(
    "command",
    lines(r"""
        cp a b
        make && mv a b
        sudo rm -r a
        ls | xargs rm
        find . -delete
        find . -exec chmod 600 {} +
        sed -i.bak s/a/b/ a
        sed -Ei s/a/b/ a
        sed --in-place "$script" a
        perl -pi -e s/a/b/ a
        awk -i inplace 1 a
        yq -i .a=1 a
        sort -o a a
        sh -c "rm $a"
        eval rm a
        git checkout main
        git stash
        git rebase main
        rsync a b
        python -m pip install a
        ruff check --fix
        rm 'open
    """),
)
def test_mutates(command):
    assert classify(command).mutates


@pytest.mark.parametrize(
    "command",
    lines("""
        echo rm >> a; mkdir b; touch c; cat a | tee d
        sed -n /-i/p a
        grep -i a b
        git diff; git stash list
        sleep 5
        pytest
    """),
)
def test_does_not_mutate(command):
    assert not classify(command).mutates


@pytest.mark.parametrize(
    "command",
    lines("""
        sleep 1; cat a
        make && /bin/sleep 5
        wait
        until test -f a; do sleep 1; done
        timeout 30 tail -f log
        bash -lc 'sleep 5'
        read -t 5
        gh run watch 12
        gh pr checks --watch
        kubectl -n a wait pod/b
        docker logs -f a
        ./wait-for-it.sh db
        ssh host "sleep $n; ls"
        python -c 'import time; time.sleep(5)'
        python <<END⏎time.sleep(5)⏎END
    """),
)
def test_sleeps(command):
    verdict = classify(command)
    assert verdict.sleeps
    assert not verdict.quick


@pytest.mark.parametrize(
    "command",
    ["grep 'sleep 5' a", "timeout 5 make", "git commit -m 'wait'", "pytest tests/test_sleep.py", "gh run view"],
)
def test_does_not_sleep(command):
    assert not classify(command).sleeps


def test_the_reason_names_the_first_long_part_or_every_program():
    assert classify("ls && make && pytest").why == "make is not known to be quick"
    assert classify("cd a && git status | head; cd b").why == "runs only cd, git status, head"
