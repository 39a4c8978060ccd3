//! The object that a notification is about, and whose status holds it until it is delivered.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt, runtime::reflector::ObjectRef};

use crate::{
    api::{AgentRun, CronAgentRun, Guarded, Notification, status_of},
    operator::context::Context,
};

/// Only the object's names, since its spec may be large.
#[derive(Clone)]
pub struct Subject {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// `None` for a CronAgentRun.
    pub(super) run_id: Option<String>,
}

impl Subject {
    fn of(object: &impl Resource, run_id: Option<String>) -> Self {
        let (namespace, uid) = (object.namespace().unwrap_or_default(), object.uid().unwrap_or_default());
        Self { namespace, name: object.name_any(), uid, run_id }
    }

    pub fn of_run(run: &AgentRun) -> Self {
        Self::of(run, Some(run.run_id().into()))
    }

    pub fn of_cron(cron: &CronAgentRun) -> Self {
        Self::of(cron, None)
    }

    /// The object's reference and its outbox as the cache has them, unless it is gone.
    pub(super) fn cached(&self, context: &Context) -> Option<(ObjectReference, Vec<Notification>)> {
        let (caches, namespace, name) = (&context.caches, &self.namespace, &self.name);
        let (reference, outbox) = if self.run_id.is_some() {
            let run = &caches.run(namespace, name)?;
            (run.object_ref(&()), status_of(run).notifications.clone())
        } else {
            let Guarded::Readable(cron) = &*caches.crons.get(&ObjectRef::new(name).within(namespace))? else {
                return None;
            };
            (
                cron.object_ref(&()),
                cron.status.as_ref().map(|status| status.notifications.clone()).unwrap_or_default(),
            )
        };
        (reference.uid.as_ref() == Some(&self.uid)).then_some((reference, outbox))
    }

    /// Triggers a pass over the object, if it still exists.
    pub(super) fn wake(&self, context: &Context) {
        match (self.cached(context), &self.run_id) {
            (None, _) => {}
            (_, Some(_)) => context.wake(&self.namespace, &self.name),
            (_, None) => context.wake_cron(&self.namespace, &self.name),
        }
    }
}
