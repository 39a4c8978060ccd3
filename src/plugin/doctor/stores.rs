//! Checks of CheckpointStores, as the operator sees them and from this machine.

use std::time::Duration;

use kube::{ResourceExt, api::ListParams};

use super::finding::{Check, Level, check, unchecked};
use crate::{
    api::{CheckpointStore, Reason},
    journal::probe_folder,
    remote::cluster::{Cluster, list_all},
    store::{self, ErrorKind},
    util::ambient::{Ambient, System},
};

const PROBE_DEADLINE: Duration = Duration::from_secs(30);

pub async fn check_all(cluster: &Cluster, only: Option<&str>) -> Vec<Check> {
    let mut stores =
        match list_all(&cluster.api::<CheckpointStore>(&cluster.namespace), ListParams::default()).await {
            Ok(stores) => stores,
            Err(error) => return vec![unchecked("stores", error)],
        };
    stores.retain(|store| only.is_none_or(|name| name == store.name_any()));
    if stores.is_empty() {
        let named = only.map(|name| format!(" {name}")).unwrap_or_default();
        let message = format!("the namespace {} has no CheckpointStore{named}", cluster.namespace);
        let fix = "create one, as in examples/store.yaml, or choose the runs' namespace with -n";
        return vec![check("stores", Level::Problem, message, fix)];
    }
    let checks = stores.iter().map(async |store| [readiness(store), probe(cluster, store).await]);
    futures::future::join_all(checks).await.into_iter().flatten().collect()
}

fn readiness(store: &CheckpointStore) -> Check {
    let subject = format!("store {}", store.name_any());
    let Err(notice) = store.readiness() else {
        return check(&subject, Level::Ok, "the operator's probe has passed", "");
    };
    let fix = match Reason::parse(notice.0) {
        Some(Reason::Starting) => "if it stays so, see that an operator serves this namespace",
        Some(Reason::SecretNotFound | Reason::SecretInvalid) => {
            "create or correct that Secret, in the store's namespace"
        }
        Some(Reason::CaBundleNotFound) => "create that ConfigMap, or correct spec.s3.caBundleRef",
        Some(Reason::IdentityNotAllowed) => {
            "set spec.s3.credentialsSecretRef, or add the store to the chart value workloadIdentity.allow"
        }
        Some(Reason::BucketNotFound) => "create the bucket, or set spec.s3.createBucket",
        Some(Reason::AccessDenied) => {
            "correct the keys, or allow s3:GetObject, PutObject, DeleteObject and ListBucket under the prefix"
        }
        Some(Reason::ConditionalWritesBroken) => {
            "use a server that honours If-None-Match: *, or upgrade this one"
        }
        _ => {
            "see that the operator can reach spec.s3.endpoint, and that the region and the CA bundle are right"
        }
    };
    check(&subject, Level::Problem, format!("{}: {}", notice.0, notice.1), fix)
}

/// Probes the store from this machine. Read-only access passes, since the plugin needs no more.
async fn probe(cluster: &Cluster, store: &CheckpointStore) -> Check {
    let subject = format!("store {} from here", store.name_any());
    let unusable = |why: anyhow::Error| {
        let fix = "history, state and export need this; see the plugin's manual on reading journals";
        check(&subject, Level::Warning, format!("{why:#}"), fix)
    };
    let bucket = match cluster.bucket(store).await {
        Ok(bucket) => bucket,
        Err(error) => return unusable(error),
    };
    let folder = probe_folder(&bucket.prefix, &cluster.namespace);
    if let Err(error) = store::Store::list(&*bucket.store, &folder).await {
        return unusable(bucket.explain(error));
    }
    match tokio::time::timeout(PROBE_DEADLINE, store::probe(&*bucket.store, &folder, System.random_id()))
        .await
    {
        Ok(Ok(())) => check(&subject, Level::Ok, "conditional writes hold, also when they race", ""),
        Ok(Err(error)) if error.kind == ErrorKind::AccessDenied => {
            check(&subject, Level::Ok, "you can read it", "")
        }
        Ok(Err(error)) if error.kind == ErrorKind::ConditionalWritesBroken => {
            check(&subject, Level::Problem, error, "use another server, or upgrade this one")
        }
        Ok(Err(error)) => unusable(error.into()),
        Err(_) => unusable(anyhow::anyhow!("the probe did not finish in {PROBE_DEADLINE:?}")),
    }
}
