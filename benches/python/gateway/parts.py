"""The measurements. Each prints its figures, and returns its targets."""

import random
import secrets
import sysconfig
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from pathlib import Path
from statistics import median

from .. import servers
from ..table import Target, markdown, milliseconds, spread
from ..workload import TEXT_BYTES
from . import systems
from .client import PATIENCE_SECONDS, PAY, READ, Client, Conversation, require
from .provider import Provider, answer

DIRECT, OURS, THEIRS = "Direct", "The gateway", "LiteLLM"
TEXTS = 10_000
TURNS_OF_A_LOOP = 10
TOKENS = 20
# After the first token, so that the rest of the stream does not compete with it.
THINKING_SECONDS = 0.01
# Between two samples, so that what one system does after its reply is not charged to the next.
SETTLING_SECONDS = 0.005
STREAMS = 64
TEXTS_OF_A_STREAM = 50
TOKENS_OF_A_STREAM = 500
RESUMES = 5


@cache
def texts() -> list[str]:
    """Distinct slices of real sources, shuffled so that the first thousand compress as the others do."""
    found: dict[str, None] = {}
    for folder in ("stdlib", "purelib"):
        root = Path(sysconfig.get_path(folder))
        for path in sorted(root.rglob("*.py")):
            if "site-packages" in path.relative_to(root).parts:
                continue
            source = path.read_text(encoding="ascii", errors="ignore")
            found |= {
                source[at : at + TEXT_BYTES]: None for at in range(0, len(source) - TEXT_BYTES, TEXT_BYTES)
            }
            if len(found) >= TEXTS:
                return random.Random(0).sample(list(found), TEXTS)
    raise SystemExit(f"Python's sources give only {len(found)} of {TEXTS} texts")


def show(heading: Sequence[str], rows: list[list[str]]) -> None:
    print(markdown(heading, rows), end="\n\n", flush=True)


def new_prompt() -> str:
    return f"Work on ticket {secrets.token_hex(8)}."


@dataclass(frozen=True)
class Kind:
    what: str
    streams: bool
    to_first_token: bool
    tool: str = READ


FIRST_TOKEN = Kind("The first text token", streams=True, to_first_token=True)
WHOLE_CALLS = [
    Kind("A whole call, streamed", streams=True, to_first_token=False),
    Kind("A whole call, not streamed", streams=False, to_first_token=False),
]
# That result is committed before the provider is called, and not while it thinks.
AFTER_ONCE = [
    Kind("The first text token, after a `once` tool", streams=True, to_first_token=True, tool=PAY),
    Kind("A whole call, not streamed, after a `once` tool", streams=False, to_first_token=False, tool=PAY),
]


def tool_loops(provider: Provider, client: Client, kind: Kind) -> Iterator[float]:
    """Makes one call for each time that it yields, in one conversation after another."""
    results = cycle(texts())
    while True:
        conversation = Conversation(new_prompt(), kind.streams)
        for turn in range(TURNS_OF_A_LOOP + 1):
            message, before = answer(TOKENS, kind.tool if turn < TURNS_OF_A_LOOP else None), provider.calls
            if kind.to_first_token:
                provider.expect(message, kind.streams, lambda: time.sleep(THINKING_SECONDS))
            else:
                provider.expect(message, kind.streams)
            time.sleep(SETTLING_SECONDS)
            timing = client.call(conversation, message)
            sent = provider.await_call(before + 1, 0).messages()
            require(provider.calls == before + 1, "one call reached the provider more than once")
            require(
                [it["content"] for it in sent] == [it["content"] for it in conversation.messages],
                "the provider got another conversation than was sent",
            )
            if turn < TURNS_OF_A_LOOP:
                conversation.add_turn(message, next(results))
            if turn:  # The first request brings no result.
                yield timing.first_token if kind.to_first_token else timing.whole


def puts(client: Client, bucket: servers.Bucket) -> Iterator[float]:
    """Signed beforehand, so that the time is the store's and not boto3's."""
    s3 = servers.s3_client()
    for text in cycle(texts()):
        url = s3.generate_presigned_url("put_object", {"Bucket": bucket.name, "Key": secrets.token_hex(8)})
        time.sleep(SETTLING_SECONDS)
        yield client.put(url, text.encode())


def calls(provider: Provider, litellm: systems.Proxy, samples: int) -> list[Target]:
    kinds, put = [FIRST_TOKEN, *WHOLE_CALLS, *AFTER_ONCE], ("A bare conditional PUT", DIRECT)
    seconds: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        gateway = stack.enter_context(stack.enter_context(systems.run(provider)).attempt())
        store = stack.enter_context(closing(Client(servers.s3_environment()["AWS_ENDPOINT_URL"])))
        sources = {put: puts(store, stack.enter_context(servers.bucket()))}
        for system, url in ((DIRECT, provider.url), (OURS, gateway.url), (THEIRS, litellm.url)):
            client = stack.enter_context(closing(Client(url)))
            sources |= {(kind.what, system): tool_loops(provider, client, kind) for kind in kinds}
        order = random.Random(0)
        for number in range(-TURNS_OF_A_LOOP, samples):  # The first loop warms up.
            for name in order.sample(list(sources), len(sources)):
                sample = next(sources[name])
                if number >= 0:
                    seconds[name].append(sample)

    def added(kind: Kind, system: str) -> float:
        return median(seconds[kind.what, system]) - median(seconds[kind.what, DIRECT])

    rows = [[put[0], "", *spread(seconds[put])]]
    for kind in kinds:
        rows.append([kind.what, DIRECT, *spread(seconds[kind.what, DIRECT])])
        rows += [
            ["", it, *spread(seconds[kind.what, it]), milliseconds(added(kind, it))] for it in (OURS, THEIRS)
        ]
    show([f"What, {samples:,} times", "Through", "Median", "Mean", "p99", "Added to the median"], rows)
    ours, theirs = added(FIRST_TOKEN, OURS), added(FIRST_TOKEN, THEIRS)
    require(theirs > 0, "LiteLLM was no slower than a direct call, so the machine is too busy to measure on")
    return [
        Target("Added to the first text token", ours * 1000, 2, " ms"),
        Target("The same, over what LiteLLM adds", ours / theirs, 1 / 5, " times"),
        *(
            Target(
                f"Added to {it.what.lower()}, over one PUT",
                added(it, OURS) / median(seconds[put]),
                1.5,
                " times",
            )
            for it in WHOLE_CALLS
        ),
    ]


def anonymous_mib(pid: int) -> tuple[float, float]:
    """Now, and at the kernel's high-water mark, from which the mapped files are taken away."""
    lines = (
        line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.endswith(" kB")
    )
    sizes = {name.rstrip(":"): int(kib) / 1024 for name, kib, _ in lines}
    return sizes["RssAnon"], max(sizes["RssAnon"], sizes["VmHWM"] - sizes["RssFile"] - sizes["RssShmem"])


def peak_with_streams(provider: Provider, proxy: systems.Proxy, wave: int) -> float:
    """No stream goes on until every client has its first token."""
    message, all_open = answer(TOKENS_OF_A_STREAM), threading.Barrier(2 * STREAMS, timeout=PATIENCE_SECONDS)

    def stream(number: int) -> None:
        first = (wave * STREAMS + number) * TEXTS_OF_A_STREAM % TEXTS
        prompt = new_prompt() + "".join(texts()[first : first + TEXTS_OF_A_STREAM])
        with closing(Client(proxy.url)) as client:
            client.call(Conversation(prompt, streams=True), message, all_open.wait)

    for _ in range(STREAMS):
        provider.expect(message, True, all_open.wait)
    with ThreadPoolExecutor(STREAMS) as pool:
        streams, peak = [pool.submit(stream, number) for number in range(STREAMS)], 0.0
        while not all(it.done() for it in streams):
            peak = max(peak, anonymous_mib(proxy.pid)[1])
            time.sleep(0.02)
    for it in streams:
        it.result()
    return max(peak, anonymous_mib(proxy.pid)[1])


def streams(provider: Provider, litellm: systems.Proxy, waves: int) -> list[Target]:
    with systems.run(provider) as run, run.attempt() as gateway:
        proxies = {OURS: gateway, THEIRS: litellm}
        before = {name: anonymous_mib(proxy.pid)[0] for name, proxy in proxies.items()}
        peaks = dict(before)
        for wave in range(waves):
            for name, proxy in proxies.items():
                peaks[name] = max(peaks[name], peak_with_streams(provider, proxy, wave))
    rows = [[name, f"{before[name]:,.1f} MiB", f"{peaks[name]:,.1f} MiB"] for name in proxies]
    show(["Anonymous memory of", "Before", f"Peak with {STREAMS} streams"], rows)
    return [Target(f"The runtime's memory with {STREAMS} streams at once", peaks[OURS], 64, " MiB")]


@dataclass(frozen=True)
class Stored:
    turns: int
    megabytes: float
    resume_seconds: float


def conversation(provider: Provider, turns: int) -> Stored:
    """Kills the run while one more tool runs, and resumes it, again and again.

    A resumed agent sends its prompt, is given that call again, and sends the result.
    """
    prompt, last_result = new_prompt(), "Done."
    whole, results = Conversation(prompt), texts()[:turns]
    with systems.run(provider) as run:
        with run.attempt() as gateway, closing(Client(gateway.url)) as client:
            began = time.perf_counter()
            for result in [*results, last_result]:
                provider.expect(message := answer(0, READ), False)
                last_call = client.call(whole, message).whole
                whole.add_turn(message, result)
            all_turns = time.perf_counter() - began
            stored = settled_bytes(run.bucket)

        resumes = []
        for _ in range(RESUMES):
            began, before, resumed = time.perf_counter(), provider.calls, Conversation(prompt)
            with run.attempt() as gateway, closing(Client(gateway.url)) as client:
                client.call(resumed, message)
                resumed.add_turn(message, last_result)
                client.send(resumed)
                arrival = provider.await_call(before + 1, PATIENCE_SECONDS)
                resumes.append(arrival.at - began)
                require(
                    arrival.messages() == whole.messages, "a resume sent the provider another conversation"
                )

    figures = [f"{turns:,}", f"{all_turns:,.1f} s", milliseconds(last_call), f"{stored / 1e6:,.2f} MB"]
    figures += [
        milliseconds(median(resumes)),
        " to ".join(milliseconds(pick(resumes)) for pick in (min, max)),
    ]
    show(["Turns", "All calls", "The last call", "Stored", "Resume", "Its range"], [figures])
    return Stored(turns, stored / 1e6, median(resumes))


def settled_bytes(bucket: servers.Bucket) -> int:
    """Once a second has passed with no change, so that no commit or pack is under way."""
    earlier, sizes = None, bucket.sizes()
    while sizes != earlier:
        time.sleep(1)
        earlier, sizes = sizes, bucket.sizes()
    return sum(sizes.values())
