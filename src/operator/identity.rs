//! The runtime's token, which can read and update its run's Lease, read its pods' logs, and nothing else.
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

use super::context::Context;
use crate::{
    api::{AgentRun, Notice, Reason},
    k8s::{ApiError, belongs_to, call, ignore_codes, owned_metadata},
};

/// A Role names the pods of this many attempts. The operator cannot edit a Role, so later ones get another.
const ATTEMPTS_PER_ROLE: u32 = 16;
const TOKEN_POLL: Duration = Duration::from_millis(50);
const TOKEN_POLLS: usize = 10;

fn taken(kind: &str, name: &str) -> Notice {
    Reason::NameTaken.notice(format!("the {kind} {name} was not made for this run; delete it"))
}

/// Creates the run's ServiceAccount, Role, RoleBinding and token Secret. The inner error names an existing
/// object that has one of their names and does not belong to the run.
pub async fn issue_token(context: &Context, run: &AgentRun) -> Result<Result<(), Notice>, ApiError> {
    let (namespace, name, params) = (run.namespace_name(), run.identity_name(), PostParams::default());
    let metadata = owned_metadata(run, name.clone());
    let accounts = context.api::<ServiceAccount>(namespace);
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
    let block = run.status.as_ref().and_then(|status| status.attempt).unwrap_or(1) / ATTEMPTS_PER_ROLE;
    let attempts = (0..ATTEMPTS_PER_ROLE).map(|offset| block * ATTEMPTS_PER_ROLE + offset);
    let logs = context.settings.runtime.log_interval().map(|_| PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec!["pods/log".into()]),
        resource_names: Some(
            attempts.filter(|attempt| *attempt > 0).map(|attempt| run.pod_name(attempt)).collect(),
        ),
        verbs: vec!["get".into()],
        ..PolicyRule::default()
    });
    let role_name = if block == 0 { name.clone() } else { format!("{name}-{block}") };
    let of_role = ObjectMeta { name: Some(role_name.clone()), ..metadata.clone() };
    let role = Role { metadata: of_role.clone(), rules: Some([rule].into_iter().chain(logs).collect()) };
    let binding = RoleBinding {
        metadata: of_role,
        role_ref: RoleRef { kind: "Role".into(), name: role_name, ..RoleRef::default() },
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

    let secrets = context.api::<Secret>(namespace);
    let rights = async {
        ignore_codes(&[409], call(context.api::<Role>(namespace).create(&params, &role)).await)?;
        ignore_codes(&[409], call(context.api::<RoleBinding>(namespace).create(&params, &binding)).await)
    };
    // The kubelet would wait for the token too, but with a backoff that costs up to a second.
    let token = async {
        for _ in 0..TOKEN_POLLS {
            match call(secrets.get_opt(&name)).await? {
                Some(secret) if !belongs_to(run, &secret) => return Ok(Err(taken("Secret", &name))),
                Some(secret) if secret.data.as_ref().is_some_and(|data| data.contains_key("token")) => break,
                Some(_) => {}
                None => drop(ignore_codes(&[409], call(secrets.create(&params, &secret)).await)?),
            }
            tokio::time::sleep(TOKEN_POLL).await;
        }
        Ok(Ok(()))
    };
    tokio::try_join!(rights, token).map(|(_, token)| token)
}

/// Deletes the run's ServiceAccount. It owns the Role, RoleBinding and Secret, so they are garbage-collected.
pub async fn revoke_token(context: &Context, run: &AgentRun) -> Result<(), ApiError> {
    let (accounts, name) = (context.api::<ServiceAccount>(run.namespace_name()), run.identity_name());
    if call(accounts.get_opt(&name)).await?.is_some_and(|account| belongs_to(run, &account)) {
        ignore_codes(&[404], call(accounts.delete(&name, &DeleteParams::background())).await)?;
    }
    Ok(())
}
