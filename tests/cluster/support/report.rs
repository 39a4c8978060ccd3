//! What a failed test prints. Nothing here may panic, and the cluster may be broken.

use super::{Kind, World, cluster, name_of, operator};

const LAST_LINES: usize = 60;

pub fn describe(world: &World) -> String {
    let kubectl = |words: &str| {
        world.kubectl("--request-timeout=5s").words(words).try_run().unwrap_or_else(|failure| failure)
    };
    let mut sections = Vec::new();
    for kind in [Kind::Run, Kind::Store] {
        for object in world.list(kind, "").unwrap_or_default() {
            let title =
                format!("{kind:?} {}, generation {}", name_of(&object), object["metadata"]["generation"]);
            sections.push((title, serde_saphyr::to_string(&object["status"]).unwrap_or_default()));
        }
    }
    sections.push(("Pods and Leases".into(), kubectl("get pods,leases --output wide")));
    sections.push(("Events".into(), last_lines(kubectl("events").lines())));
    for pod in world.list(Kind::Pod, "").unwrap_or_default() {
        let logs =
            kubectl(&format!("logs {} --all-containers --prefix --ignore-errors --tail 30", name_of(&pod)));
        sections.push((format!("Logs of {}", name_of(&pod)), logs));
    }
    sections.push(("Witness".into(), witness(world)));
    sections.push(("Operator".into(), operator_logs(&world.namespace)));

    let sections = sections.iter().map(|(title, body)| format!("--- {title}\n{}\n", body.trim_end()));
    format!("=== Namespace {}\n{}", world.namespace, sections.collect::<String>())
}

fn witness(world: &World) -> String {
    let lines: Vec<_> = (world.witness.notes().iter())
        .map(|note| {
            let ago = note.at.elapsed().as_secs_f64();
            format!(
                "{ago:6.1}s ago  {} #{}  {}  {:.200}",
                note.run,
                note.attempt,
                note.what,
                note.body.trim()
            )
        })
        .collect();
    last_lines(lines.iter().map(String::as_str))
}

fn operator_logs(namespace: &str) -> String {
    let logs = cluster::kubectl("logs --request-timeout=5s --ignore-errors --prefix --tail 5000")
        .words(&format!("--namespace {} --selector {}", operator::NAMESPACE, operator::SELECTOR))
        .try_run();
    match logs {
        Ok(logs) => {
            last_lines(logs.lines().filter(|line| line.contains(namespace) || line.contains("ERROR")))
        }
        Err(failure) => failure,
    }
}

fn last_lines<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let lines: Vec<_> = lines.collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
}
