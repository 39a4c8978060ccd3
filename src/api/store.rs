//! The `CheckpointStore` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LocalRef, Reason};

/// Where journals are kept.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agentrun.dev",
    version = "v1alpha1",
    kind = "CheckpointStore",
    namespaced,
    status = "CheckpointStoreStatus",
    shortname = "cstore",
    doc = "A bucket for the journals of this namespace's runs. It is Ready once a probe has shown that its conditional writes hold.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Bucket", type_ = "string", json_path = ".spec.s3.bucket"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.encryption) == has(oldSelf.encryption)",
    "fieldPath": ".encryption",
    "message": "cannot be added or removed, as a journal is either encrypted throughout or not at all; make another store",
}]))]
pub struct CheckpointStoreSpec {
    /// A bucket on AWS S3, or on a compatible server that honours `If-None-Match: *`.
    pub s3: S3Spec,

    /// Encrypts and authenticates what runs store, before it leaves the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Encryption {
    /// A Secret whose entries are keys, as `openssl rand -base64 32` prints them. With several,
    /// the entry `active` names the one to write with, and the others still read.
    pub key_secret_ref: LocalRef,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.bucket == oldSelf.bucket", "fieldPath": ".bucket", "message": "is immutable"},
    {
        "rule": "(has(self.prefix) ? self.prefix : '') == (has(oldSelf.prefix) ? oldSelf.prefix : '')",
        "fieldPath": ".prefix",
        "message": "is immutable",
    },
]))]
pub struct S3Spec {
    /// The bucket's name. Immutable.
    #[schemars(length(max = 255), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[A-Za-z0-9][-A-Za-z0-9._]+[A-Za-z0-9]$')",
        "message": "must be a bucket's name alone, without s3:// or a path",
    }]))]
    pub bucket: String,

    /// A run's keys are under `<prefix>/<namespace>/<runId>/`. Immutable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^/?([-A-Za-z0-9_=][-A-Za-z0-9_=.]*/?)*$')",
        "message": "must be a path of letters, digits and -_=. in which no part is empty or starts with a dot",
    }]))]
    pub prefix: Option<String>,

    /// The bucket's region.
    #[serde(default = "default_region")]
    #[schemars(length(max = 63), regex(pattern = "^[A-Za-z0-9][-A-Za-z0-9]*$"))]
    pub region: String,

    /// The URL of a server other than AWS. A host name without a dot is a Service in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^https?://[^/?#@ ]+(/[^?# ]*)?$')",
        "message": "must be an http:// or https:// URL without a user name or a query",
    }]))]
    pub endpoint: Option<String>,

    /// True puts the bucket in the URL's path, not in its host name. Most servers other than AWS
    /// need this.
    #[serde(default)]
    pub force_path_style: bool,

    /// True creates the bucket if it does not exist.
    #[serde(default)]
    pub create_bucket: bool,

    /// A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and optionally AWS_SESSION_TOKEN.
    /// Omit it for workload identity, which the chart's workloadIdentity.allow must permit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials_secret_ref: Option<LocalRef>,

    /// A ConfigMap with the PEM certificates to trust for the endpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_bundle_ref: Option<CaBundleRef>,

    /// Asks the server to encrypt each object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_side_encryption: Option<ServerSideEncryption>,
}

impl CheckpointStore {
    /// `Ok` if the store is Ready at its current generation, or else the reason and message why it is not.
    pub fn readiness(&self) -> Result<(), (&str, &str)> {
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        match conditions.find(|it| it.type_ == "Ready" && it.observed_generation == self.metadata.generation)
        {
            Some(ready) if ready.status == "True" => Ok(()),
            Some(ready) => Err((&ready.reason, &ready.message)),
            None => Err((Reason::Starting.as_str(), "it is being probed")),
        }
    }
}

impl S3Spec {
    /// The prefix without slashes at its ends; empty if there is none.
    pub fn bare_prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or_default().trim_matches('/')
    }
}

fn default_region() -> String {
    "us-east-1".into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaBundleRef {
    #[serde(flatten)]
    pub config_map: LocalRef,

    /// The key that holds the certificates.
    #[serde(default = "default_ca_key")]
    pub key: String,
}

fn default_ca_key() -> String {
    "ca.crt".into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.kmsKeyId) || self.algorithm == 'aws:kms'",
    "fieldPath": ".kmsKeyId",
    "message": "needs the algorithm aws:kms",
}]))]
pub struct ServerSideEncryption {
    /// AES256 or aws:kms.
    #[schemars(extend("enum" = ["AES256", "aws:kms"]))]
    pub algorithm: String,

    /// The key for aws:kms. The default is the bucket's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kms_key_id: Option<String>,
}

/// The result of the latest probe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckpointStoreStatus {
    /// The generation of the spec that was probed; -1 until then.
    #[serde(default)]
    pub observed_generation: i64,

    /// Ready, with the cause if it is false.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
