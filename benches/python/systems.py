"""Measures one peer on a store that is new, and that nothing else uses."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from . import driver, servers
from .viewing.link import link

MAX_LAG = "1s"
# The seconds that the slow link adds to each request.
DELAY = 0.03


@contextmanager
def _local_mode() -> Iterator[tuple[dict[str, str], servers.Bucket]]:
    """What `peers.runtime` needs."""
    with servers.bucket() as bucket, tempfile.TemporaryDirectory(prefix="agentrun-bench-") as directory:
        environment = {
            "AGENTRUN_BINARY": servers.setting("AGENTRUN_BINARY"),
            "AGENTRUN_DIR": directory,
            "BENCH_BUCKET": bucket.name,
        }
        yield environment | servers.s3_environment(), bucket


def steps_beside_puts() -> tuple[list[float], list[float]]:
    with _local_mode() as (environment, _):
        report, _ = driver.report_of("client_steps", environment)
    return report["steps"], report["puts"]


def on_agentrun(peer: str) -> driver.Measured:
    with _local_mode() as (environment, bucket):
        return _from_claims(peer, driver.measure(peer, environment, bucket.stored_bytes), bucket)


def with_max_lag(peer: str) -> driver.Measured:
    """The steps go through a slow link. The resumes do not, so that they compare with all others."""
    with _local_mode() as (environment, bucket), link(environment["AWS_ENDPOINT_URL"], DELAY) as slow:
        environment["BENCH_MAX_LAG"] = MAX_LAG
        measured = driver.measure(peer, environment, bucket.stored_bytes, {"AWS_ENDPOINT_URL": slow.endpoint})
        if "PUT" not in slow.methods:
            raise SystemExit(f"{peer} did not write through the slow link")
        return _from_claims(peer, measured, bucket)


def _from_claims(peer: str, measured: driver.Measured, bucket: servers.Bucket) -> driver.Measured:
    """A resume begins at the takeover's claim: the launch's first commit, after which the journal is opened.

    The store is on this machine, so its times are by the same clock.
    """
    commits = bucket.commit_times()
    resumes = []
    for seconds, end in zip(measured.resumes, measured.resumed_at, strict=True):
        during = [at for at in commits if end - seconds <= at <= end]
        if len(during) < 2:
            raise SystemExit(f"a resume of {peer} has {len(during)} commits, not a claim and a bind")
        resumes.append(end - min(during))
    return replace(measured, resumes=resumes, launches=measured.resumes)


def on_postgres(peer: str) -> driver.Measured:
    with servers.postgres() as postgres:
        return driver.measure(peer, {"BENCH_POSTGRES": postgres.address}, postgres.stored_bytes)


def on_temporal(peer: str) -> driver.Measured:
    with servers.temporal() as temporal:
        return driver.measure(peer, {"BENCH_TEMPORAL": temporal.address}, temporal.stored_bytes)
