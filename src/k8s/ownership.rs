//! Marks the objects that are made for a run, and recognises them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::api::{
    AgentRun, controlled_by,
    names::{NAME_ANNOTATION, RUN_LABEL, UID_ANNOTATION},
};

/// The metadata of an object that is created for a run and garbage-collected with it.
pub fn owned_metadata(run: &AgentRun, name: String) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        labels: Some([(RUN_LABEL.into(), run.label())].into()),
        annotations: Some(
            [(NAME_ANNOTATION.into(), run.name_any()), (UID_ANNOTATION.into(), run.owner_id().into())].into(),
        ),
        owner_references: controlled_by(run),
        ..ObjectMeta::default()
    }
}

pub fn belongs_to(run: &AgentRun, object: &impl Resource) -> bool {
    object.annotations().get(UID_ANNOTATION).is_some_and(|uid| uid == run.owner_id())
}
