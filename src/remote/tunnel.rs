//! Forwards a port to a store that is a Service in the cluster.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Context, bail};
use axum::http::Uri;
use k8s_openapi::{
    api::core::v1::{Pod, Service},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{Api, ResourceExt, api::ListParams};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::cluster::Cluster;
use crate::k8s::{ApiError, call};

pub struct Tunnel {
    /// The store's endpoint, with the tunnel's loopback port. The host name stays, to match the certificate.
    pub endpoint: String,
    _task: AbortOnDropHandle<()>,
}

/// The name and namespace of the Service that a pod in `namespace` would reach at `host`, and whether `host`
/// can only be a Service.
pub(crate) fn service_at<'a>(host: &'a str, namespace: &'a str) -> Option<(&'a str, &'a str, bool)> {
    match host.trim_end_matches('.').split('.').collect::<Vec<_>>()[..] {
        _ if host.starts_with('[') || host == "localhost" => None,
        [name] => Some((name, namespace, true)),
        [name, namespace] => Some((name, namespace, false)),
        [name, namespace, "svc", ..] => Some((name, namespace, true)),
        _ => None,
    }
}

impl Tunnel {
    /// Forwards a local port to the Service at `endpoint`. `None` if the endpoint needs no tunnel, as when it
    /// is outside the cluster.
    pub async fn open(cluster: &Cluster, namespace: &str, endpoint: &str) -> anyhow::Result<Option<Self>> {
        let url: Uri = endpoint.parse().with_context(|| format!("the endpoint {endpoint} is no URL"))?;
        let (scheme, host) = (url.scheme_str().unwrap_or("https"), url.host().unwrap_or_default());
        let Some((name, namespace, certain)) = service_at(host, namespace) else { return Ok(None) };
        let port = url.port_u16().unwrap_or(if scheme == "http" { 80 } else { 443 });
        let opened = async {
            let service = match call(cluster.api::<Service>(namespace).get(name)).await {
                Err(error) if !certain && matches!(error.code(), Some(403 | 404)) => return Ok(None),
                service => service?,
            };
            // A Service with no selector stands for a server elsewhere.
            if service.spec.as_ref().is_none_or(|spec| spec.selector.is_none()) {
                bail!("it selects no pods");
            }
            let pods = cluster.api::<Pod>(namespace);
            let (pod, port) = backend(&pods, service, port).await?;
            // Try a port-forward now, so that a refusal is reported as such and not as a store error.
            call(pods.portforward(&pod, &[port])).await?.abort();
            anyhow::Ok(Some((pods, pod, port)))
        };
        let opened = match opened.await {
            // Inside the cluster, the plugin reaches the Service without a tunnel.
            Err(_) if resolves(host, port).await => None,
            opened => opened.with_context(|| {
                format!("cannot forward a port to the Service {namespace}/{name}; --s3-endpoint names another way to the bucket")
            })?,
        };
        let Some((pods, pod, port)) = opened else { return Ok(None) };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let endpoint = format!("{scheme}://{host}:{}{}", listener.local_addr()?.port(), url.path());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((connection, _)) = listener.accept().await {
                connections.spawn(forward(pods.clone(), pod.clone(), port, connection));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Some(Self { endpoint, _task: AbortOnDropHandle::new(task) }))
    }
}

async fn resolves(host: &str, port: u16) -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
        && matches!(
            tokio::time::timeout(Duration::from_secs(3), tokio::net::lookup_host((host, port))).await,
            Ok(Ok(_))
        )
}

/// A ready pod of the Service, and its port for the Service's `port`.
async fn backend(pods: &Api<Pod>, service: Service, port: u16) -> anyhow::Result<(String, u16)> {
    let spec = service.spec.unwrap_or_default();
    let labels: Vec<_> =
        spec.selector.iter().flatten().map(|(name, value)| format!("{name}={value}")).collect();
    let is_ready = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        pod.metadata.deletion_timestamp.is_none()
            && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
    };
    let listed = call(pods.list(&ListParams::default().labels(&labels.join(",")))).await?;
    let pod = listed.into_iter().find(is_ready).context("it has no ready pod")?;
    let offered = spec.ports.into_iter().flatten().find(|offered| offered.port == i32::from(port));
    let target = match offered.and_then(|offered| offered.target_port) {
        Some(IntOrString::Int(number)) => Some(number),
        Some(IntOrString::String(name)) => {
            let mut ports =
                pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.ports.iter().flatten());
            ports.find(|it| it.name.as_ref() == Some(&name)).map(|it| it.container_port)
        }
        // A headless Service's name leads straight to its pods.
        None => Some(port.into()).filter(|_| spec.cluster_ip.as_deref() == Some("None")),
    };
    Ok((
        pod.name_any(),
        target.and_then(|port| port.try_into().ok()).with_context(|| format!("it has no port {port}"))?,
    ))
}

/// Forwards one connection. The store's client sees a failure as a closed connection, and has its own
/// deadline.
async fn forward(pods: Api<Pod>, pod: String, port: u16, mut connection: TcpStream) -> Result<(), ApiError> {
    let mut forwarder = call(pods.portforward(&pod, &[port])).await?;
    if let Some(mut stream) = forwarder.take_stream(port) {
        let _ = connection.set_nodelay(true);
        let _ = tokio::io::copy_bidirectional(&mut connection, &mut stream).await;
    }
    forwarder.abort();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_a_service_if_a_pod_would_take_it_for_one() {
        assert_eq!(service_at("s3", "team"), Some(("s3", "team", true)));
        assert_eq!(service_at("s3.storage", "team"), Some(("s3", "storage", false)));
        assert_eq!(service_at("s3.storage.svc.cluster.local.", "team"), Some(("s3", "storage", true)));
        for outside in ["s3.amazonaws.com", "10.0.0.1", "[fd00::1]", "localhost"] {
            assert_eq!(service_at(outside, "team"), None);
        }
    }
}
