"""Gives the program a call's chunks: first those of earlier attempts, and then the new ones.

A program that stops reading, or acts on a chunk, may have seen chunks of a node that never finished. Those
are saved once it goes on to a step, a wait or another call, so that a later attempt does the same.
"""

import json
from collections.abc import Iterable, Iterator

import ormsgpack

from agentrun_client import values
from agentrun_client._attempt.state import current
from agentrun_client._base.errors import Permanent, Transient
from agentrun_client.langgraph._codec.blobs import reading
from agentrun_client.langgraph._storage.chunk_form import Raw
from agentrun_client.langgraph._storage.run_saver import RunSaver

from .chunk_log import TOP, Buffer, Chunk, ChunkLog, unpacked


class StreamReplay:
    """One try at streaming a call. It observes the attempt, to see the program go on."""

    def __init__(
        self, saver: RunSaver, log: ChunkLog, tried: int, settings: list[str], *, has_begun: bool
    ) -> None:
        self._saver, self._log, self._seen_key = saver, log, f"{log.prefix}seen/{tried:08x}"
        self._check(settings, has_begun)
        self._earlier = log.take_stored(TOP)
        # The stamps of the last chunk that the program has got, and of the last that is saved as seen.
        self._given = self._seen = ""
        self._unfinished: Buffer = {}
        # Whether the program has the turn, and not the stream.
        self._is_paused = self._has_ended = False
        if has_begun and (stored := values.get(self._seen_key)):
            with reading("the chunks of a stream"):
                self._seen, chunks = ormsgpack.unpackb(stored)
                self._unfinished = {at: it for at, it in unpacked(chunks).items() if at not in self._earlier}
        log.unsaved.update(self._unfinished)
        current().observers.add(self)
        current().step_listeners.add(log)

    def _check(self, settings: list[str], has_begun: bool) -> None:
        """Escalates, once, if chunks of earlier attempts cannot be replayed."""
        key = f"{self._log.prefix}settings"

        def entry(*, doubted: bool) -> dict[str, bytes]:
            return {key: json.dumps({"modes": settings, "doubted": doubted}).encode()}

        if not has_begun:
            self._log.discard_stored()
            self._saver.attach(entry(doubted=False))
            return
        with reading("the settings of a stream"):
            stored = json.loads(values.get(key) or '{"modes": null, "doubted": false}')
            is_same, is_doubted = stored["modes"] == settings, stored["doubted"]
        if not is_same:
            self._log.discard_stored()
            why = "an earlier attempt did not stream this call, or had another stream_mode or subgraphs"
        elif (reason := self._log.unstorable()) and not is_doubted:
            why = reason
        else:
            return
        self._saver.save_now(lambda: entry(doubted=is_same) | {self._seen_key: b""})
        raise Permanent(f"the stream would lack chunks of finished work: {why}. A retry goes on without them")

    def seen(self) -> Iterator[Raw]:
        """The chunks after which the program went on to something else in an earlier attempt."""
        chunks = sorted((self._earlier | self._unfinished).items())
        return self._replayed(chunk for stamp, chunk in chunks if stamp <= self._seen)

    def rest(self) -> Iterator[Raw]:
        """The other chunks of earlier attempts, for a program that reads on."""
        after = self._seen
        self._forget_seen()
        if not all(chunk.announces for chunk in self._unfinished.values()):
            self.close()
            self._saver.save_now(lambda: {self._seen_key: b""})
            raise self._saver.fail(
                Transient(
                    "the program has read chunks of a node that did not finish and now runs again. The next "
                    "attempt streams without them"
                )
            )
        self._log.carry(self._unfinished)
        return self._replayed(chunk for stamp, chunk in self._earlier.items() if stamp > after)

    def new(self) -> Iterator[Raw]:
        """The chunks that the graph has emitted since the last call of this."""
        while self._log.ready:
            yield from self._give(*self._log.ready.popleft())
            self._forget_seen()

    def _replayed(self, chunks: Iterable[Chunk]) -> Iterator[Raw]:
        for chunk, raw in self._log.decoded(chunks):
            yield from self._give(chunk.stamp, raw)

    def _give(self, stamp: str, raw: Raw) -> Iterator[Raw]:
        self._given, self._is_paused = stamp, True
        yield raw
        self._is_paused = False

    def _forget_seen(self) -> None:
        if self._seen:
            self._seen = ""
            self._saver.send_soon({self._seen_key: b""})

    def on_progress(self) -> None:
        if not (self._is_paused or self._has_ended) or self._log.is_in_graph():
            return
        given = self._given
        unfinished = [tuple(it) for stamp, it in self._log.unsaved.copy().items() if stamp <= given]
        if given > self._seen and (unfinished or self._has_ended):
            self._seen = given
            self._saver.save_now(lambda: self._log.with_items(self._seen_key, [given, unfinished]))
        if self._has_ended:
            self.close()

    def on_failure(self, error: BaseException) -> None:
        """An error that ends the attempt is no choice of the program's, so nothing is kept."""

    def end_early(self) -> None:
        self._has_ended = True
        current().step_listeners.discard(self._log)

    def close(self) -> None:
        current().observers.discard(self)
        current().step_listeners.discard(self._log)
