//! What a person tells a run.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Command, Kind, Run, World, cluster, merged, text, wait};

/// The user whom kubectl authenticates as.
pub fn administrator() -> &'static str {
    static NAME: LazyLock<String> =
        LazyLock::new(|| cluster::kubectl("auth whoami --output jsonpath={.status.userInfo.username}").run());
    NAME.trim()
}

/// An AgentRunDecision that has yet to be created.
#[must_use]
pub struct Decision<'a> {
    run: &'a Run<'a>,
    spec: Value,
    user: Option<String>,
}

impl Run<'_> {
    /// The administrator's answer to a request.
    pub fn answer(&self, action: &str, request: &str) -> Decision<'_> {
        let spec = json!({"runRef": {"name": self.name}, "action": action, "request": request, "by": administrator()});
        Decision { run: self, spec, user: None }
    }

    /// The administrator's decision on the run as it is now.
    #[track_caller]
    pub fn decide(&self, action: &str) -> Decision<'_> {
        self.answer(action, &self.token())
    }

    #[track_caller]
    pub fn token(&self) -> String {
        wait::for_some(&format!("{} to have a decision token", self.name), || {
            self.object()?["status"]["decisionToken"].as_str().map(str::to_owned)
        })
    }
}

impl World {
    /// Gives `user` one of the chart's roles in this namespace, and returns once that is in force.
    #[track_caller]
    pub fn grant(&self, user: &str, role: &str) {
        self.kubectl(&format!("create rolebinding {role} --clusterrole agentrun-{role} --user {user}")).run();
        wait::until(&format!("{user} to have the role {role}"), || {
            self.kubectl("auth can-i list agentruns --as").arg(user).try_run().is_ok()
        });
    }
}

impl Decision<'_> {
    /// Merges `patch` into the spec.
    pub fn with(self, patch: Value) -> Self {
        Self { spec: merged(self.spec, patch), ..self }
    }

    /// Has `user` create it, in their own name.
    pub fn by(self, user: &str) -> Self {
        Self { user: Some(user.into()), ..self.with(json!({"by": user})) }
    }

    /// The `kubectl create`, not yet run. It prints the decision's name.
    pub fn creating(&self) -> Command {
        let manifest = json!({
            "apiVersion": "agentrun.dev/v1alpha1",
            "kind": "AgentRunDecision",
            "metadata": {"generateName": "decision-"},
            "spec": self.spec,
        });
        let create =
            self.run.world.kubectl("create --output jsonpath={.metadata.name} --filename -").input(manifest);
        match &self.user {
            Some(user) => create.arg("--as").arg(user),
            None => create,
        }
    }

    /// Returns once the run's status shows it too.
    #[track_caller]
    pub fn applied(self) {
        let token = self.run.token();
        let verdict = self.verdict();
        assert_eq!(verdict["phase"], "Applied", "{} got {verdict}", self.spec);
        self.run.wait_for("show the decision", |status| {
            status["decisionToken"] != token || status.phase() == "Cancelled"
        });
    }

    #[track_caller]
    pub fn refused(self, reason: &str) {
        let verdict = self.verdict();
        let outcome = (text(&verdict["phase"]), text(&verdict["reason"]));
        assert_eq!(outcome, ("Refused", reason), "{} got {verdict}", self.spec);
        assert_ne!(text(&verdict["message"]), "", "the refusal does not say why");
    }

    #[track_caller]
    fn verdict(&self) -> Value {
        let name = self.creating().run();
        wait::for_some(&format!("a verdict on {}", self.spec), || {
            let status = self.run.world.get(Kind::Decision, name.trim())?["status"].take();
            ["Applied", "Refused"].contains(&text(&status["phase"])).then_some(status)
        })
    }
}
