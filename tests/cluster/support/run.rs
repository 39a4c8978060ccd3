//! One AgentRun: its status, its objects, and what the witness saw of its agents.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Container, Kind, Status, World, assert_mentions, name_of, text, wait, witness::Note};

pub struct Run<'a> {
    pub name: String,
    pub(super) world: &'a World,
}

/// The object and its status.
impl Run<'_> {
    pub fn object(&self) -> Option<Value> {
        self.world.get(Kind::Run, &self.name)
    }

    /// Waits for a status that is about the current spec and passes `test`. It gives up at once
    /// on a final one that does not.
    #[track_caller]
    pub fn wait_for(&self, what: &str, test: impl Fn(&Status) -> bool) -> Status {
        let what = format!("{} to {what}", self.name);
        let status = wait::for_some(&what, || {
            let mut object = self.object()?;
            let status = Status(object["status"].take());
            let current = status["observedGeneration"] == object["metadata"]["generation"];
            (current && (test(&status) || ["Succeeded", "Failed", "Cancelled"].contains(&status.phase())))
                .then_some(status)
        });
        assert!(test(&status), "waited for {what}, but it ended as {}", status.phase());
        status
    }

    #[track_caller]
    pub fn wait_for_phase(&self, phase: &str) -> Status {
        self.wait_for(&format!("be {phase}"), |status| status.phase() == phase)
    }

    #[track_caller]
    pub fn succeeded(&self) -> Status {
        self.wait_for_phase("Succeeded")
    }

    #[track_caller]
    pub fn escalated(&self, reason: &str) -> Status {
        let status = self.wait_for_phase("Escalated");
        assert_eq!(status.reason(), reason, "{}", status.message());
        status
    }

    /// Returns once the run waits for this reason, and its pod has stopped.
    #[track_caller]
    pub fn waiting(&self, reason: &str) -> Status {
        let waits = |status: &Status| {
            let at_rest = status.attempts().iter().all(|attempt| attempt["endedAt"].is_string());
            at_rest && status.phase() == "Waiting" && status.reason() == reason
        };
        self.wait_for(&format!("be {reason}"), waits);
        self.wait_until_no_pod_runs();
        self.wait_for(&format!("still be {reason}"), waits)
    }

    /// Waits until status and a Warning Event both say why no agent starts.
    #[track_caller]
    pub fn blocked(&self, reason: &str, phrases: &[&str]) -> Status {
        let status = self.wait_for(&format!("be held up by {reason}"), |status| {
            ["Pending", "Recovering"].contains(&status.phase()) && status.reason() == reason
        });
        assert_mentions(status.message(), phrases);
        self.warning(reason, phrases);
        status
    }

    #[track_caller]
    pub fn warning(&self, reason: &str, phrases: &[&str]) {
        let wanted = |event: &Value| {
            let about = &event["involvedObject"];
            let ours = about["kind"] == "AgentRun" && about["name"] == self.name;
            let explains = phrases.iter().all(|phrase| text(&event["message"]).contains(phrase));
            ours && explains && event["type"] == "Warning" && event["reason"] == reason
        };
        wait::until(&format!("a Warning Event {reason} on {} that mentions {phrases:?}", self.name), || {
            self.world.list(Kind::Event, "").is_some_and(|events| events.iter().any(wanted))
        });
    }

    #[track_caller]
    pub fn edit(&self, spec: Value) {
        self.world
            .kubectl("patch agentrun")
            .arg(&self.name)
            .words("--type merge --patch")
            .arg(json!({"spec": spec}).to_string())
            .run();
    }

    /// Returns once the attempt has ended and its pod has stopped.
    #[track_caller]
    pub fn suspend(&self) -> Status {
        self.edit(json!({"suspend": true}));
        self.wait_for_phase("Suspended");
        self.wait_until_no_pod_runs();
        self.wait_for("have no open attempt", |status| {
            status.attempts().iter().all(|attempt| attempt["endedAt"].is_string())
        })
    }

    /// Returns once the object is gone.
    #[track_caller]
    pub fn delete(&self) {
        self.world.kubectl("delete agentrun --timeout=90s").arg(&self.name).run();
    }
}

/// The objects that the operator makes for it.
impl Run<'_> {
    pub fn selector(&self) -> String {
        format!("agentrun.dev/run={}", self.name)
    }

    /// `None` if the API server does not answer.
    pub fn owned(&self, kind: Kind) -> Option<Vec<Value>> {
        self.world.list(kind, &self.selector())
    }

    #[track_caller]
    pub fn lease(&self) -> Value {
        wait::for_some("the run's Lease", || self.owned(Kind::Lease)?.pop())
    }

    /// Waits for the pod of the current attempt to run its container `agent`.
    #[track_caller]
    pub fn pod(&self) -> Value {
        wait::for_some(&format!("{} to have a running agent", self.name), || {
            let status = Status(self.object()?["status"].take());
            let pod = self.world.get(Kind::Pod, status["podName"].as_str()?)?;
            (status.phase() == "Running" && Container::of(&pod, "agent").is_some()).then_some(pod)
        })
    }

    #[track_caller]
    pub fn container(&self, name: &str) -> Container {
        Container::of(&self.pod(), name).unwrap()
    }

    #[track_caller]
    pub fn node(&self) -> String {
        self.container("agent").node
    }

    #[track_caller]
    pub fn delete_pod(&self) {
        self.world.kubectl("delete pod --wait=false").arg(name_of(&self.pod())).run();
    }

    #[track_caller]
    pub fn wait_until_no_pod_runs(&self) {
        let ended = |pod: &Value| ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
        wait::until(&format!("the pods of {} to end", self.name), || {
            self.owned(Kind::Pod).is_some_and(|pods| pods.iter().all(ended))
        });
    }

    /// Three renewals take at least a Lease duration.
    #[track_caller]
    pub fn wait_for_renewals(&self, count: usize) {
        let renewed_at = || self.lease()["spec"]["renewTime"].take();
        for _ in 0..count {
            let last = renewed_at();
            wait::until("a renewal of the run's Lease", || renewed_at() != last);
        }
    }
}

/// The witness's view.
impl Run<'_> {
    pub fn open(&self, gate: &str) {
        self.world.witness.open(&self.name, gate);
    }

    /// Opens the gate `finish`, and waits for success.
    #[track_caller]
    pub fn finish(&self) -> Status {
        self.open("finish");
        self.succeeded()
    }

    pub fn notes(&self) -> Vec<Note> {
        self.world.witness.notes().into_iter().filter(|note| note.run == self.name).collect()
    }

    /// The attempts that said `what`, once for each time.
    pub fn attempts_that(&self, what: &str) -> Vec<u32> {
        self.notes().iter().filter(|note| note.what == what).map(|note| note.attempt).collect()
    }

    /// How often the payment service has really charged for `order`.
    pub fn charges(&self, order: &str) -> usize {
        self.world.witness.charges(&self.name, order)
    }

    /// The numbers in the notes `<kind>:<number>`.
    pub fn numbers(&self, kind: &str) -> Vec<u64> {
        self.notes().iter().filter_map(|note| note.number(kind)).collect()
    }

    #[track_caller]
    pub fn heard(&self, what: &str) -> Note {
        self.heard_that(what, |note| note.what == what)
    }

    #[track_caller]
    pub fn heard_that(&self, what: &str, test: impl Fn(&Note) -> bool) -> Note {
        wait::for_some(&format!("the agent of {} to say {what}", self.name), || {
            self.notes().into_iter().find(&test)
        })
    }

    /// Waits for an attempt after the first to save a checkpoint.
    #[track_caller]
    pub fn heard_a_later_attempt_save(&self) -> Note {
        self.heard_that("that a later attempt saved", |note| {
            note.attempt > 1 && note.detail("saved").is_some()
        })
    }

    #[track_caller]
    pub fn wait_for_more_checkpoints(&self, count: usize) {
        let target = self.numbers("saved").len() + count;
        wait::until(&format!("{} to save more", self.name), || self.numbers("saved").len() >= target);
    }

    /// No attempt started twice, none ran a step twice or ran one that an earlier attempt had
    /// been told was recorded, and none resumed from before a checkpoint that had been acknowledged.
    #[track_caller]
    pub fn assert_no_work_lost(&self) {
        let notes = self.notes();
        assert!(notes.iter().any(|note| note.detail("saved").is_some()), "the agent saved nothing");
        let mut seen = HashSet::new();
        for note in &notes {
            if note.what == "started" || note.detail("ran").is_some() {
                assert!(seen.insert((note.attempt, &note.what)), "it happened twice: {note:?}");
            }
            for earlier in notes.iter().filter(|earlier| earlier.attempt < note.attempt) {
                if let (Some(acknowledged), Some(ran)) = (earlier.detail("acked"), note.detail("ran")) {
                    assert_ne!(acknowledged, ran, "attempt {} redid an acknowledged step", note.attempt);
                }
                if let (Some(saved), Some(resumed)) = (earlier.number("saved"), note.number("resumed")) {
                    assert!(
                        saved <= resumed,
                        "an acknowledged checkpoint was lost: {earlier:?}, then {note:?}"
                    );
                }
            }
        }
    }
}
