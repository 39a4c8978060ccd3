//! The `ModelProvider` resource.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CaBundleRef, LocalRef};

/// Where a model's API is, how to sign in to it, and what it costs.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agentrun.dev",
    version = "v1alpha1",
    kind = "ModelProvider",
    namespaced,
    status = "ModelProviderStatus",
    shortname = "mprov",
    doc = "A model's API, which this namespace's runs call through their gateway. It is Ready once its key and CA bundle can be read.",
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
    printcolumn(name = "API", type_ = "string", json_path = ".spec.api"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct ModelProviderSpec {
    /// OpenAI for chat completions, Responses and embeddings, or Anthropic for messages.
    pub api: ProviderApi,
    /// The base URL, as the API's own SDK takes it. A query is sent with every call. The default is
    /// that of OpenAI or Anthropic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^https?://[^/?#@ ]+([/?][^# ]*)?$')",
        "message": "must be an http:// or https:// URL without a user name",
    }]))]
    pub url: Option<String>,
    /// The entry of a Secret that holds the API key. Omit it for a server that needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_secret_ref: Option<SecretKeyRef>,
    /// A header to send the bare key in, such as api-key for Azure OpenAI. The default is the API's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[A-Za-z][-A-Za-z0-9]*$')",
        "message": "must be a header's name",
    }]))]
    pub key_header: Option<String>,
    /// A ConfigMap with the PEM certificates to trust for the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_bundle_ref: Option<CaBundleRef>,
    /// An HTTP proxy that takes CONNECT, through which every call goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^https?://[^/?#@ ]+/?$')",
        "message": "must be an http:// or https:// URL without a user name or a path",
    }]))]
    pub proxy: Option<String>,
    /// Prices by the model's name in the request, or by a glob. The exact name wins, then the longest glob.
    /// A request for the tier priority or the speed fast has the name MODEL@priority or MODEL@fast.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 128))]
    pub prices: BTreeMap<String, Price>,
    /// Other routes that agents may call, which are neither metered nor replayed: a method and a glob of
    /// the path after /v1, such as "GET /models".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "routes_schema")]
    pub unmetered_routes: Vec<String>,
    /// True lets a run use stored responses, conversations and files that it did not make. Runs share the
    /// key, so they can then read each other's.
    #[serde(default)]
    pub allow_foreign_ids: bool,
}

fn routes_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let rules = serde_json::json!([{
        "rule": "self.matches('^(GET|POST|PUT|PATCH|DELETE) /[-A-Za-z0-9_./*]*$')",
        "message": "must be a method and a path, such as GET /models",
    }]);
    let route = serde_json::json!({"type": "string", "maxLength": 128, "x-kubernetes-validations": rules});
    schemars::json_schema!({"type": "array", "maxItems": 32, "items": route})
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProviderApi {
    #[default]
    OpenAI,
    Anthropic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    #[serde(flatten)]
    pub secret: LocalRef,
    /// The entry's name.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

/// US dollars for a million tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    /// Input that is not cached.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub input: f64,
    /// Output, including reasoning.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub output: f64,
    /// Input that is read from the prompt cache. The default is input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub cached_input: Option<f64>,
    /// Input that is written to the prompt cache, where the provider reports that. The default is 1.25
    /// times input. Anthropic's write for an hour costs 1.6 times this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub cache_write: Option<f64>,
    /// The surcharge for a call with a long prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_prompt: Option<LongPrompt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LongPrompt {
    /// A call with more input tokens than this, cached ones included, has these prices for all its tokens.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub above: u32,
    /// Input that is not cached. The cache's prices rise by the same factor.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub input: f64,
    /// Output, including reasoning.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub output: f64,
}

impl Price {
    /// The prices of a call with this many input tokens.
    pub fn at(&self, input_tokens: u64) -> Self {
        let Some(long) = self.long_prompt.filter(|long| input_tokens > long.above.into()) else {
            return self.clone();
        };
        let raised = |price: f64| if self.input > 0.0 { price * long.input / self.input } else { price };
        Self {
            input: long.input,
            output: long.output,
            cached_input: self.cached_input.map(raised),
            cache_write: self.cache_write.map(raised),
            long_prompt: None,
        }
    }
}

/// The result of the latest check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelProviderStatus {
    /// The generation of the spec that was checked; -1 until then.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready, with the cause if it is false.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl ProviderApi {
    pub const ALL: [Self; 2] = [Self::OpenAI, Self::Anthropic];

    /// The name that `--provider` takes.
    pub fn short_name(self) -> &'static str {
        match self {
            Self::OpenAI => "openai",
            Self::Anthropic => "anthropic",
        }
    }

    /// The environment variables from which SDKs take the base URL. The first is that of the API's own SDK.
    pub fn url_variables(self) -> [&'static str; 2] {
        match self {
            Self::OpenAI => ["OPENAI_BASE_URL", "OPENAI_API_BASE"],
            Self::Anthropic => ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"],
        }
    }

    pub fn key_variable(self) -> &'static str {
        match self {
            Self::OpenAI => "OPENAI_API_KEY",
            Self::Anthropic => "ANTHROPIC_API_KEY",
        }
    }

    /// The variable from which SDKs take a second kind of key, a bearer token.
    pub fn token_variable(self) -> Option<&'static str> {
        (self == Self::Anthropic).then_some("ANTHROPIC_AUTH_TOKEN")
    }

    pub fn default_url(self) -> &'static str {
        match self {
            Self::OpenAI => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com",
        }
    }
}
