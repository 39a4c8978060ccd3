"""A resumed agent meets a failure whose exception cannot be made again as it was."""

import pytest

from .failing import assert_diverged, run

UNSTORABLE = """
    def declined(until):
        class Hidden(agentrun.NotApplied):
            pass

        if ATTEMPT <= until:
            raise Hidden
        return note("primary")

    def main():
        try:
            method = agentrun.{decorator}("primary")(declined)({until})
        except agentrun.Error as error:
            method = [do("wallet"), type(error).__name__]
        die_once()
        return method
"""


@pytest.mark.parametrize(("decorator", "ran"), [("effect", []), ("step", ["primary"])])
def test_a_failure_that_cannot_be_rebuilt_is_put_to_a_person(local, decorator, ran):
    body = UNSTORABLE.format(decorator=decorator, until=1)
    assert_diverged(local, run(local, body), '"primary"', "cannot be rebuilt")
    local.decide("resolve", "--applied")
    assert (run(local, body).outputs, local.lines("log")) == (["wallet", "StepFailed"], ["wallet", *ran])


def test_a_plain_step_that_fails_again_needs_no_person(local):
    assert run(local, UNSTORABLE.format(decorator="step", until=2)).outputs == ["wallet", "Hidden"]


def test_reading_what_was_not_stored_stops_the_run(local):
    ended = run(
        local,
        """
        class Ticket:
            def is_urgent(self):
                return True

        def fetch():
            raise LookupError(Ticket())

        def main():
            try:
                agentrun.call("fetch", fetch)
            except LookupError as error:
                do("page" if error.args[0].is_urgent() else "mail")
            die_once()
        """,
    )
    assert_diverged(local, ended, '"fetch"')
    assert "Ticket.is_urgent" in ended.stderr


def test_a_retried_failure_whose_class_was_renamed_is_not_skipped(local):
    body = """
        if ATTEMPT == 1:
            class Busy(Exception): pass
            Caught = Busy
        else:
            class Caught(Exception): pass

        @agentrun.step(ignore=["turn"])
        def fetch(turn):
            if turn == 0:
                raise Caught

        def main():
            for turn in range(2):
                try:
                    fetch(turn)
                    break
                except Caught:
                    pass
            die_once()
            return turn
    """
    assert_diverged(local, run(local, body), "cannot be rebuilt")


LAZY_IMPORT = """
    @agentrun.step(ignore=["turn"])
    def fetch(turn):
        import configparser

        if turn < 2:
            raise configparser.NoSectionError("busy")

    def main():
        for turn in range(3):
            try:
                fetch(turn)
                break
            except Exception as error:
                if not ({is_retried}):
                    return {otherwise}
        die_once()
        return turn
"""


@pytest.mark.parametrize(
    "is_retried", ["error.section == 'busy'", "isinstance(error, __import__('configparser').Error)"]
)
def test_a_retried_failure_whose_class_only_the_step_imports_keeps_its_rounds(local, is_retried):
    assert run(local, LAZY_IMPORT.format(is_retried=is_retried, otherwise=None)).outputs == 2


@pytest.mark.parametrize("otherwise", ["None", "do('fallback')", "error.of_the_real_class"])
def test_an_agent_that_tells_such_a_failure_from_the_real_one_is_stopped(local, otherwise):
    is_retried = "type(error) is __import__('configparser').NoSectionError"
    ended = run(local, LAZY_IMPORT.format(is_retried=is_retried, otherwise=otherwise))
    assert_diverged(local, ended, '"fetch"')
    assert "Import configparser:NoSectionError outside the step" in ended.stderr
    assert local.lines("log") == []
