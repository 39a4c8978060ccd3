"""Agents that resume rightly pass, however much their steps vary."""

import subprocess

from support.rehearsal import assert_passes, rehearse, runs, shell


def test_every_kill_is_tried_and_each_run_performs_a_once_effect_once(local):
    agent = """
        id=$(agentrun step id -- date +%N)
        paid=$(agentrun step pay --effect once --input "\\"$id\\"" -- \\
            sh -c 'echo "$AGENTRUN_RUN_ID" >>ledger; echo "$AGENTRUN_IDEMPOTENCY_KEY"')
        agentrun complete "{\\"id\\": \\"$id\\", \\"receipt\\": \\"$paid\\"}"
    """
    ended = rehearse(local, shell(agent))
    assert_passes(ended)
    assert "after 7 of 7 kills" in ended.stdout
    assert "its effects really happen each time" in ended.stderr
    ledger = local.lines("ledger")
    assert len(ledger) == len(set(ledger)) == runs(ended)


def test_random_results_may_decide_keys_branches_files_and_outputs(local):
    agent = """
        import os, pathlib, random, uuid
        import agentrun_client as agentrun

        @agentrun.step("plan")
        def plan() -> list[str]:
            return [uuid.uuid4().hex for _ in range(random.randint(2, 3))]

        @agentrun.step
        def write(name: str) -> str:
            pathlib.Path(os.environ["AGENTRUN_WORKSPACE"], name).write_text(uuid.uuid4().hex)
            return name[:4]

        agentrun.run(lambda: {"written": [write(name) for name in plan()]})
    """
    assert_passes(rehearse(local, agent, "--set", "workspace.path=/work", "--sample", "3"))


def test_the_result_of_an_effect_in_doubt_comes_back_whole(local):
    agent = """
        import agentrun_client as agentrun

        @agentrun.effect("pay")
        def pay() -> dict[str, object]:
            return {"z": 2**80, "a": "x" * 300_000}

        def main():
            result = pay()
            assert (list(result), result["z"], len(result["a"])) == (["z", "a"], 2**80, 300_000)

        agentrun.run(main)
    """
    assert_passes(rehearse(local, agent, "--kill", "before-2"))


def test_a_provider_may_get_an_idempotency_key_twice(local):
    agent = (
        """agentrun step pay --effect idempotent -- sh -c 'echo "pay $AGENTRUN_IDEMPOTENCY_KEY" >>calls'"""
    )
    ended = rehearse(local, shell(agent), "--kill", "before-2")
    assert_passes(ended)
    assert len(local.lines("calls")) > len(set(local.lines("calls")))


def test_an_agent_may_skip_steps_and_reuse_keys_by_its_checkpoint_or_its_files(local):
    agent = """
        cd "$AGENTRUN_WORKSPACE"
        [ -e cloned ] || agentrun step clone -- touch cloned
        round=$(agentrun state)
        while [ "${round:=0}" -lt 2 ]; do
            round=$((round + 1))
            agentrun step think --input $round -- date +%N
            echo $round | agentrun checkpoint round
        done
    """
    kills = ("--kill", "after-1", "--kill", "after-3", "--kill", "end")
    assert_passes(rehearse(local, shell(agent), "--set", "workspace.path=/work", *kills))


def test_parallel_and_nested_steps_pass(local):
    agent = """
        import asyncio, random
        import agentrun_client as agentrun

        @agentrun.step
        async def inner(number: int) -> float:
            return random.random()

        @agentrun.step
        async def outer(number: int) -> float:
            return await inner(number) + 1

        async def main():
            return {"sum": sum(await asyncio.gather(*map(outer, range(4))))}

        agentrun.run(main)
    """
    assert_passes(rehearse(local, agent, "--sample", "3"))


def test_an_observation_that_runs_again_may_change_what_follows(local):
    agent = """
        price=$(agentrun step price --max-age 1ms -- date +%N)
        agentrun step note --input "\\"$price\\"" -- true
        agentrun complete "\\"$price\\""
    """
    assert_passes(rehearse(local, shell(agent), "--kill", "end"))


def test_what_only_the_first_run_sets_up_is_no_difference(local):
    agent = """
        agentrun step row --effect once -- sh -c '[ -e table ] || echo header >table; echo row >>table'
        agentrun complete
        date +%N >finished
    """
    assert_passes(rehearse(local, shell(agent), "--kill", "end", "--kill", "after-1"))


def test_an_effect_that_is_cut_short_is_run_again_with_a_warning(local):
    agent = "agentrun step outer --effect once -- sh -c 'echo begun >>ledger; agentrun step inner -- true'"
    ended = rehearse(local, shell(agent), "--kill", "after-2")
    assert_passes(ended)
    assert 'a kill cut the effect "outer" short' in ended.stderr
    assert len(local.lines("ledger")) == 3

    assert_passes(rehearse(local, shell(agent), "--kill", "after-2", "--applied", "outer"))
    assert len(local.lines("ledger")) == 3 + 2


def test_a_file_that_another_program_keeps_writing_is_left_out(local):
    with subprocess.Popen(shell("while :; do date >>noise; sleep 0.1; done"), cwd=local.directory) as other:
        try:
            ended = rehearse(local, shell("agentrun step one -- true"), "--sample", "2")
        finally:
            other.kill()
    assert_passes(ended)
    assert '"noise" changes with no agent running' in ended.stderr


def test_a_kill_lets_a_parallel_effect_end_so_that_it_happens_once(local):
    agent = """
        begun=$AGENTRUN_RUN_ID.begun
        agentrun step slow --effect once -- sh -c "touch $begun; echo $AGENTRUN_RUN_ID >>ledger; sleep 0.3" &
        until [ -e "$begun" ]; do sleep 0.01; done
        agentrun step quick -- true
        wait $!
    """
    ended = rehearse(local, shell(agent), "--kill", "before-2", "--ignore-file", "*.begun")
    assert_passes(ended)
    assert len(local.lines("ledger")) == runs(ended)


def test_a_probe_may_spare_an_effect_the_rest_of_its_steps(local):
    inside = "agentrun step send -- true; agentrun step confirm -- true"
    agent = f"agentrun step ship --effect reconcile --timeout 1m --probe true -- sh -c '{inside}'"
    assert_passes(rehearse(local, shell(agent), "--kill", "after-2"))


def test_a_fallback_after_a_caught_failure_passes(local):
    agent = """
        agentrun step card --effect once --not-applied-code 1 -- false ||
            agentrun step wallet --effect once -- sh -c 'echo paid >>ledger'
    """
    ended = rehearse(local, shell(agent), "--kill", "end", "--kill", "before-2", "--kill", "after-2")
    assert_passes(ended)
    assert len(local.lines("ledger")) == runs(ended)
