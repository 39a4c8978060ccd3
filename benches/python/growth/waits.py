"""What a run reads as it comes back from one wait after another.

The store is a folder. On MinIO, listings would take most of the time, and hide the journal's own bytes.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from ..parts import Sized
from ..scale.report import Report, require
from . import objects
from .reads import Reads, watching
from .run import folder_in_memory, run_in

FEW = 50
TIMES = 10
AT_MOST_TIMES = 12
LAST, ALL = "The last resume", "All resumes"
_VERBS = {"approval": "approve", "signal": "signal"}

# By what is counted, and after how many answers.
Figures = dict[tuple[str, int], Reads]


def _answer_in_turn(kind: str, counts: tuple[int, int]) -> Figures:
    """One run gives both sizes. Each attempt replays every answer so far, and then waits again."""
    resumes: Reads = []
    decisions: Reads = []
    figures: Figures = {}
    with folder_in_memory() as store, watching(store) as folder, run_in(str(store)) as run:
        with folder.reading(), run.attempt() as agent:
            agent.wait({"key": "wait/1", "kind": kind})
        for answered in range(1, max(counts) + 1):
            with folder.reading() as decision:
                run.local.decide(_VERBS[kind], f"wait/{answered}", "--value", answered)
            with folder.reading() as resume, run.attempt() as agent:
                for number in range(1, answered + 1):
                    reply = agent.call("waits", {"key": f"wait/{number}", "kind": kind})
                    require(reply.get("value") == number, f"wait {number} got {reply}")
                agent.wait({"key": f"wait/{answered + 1}", "kind": kind})
            require(resume, "no read of a resume was noticed")
            resumes += resume
            decisions += decision
            if answered in counts:
                figures[LAST, answered], figures[ALL, answered] = resume, resumes.copy()
                figures["All decisions", answered] = decisions.copy()
                figures["The whole journal", answered] = list(folder.sizes().items())
    return figures


def measure(report: Report, sized: Sized) -> None:
    few, many = sized(FEW), sized(FEW) * TIMES
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda kind: _answer_in_turn(kind, (few, many)), _VERBS))
    for kind, figures in zip(_VERBS, results, strict=True):
        named = {f"{what}, of {count}": figures[what, count] for what, count in sorted(figures)}
        sizes = {what: objects.by_kind(reads) for what, reads in named.items()}
        objects.show(report, f"Read after answered {kind}s", sizes)
        counts = {what: Counter(objects.kind_of(key) for key, _ in reads) for what, reads in named.items()}
        objects.show(report, "The same, in objects", counts, in_bytes=False)
        for what in (LAST, ALL):
            ratio = sizes[f"{what}, of {many}"].total() / sizes[f"{what}, of {few}"].total()
            report.target(f"{what} of {many} {kind}s, over {few}: bytes read", ratio, AT_MOST_TIMES, " times")
