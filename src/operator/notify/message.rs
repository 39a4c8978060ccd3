//! Builds the body of a notification, as a CloudEvent or a Slack message.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::endpoint::{Format, Notifications};
use crate::api::{AgentRun, Notification, NotificationEvent};

#[derive(Clone)]
pub struct RunIdentity {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    run_id: String,
}

impl RunIdentity {
    pub fn of(run: &AgentRun) -> Self {
        let (namespace, uid, run_id) =
            (run.namespace_name().into(), run.owner_id().into(), run.run_id().into());
        Self { namespace, name: run.name_any(), uid, run_id }
    }
}

pub fn body(
    format: Format,
    settings: &Notifications,
    identity: &RunIdentity,
    notification: &Notification,
) -> Value {
    let RunIdentity { namespace, name, uid, run_id } = identity;
    let command = match (notification.event, &notification.request) {
        (NotificationEvent::ApprovalRequested, Some(request)) => {
            Some(format!("approve {name} {}", request.id))
        }
        (NotificationEvent::Escalated | NotificationEvent::Failed, _) => Some(format!("describe {name}")),
        _ => None,
    };
    let command = command.map(|command| format!("kubectl agentrun -n {namespace} {command}"));
    let (cluster, server) = (&settings.source, settings.server_url.trim_end_matches('/'));
    let request = notification.request.as_ref().map(|request| format!("?request={}", request.id));
    let url = format!("{server}/#/runs/{namespace}/{name}{}", request.unwrap_or_default());
    let url = Some(url).filter(|_| !server.is_empty());
    if format == Format::Slack {
        let next =
            url.map(|url| format!("<{url}|Open the run>")).or(command.map(|command| format!("`{command}`")));
        return slack(cluster, identity, notification, next);
    }
    let mut data = json!({
        "namespace": namespace, "name": name, "uid": uid, "runId": run_id, "reason": notification.reason,
        "message": notification.message, "attempt": notification.attempt,
        "request": notification.request, "command": command, "url": url,
    });
    data.as_object_mut().into_iter().for_each(|data| data.retain(|_, value| !value.is_null()));
    let cluster = if cluster.is_empty() { String::new() } else { format!("/clusters/{cluster}") };
    json!({
        "specversion": "1.0",
        "id": notification.id,
        "source": format!("{cluster}/apis/agentrun.dev/v1alpha1/namespaces/{namespace}/agentruns"),
        "type": format!("dev.agentrun.run.{}", notification.event),
        "subject": format!("{namespace}/{name}"),
        "time": notification.time,
        "datacontenttype": "application/json",
        "data": data,
    })
}

fn slack(cluster: &str, identity: &RunIdentity, notification: &Notification, next: Option<String>) -> Value {
    let what = match notification.event {
        NotificationEvent::ApprovalRequested => "needs an approval".into(),
        NotificationEvent::Escalated => format!("is escalated ({})", notification.reason),
        NotificationEvent::Cancelled => "was cancelled".into(),
        finished => format!("has {finished}"),
    };
    let cluster = if cluster.is_empty() { String::new() } else { format!(" on {cluster}") };
    let subject = notification.request.as_ref().and_then(|request| request.subject.as_ref());
    let said = subject
        .map_or(notification.message.clone(), |subject| format!("{}\n{subject}", notification.message));
    // Escape the agent's text, so that it cannot leave its code block, mention anyone or disguise a link.
    let said = said.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "'");
    let next = next.map(|next| format!("\n{next}")).unwrap_or_default();
    let text = format!("`{}/{}`{cluster} {what}\n```\n{said}\n```{next}", identity.namespace, identity.name);
    json!({"text": text, "unfurl_links": false, "unfurl_media": false})
}
