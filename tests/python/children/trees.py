"""Trees of runs on the cluster."""

from operating.looking import items
from support import cluster
from support.runs import shell_run

from .agents import family

# In the background, since a shell runs no trap while it waits for a foreground command.
IDLE = "sleep 3600 & wait $!"


def parent_run(name, script, roles, **spec):
    """See `family`."""
    return shell_run(name, family(script, **roles), **{"children": {}, **spec})


def held(provider):
    """Shell that stays at work under the child's key, and then does what the provider is told."""
    return f"wget -qO /tmp/order {provider.url}/$me & wait $!; . /tmp/order"


def descendants(namespace, root):
    """The AgentRuns below a run, by their input, which `spawn` makes their key."""
    return {run["spec"]["input"]: run for run in items(namespace, "agentruns", f"agentrun.dev/root={root}")}


def name_of(run):
    return run["metadata"]["name"]


def phases(namespace, root):
    return {key: run.get("status", {}).get("phase") for key, run in descendants(namespace, root).items()}


def wait_for_phases(namespace, root, **wanted):
    """Gives the names of the runs below `root` by key, once they are exactly these, in these phases."""
    cluster.until(f"the runs below {root} to be {wanted}", lambda: phases(namespace, root) == wanted)
    return {key: name_of(run) for key, run in descendants(namespace, root).items()}


def wait_for_reason(namespace, run, reason):
    return namespace.wait_for(run, reason, lambda status: status.get("reason") == reason)


def active_pods(namespace, *runs):
    selector = f"agentrun.dev/run in ({','.join(runs)})"
    return [
        name_of(pod)
        for pod in items(namespace, "pods", selector, "status.phase!=Succeeded,status.phase!=Failed")
    ]


def wait_for_no_pod(namespace, *runs):
    cluster.until(f"{runs} to have no pod", lambda: not active_pods(namespace, *runs))


def outputs(namespace, run):
    return namespace.wait_for_phase(run, "Succeeded")["outputs"]
