//! The Rust paths of earlier releases, as aliases of what has been renamed or moved since.
//!
//! Each module here is re-exported by the module of its name. Nothing else in the crate may use them.
//! `make compat` compiles the first release's tests against them.

#![allow(deprecated)]

pub mod root {
    #[deprecated(note = "moved to `util::ambient`")]
    pub mod ambient {
        pub use crate::util::ambient::*;
    }

    #[deprecated(note = "moved to `util::latency`")]
    pub mod latency {
        pub use crate::util::latency::*;
    }

    #[deprecated(note = "moved to `reconcile::journal_actions`")]
    pub mod enact {
        pub use crate::reconcile::journal_actions::on_journal;
    }
}

pub mod api {
    use crate::{
        api::{AgentRun, Notice, NotificationEvent},
        util::ambient::Id,
    };

    #[deprecated(note = "renamed to `NotificationEvent`")]
    pub type Occasion = NotificationEvent;
    #[deprecated(note = "use `Reason::Queued`")]
    pub const QUEUED: &str = "Queued";
    #[deprecated(note = "use `Reason::InputConflict`")]
    pub const INPUT_CONFLICT: &str = "InputConflict";

    impl AgentRun {
        #[deprecated(note = "renamed to `namespace_name`")]
        pub fn home(&self) -> &str {
            self.namespace_name()
        }

        #[deprecated(note = "renamed to `pod_spec_hash`")]
        pub fn recipe(&self) -> Id {
            self.pod_spec_hash()
        }
    }

    impl Notice {
        #[deprecated(note = "use `Reason::notice`")]
        pub fn new(reason: impl ToString, message: impl Into<String>) -> Self {
            Self { reason: reason.to_string(), message: message.into() }
        }
    }
}

pub mod handoff {
    #[deprecated(note = "moved to `api::Notice`")]
    pub type Notice = crate::api::Notice;
}

#[cfg(feature = "cluster")]
pub mod lease {
    #[deprecated(note = "renamed to `ApiConnectivity`")]
    pub type Sight = crate::lease::ApiConnectivity;
}

pub mod local {
    #[deprecated(note = "renamed to `LocalRunRequest`")]
    pub type Wish = crate::local::LocalRunRequest;
}

#[cfg(feature = "cluster")]
pub mod operator {
    use crate::{pod, reconcile};

    #[deprecated(note = "moved to `reconcile::run_lease`")]
    pub mod lease_object {
        pub use crate::reconcile::run_lease::*;
    }

    #[deprecated(note = "moved to `pod::view`")]
    pub mod pod_view {
        pub use crate::pod::view::*;
    }

    #[deprecated(note = "moved to `pod`")]
    pub const LEASE_DURATION_ANNOTATION: &str = pod::LEASE_DURATION_ANNOTATION;
    #[deprecated(note = "renamed to `pod::POD_SPEC_HASH_ANNOTATION`")]
    pub const RECIPE_ANNOTATION: &str = pod::POD_SPEC_HASH_ANNOTATION;
    #[deprecated(note = "moved to `pod`")]
    pub const RUNTIME_CONTAINER: &str = pod::RUNTIME_CONTAINER;
    #[deprecated(note = "moved to `reconcile`")]
    pub const MOST_ACTIONS: usize = reconcile::MAX_ACTIONS;
    #[deprecated(note = "moved to `reconcile`")]
    pub const SOON: std::time::Duration = reconcile::SOON;
}

pub mod plan {
    #[deprecated(note = "renamed to `QueuePosition`")]
    pub type Place = crate::plan::QueuePosition;
}

pub mod store {
    #[deprecated(note = "renamed to `RetryingStore`")]
    pub type Patient = crate::store::RetryingStore;
}

pub mod runtime {
    use bytes::Bytes;

    use crate::{
        journal::{Halt, Usage},
        protocol::*,
        runtime::{Session, ValueChanges},
        util::ambient::Id,
    };

    #[cfg(feature = "cluster")]
    #[deprecated(note = "moved to `sidecar`")]
    pub mod sidecar {
        pub use crate::sidecar::*;
    }

    /// A reply as JSON, in parts.
    type Reply = Result<Vec<Bytes>, CallError>;

    fn encoded(reply: impl serde::Serialize) -> Reply {
        Ok(EncodedJson::new(&reply).map_err(|error| Halt::Broken(error.to_string()))?.collect())
    }

    /// The calls as they were before their replies had types.
    impl Session {
        #[deprecated(note = "use `get_run`")]
        pub async fn describe(&self, with_state: bool) -> Reply {
            encoded(self.get_run(with_state).await?)
        }

        #[deprecated(note = "use `save_checkpoint`")]
        pub async fn checkpoint(&self, request: CheckpointRequest, _body: &Bytes, call: Option<Id>) -> Reply {
            encoded(self.save_checkpoint(request, call).await?)
        }

        #[deprecated(note = "use `list_steps`")]
        pub async fn steps_after(&self, query: StepsQuery) -> Reply {
            encoded(self.list_steps(query).await?)
        }

        #[deprecated(note = "use `begin_step`")]
        pub async fn begin(&self, request: BeginRequest, call: Option<Id>) -> Reply {
            encoded(self.begin_step(request, call).await?)
        }

        #[deprecated(note = "use `record_result`")]
        pub async fn complete_step(&self, request: CompleteStepRequest, _body: &Bytes) -> Reply {
            encoded(self.record_result(request).await?)
        }

        #[deprecated(note = "use `record_failure`")]
        pub async fn fail_step(&self, request: FailStepRequest) -> Reply {
            encoded(self.record_failure(request).await?)
        }

        #[deprecated(note = "use `wait_for`")]
        pub async fn wait(&self, request: WaitRequest) -> Reply {
            encoded(self.wait_for(request).await?)
        }

        #[deprecated(note = "use `value_page`")]
        pub async fn list_values(&self, query: ValuesQuery) -> Reply {
            encoded(self.value_page(query).await?)
        }

        #[deprecated(note = "use `write_batch`")]
        pub async fn batch(&self, batch: ValueBatch, _body: &Bytes, call: Option<Id>) -> Reply {
            encoded(self.write_batch(batch, call).await?)
        }

        #[deprecated(note = "use `write_values`")]
        pub async fn change_values(
            &self,
            puts: Vec<(String, Bytes)>,
            deletes: Vec<String>,
            usage: Usage,
            checkpoint: Option<(String, Bytes)>,
            call: Option<Id>,
        ) -> Reply {
            encoded(self.write_values(ValueChanges { puts, deletes, usage, checkpoint }, call).await?)
        }

        #[deprecated(note = "use `complete_run`")]
        pub async fn complete(&self, request: CompleteRunRequest) -> Reply {
            encoded(self.complete_run(request).await?)
        }

        #[deprecated(note = "use `fail_attempt`")]
        pub async fn fail(&self, request: FailAttemptRequest) -> Reply {
            encoded(self.fail_attempt(request).await?)
        }

        #[deprecated(note = "use `keep_alive`")]
        pub fn heartbeat(&self) -> Vec<Bytes> {
            encoded(HeartbeatReply { draining: self.is_draining() }).unwrap_or_default()
        }
    }
}
