"""Files that the agent is still writing, or writes after its last step."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path

import pytest
from support.local import Local, wait_until

from .agents import expect, sh

WORKSPACE = ("--set", "workspace.path=/workspace")
START = """
import os, subprocess, sys, time
import agentrun_client as agentrun
os.chdir(os.environ["AGENTRUN_WORKSPACE"])
attempt = agentrun.info().attempt
"""


@pytest.mark.parametrize("place", [None, "/dev/shm"], ids=["disk", "memory"])
def test_writes_through_a_memory_map_are_saved(place):
    agent = """
import mmap
def mapped(name):
    with open(name, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)
SIZES = {"kept": 4, "closed": 4, "large": 17 << 20}
if attempt == 2:
    agentrun.complete([open(name).read(4) for name in SIZES])
    sys.exit()
for name, size in SIZES.items():
    open(name, "w").write("." * size)
kept, large = mapped("kept"), mapped("large")
for turn in range(4):
    with mapped("closed") as closed:
        for pages in (kept, closed, large):
            pages[turn] += 3 + turn
    # Until the time stamps are no longer too recent to go by.
    time.sleep(0.05)
    agentrun.checkpoint("turn", turn)
os.kill(os.getpid(), 9)
"""
    with tempfile.TemporaryDirectory(dir=place) as folder, Local(folder) as local:
        assert local.run(START + agent, *WORKSPACE).outputs == ["1234"] * 3


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_whose_writer_never_rests_is_restored_whole(local, mode):
    agent = f"""
import random, sqlite3, threading
def connect():
    db = sqlite3.connect("bank.db")
    db.executescript("pragma journal_mode={mode}; pragma synchronous=off")
    return db
def transfer():
    db = connect()
    while True:
        for amount in [1, -1] * 20:
            row = (amount, os.urandom(1000), random.randrange(2000))
            db.execute("update accounts set balance = balance + ?, note = ? where id = ?", row)
        db.commit()
        busy.set()
db, busy = connect(), threading.Event()
if attempt == 1:
    db.execute("create table accounts(id integer primary key, balance, note unique)")
    db.executemany("insert into accounts values(?, 0, randomblob(1000))", [[n] for n in range(2000)])
    db.commit()
found = db.execute("pragma integrity_check").fetchall()
found += db.execute("select sum(balance) from accounts").fetchall()
if found != [("ok",), (0,)]:
    agentrun.fail(agentrun.Final(str(found)))
if attempt < 4:
    threading.Thread(target=transfer, daemon=True).start()
    busy.wait()
    agentrun.checkpoint("turn", attempt)
    os.kill(os.getpid(), 9)
agentrun.complete(agentrun.state())
"""
    assert local.run(START + agent, *WORKSPACE, "--set", "budget.failures=3").outputs == 3


def test_a_daemon_that_is_paused_for_a_save_goes_on_when_local_mode_is_killed(local):
    daemon = """
import mmap, os
with open("pages", "w+b") as file:
    file.truncate(8 << 20)
    pages = mmap.mmap(file.fileno(), 0)
print(os.getpid(), flush=True)
while True:
    pages[:8] = pages[-8:] = os.urandom(8)
"""
    agent = f"""
daemon = subprocess.Popen([sys.executable, "-c", {daemon!r}], stdout=subprocess.PIPE, start_new_session=True)
print(int(daemon.stdout.readline()), flush=True)
while True:
    agentrun.checkpoint("turn", 1)
"""
    started = local.start(START + agent, *WORKSPACE)
    pid = int(started.wait_until(lambda: started.stdout.strip()))

    def is_stopped():
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("T")

    try:
        wait_until(is_stopped, "a pause", pause=0.001)
        started.kill()
        wait_until(lambda: not is_stopped(), "the daemon to go on")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("ending", ["agentrun complete", "exit 0"])
def test_the_files_of_a_run_that_cannot_be_saved_do_not_end_in_success(local, ending):
    # A path that is longer than any call takes cannot be read by any user.
    deep = f"for _ in $(seq 21); do mkdir {'d' * 200} && cd -P {'d' * 200} || break; done 2>/dev/null"
    agent = sh(f'cd "$AGENTRUN_WORKSPACE"; {deep}; {ending}')
    expect(local.run(agent, *WORKSPACE, "--set", "budget.failures=0"), 3, "cannot be saved")
