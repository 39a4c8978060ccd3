//! The runtime's token, which can read and update its run's Lease and nothing else.
//!
//! A pod's projected token is that of the pod's ServiceAccount, which belongs to the user and may
//! be mounted in the agent too. So each run has an account of its own, which no pod runs as, and
//! its token comes in a Secret. That token does not expire, so no outage of the operator can cut a
//! runtime off; it dies with the account when the run ends.

use std::time::Duration;

use k8s_openapi::{
    api::{
        core::v1::{Secret, ServiceAccount},
        rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, PostParams},
};

use super::observe::Pass;
use crate::{
    api::{
        AgentRun,
        names::{NAME_ANNOTATION, RUN_LABEL, UID_ANNOTATION},
    },
    handoff::Notice,
    k8s::{ApiError, call, unless},
};

const TOKEN_POLL: Duration = Duration::from_millis(50);
const TOKEN_POLLS: usize = 10;

/// The metadata of an object that is made for a run and goes with it.
pub fn belonging_to(run: &AgentRun, name: String) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        labels: Some([(RUN_LABEL.into(), run.label())].into()),
        annotations: Some(
            [(NAME_ANNOTATION.into(), run.name_any()), (UID_ANNOTATION.into(), run.owner_id().into())].into(),
        ),
        owner_references: run.controller_owner_ref(&()).map(|mut owner| {
            // The finalizer does the waiting, and this would take the right to update finalizers.
            owner.block_owner_deletion = None;
            vec![owner]
        }),
        ..ObjectMeta::default()
    }
}

pub fn belongs_to(run: &AgentRun, object: &impl Resource) -> bool {
    object.annotations().get(UID_ANNOTATION).is_some_and(|uid| uid == run.owner_id())
}

fn taken(kind: &str, name: &str) -> Notice {
    Notice::new("NameTaken", format!("the {kind} {name} was not made for this run; delete it"))
}

/// The inner error names an object that is in the way.
pub async fn ensure(pass: &Pass<'_>) -> Result<Result<(), Notice>, ApiError> {
    let (run, name, params) = (&pass.run, pass.run.identity_name(), PostParams::default());
    let metadata = belonging_to(run, name.clone());
    let accounts = pass.api::<ServiceAccount>();
    let account = match call(accounts.get_opt(&name)).await? {
        Some(account) if belongs_to(run, &account) => account,
        Some(_) => return Ok(Err(taken("ServiceAccount", &name))),
        None => {
            call(
                accounts
                    .create(&params, &ServiceAccount { metadata: metadata.clone(), ..Default::default() }),
            )
            .await?
        }
    };
    let mut metadata =
        ObjectMeta { owner_references: account.owner_ref(&()).map(|owner| vec![owner]), ..metadata };
    let rule = PolicyRule {
        api_groups: Some(vec!["coordination.k8s.io".into()]),
        resources: Some(vec!["leases".into()]),
        resource_names: Some(vec![run.lease_name()]),
        verbs: vec!["get".into(), "update".into()],
        ..PolicyRule::default()
    };
    let role = Role { metadata: metadata.clone(), rules: Some(vec![rule]) };
    let binding = RoleBinding {
        metadata: metadata.clone(),
        role_ref: RoleRef { kind: "Role".into(), name: name.clone(), ..RoleRef::default() },
        subjects: Some(vec![Subject {
            kind: "ServiceAccount".into(),
            name: name.clone(),
            namespace: run.namespace(),
            api_group: None,
        }]),
    };
    metadata
        .annotations
        .get_or_insert_default()
        .insert("kubernetes.io/service-account.name".into(), name.clone());
    let secret =
        Secret { metadata, type_: Some("kubernetes.io/service-account-token".into()), ..Secret::default() };

    let secrets = pass.api::<Secret>();
    let rights = async {
        unless(&[409], call(pass.api::<Role>().create(&params, &role)).await)?;
        unless(&[409], call(pass.api::<RoleBinding>().create(&params, &binding)).await)
    };
    // The kubelet would wait for the token too, but with a backoff that costs up to a second.
    let token = async {
        for _ in 0..TOKEN_POLLS {
            match call(secrets.get_opt(&name)).await? {
                Some(secret) if !belongs_to(run, &secret) => return Ok(Err(taken("Secret", &name))),
                Some(secret) if secret.data.as_ref().is_some_and(|data| data.contains_key("token")) => break,
                Some(_) => {}
                None => drop(unless(&[409], call(secrets.create(&params, &secret)).await)?),
            }
            tokio::time::sleep(TOKEN_POLL).await;
        }
        Ok(Ok(()))
    };
    tokio::try_join!(rights, token).map(|(_, token)| token)
}

/// The account owns the rest.
pub async fn revoke(pass: &Pass<'_>) -> Result<(), ApiError> {
    let (accounts, name) = (pass.api::<ServiceAccount>(), pass.run.identity_name());
    if call(accounts.get_opt(&name)).await?.is_some_and(|account| belongs_to(&pass.run, &account)) {
        unless(&[404], call(accounts.delete(&name, &DeleteParams::background())).await)?;
    }
    Ok(())
}
