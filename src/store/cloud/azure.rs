//! The credentials and client of Azure Blob Storage.

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::Request;
use object_store::{
    ObjectStore,
    azure::{
        AzureAccessKey, AzureAuthorizer, AzureConfigKey as Key, MicrosoftAzure, MicrosoftAzureBuilder,
        authority_hosts,
    },
    client::{HttpRequestBody, HttpService},
    list::PaginatedListStore,
    path::Path,
};
use reqwest::Url;

use super::{
    client::Client,
    http::{Http, no_retries},
};
use crate::api::AzureSpec;

/// The ways to sign in that a Secret can hold, each with the entries that it needs.
const SECRETS: [&[(&str, Key)]; 4] = [
    &[("AZURE_STORAGE_KEY", Key::AccessKey)],
    &[("AZURE_STORAGE_ACCOUNT_KEY", Key::AccessKey)],
    &[("AZURE_STORAGE_SAS_TOKEN", Key::SasKey)],
    &[TENANT, CLIENT, ("AZURE_CLIENT_SECRET", Key::ClientSecret)],
];
/// The variables that Azure Workload Identity gives a pod.
const FEDERATED: &[(&str, Key)] = &[TENANT, CLIENT, ("AZURE_FEDERATED_TOKEN_FILE", Key::FederatedTokenFile)];
const AUTHORITIES: [&str; 3] =
    [authority_hosts::AZURE_PUBLIC_CLOUD, authority_hosts::AZURE_GOVERNMENT, authority_hosts::AZURE_CHINA];
const TENANT: (&str, Key) = ("AZURE_TENANT_ID", Key::AuthorityId);
const CLIENT: (&str, Key) = ("AZURE_CLIENT_ID", Key::ClientId);

/// Settings of the crate's builder. Its `from_env` would also take the endpoint from variables such as
/// `AZURE_ENDPOINT`, which people set for other services.
#[derive(Clone, PartialEq)]
pub struct Identity(Vec<(Key, String)>);

impl Identity {
    pub fn read(
        spec: &AzureSpec,
        entry: impl Fn(&str) -> Option<String>,
        is_ambient: bool,
    ) -> Result<Self, String> {
        let setting = |(name, key): &(&str, Key)| Some((*key, entry(name)?));
        let all = |way: &[(&str, Key)]| way.iter().map(setting).collect::<Option<Vec<_>>>();
        let mut settings = match (entry("AZURE_STORAGE_CONNECTION_STRING"), SECRETS.into_iter().find_map(all))
        {
            (Some(text), _) => vec![from_connection_string(&text, &spec.account)?],
            (None, Some(settings)) => settings,
            (None, None) if !is_ambient => {
                return Err("has no AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING, nor \
                    all of AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET"
                    .into());
            }
            (None, None) if let Some(settings) = all(FEDERATED) => settings,
            // Any other pod has its node's managed identity, and a person has `az login`.
            (None, None) if entry("KUBERNETES_SERVICE_HOST").is_some() => {
                [CLIENT, ("IDENTITY_ENDPOINT", Key::MsiEndpoint)].iter().filter_map(setting).collect()
            }
            (None, None) => vec![(Key::UseAzureCli, "true".into())],
        };
        if settings.iter().any(|(kind, key)| *kind == Key::AccessKey && AzureAccessKey::try_new(key).is_err())
        {
            return Err("has an account key (AZURE_STORAGE_KEY) that is not base64".into());
        }
        let is_word = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        if settings.iter().any(|(kind, id)| *kind == Key::AuthorityId && !is_word(id)) {
            return Err("has an AZURE_TENANT_ID that is no tenant's id".into());
        }
        if let Some(url) = entry("AZURE_AUTHORITY_HOST").map(|url| url.trim_end_matches('/').to_owned()) {
            // A Secret's author could otherwise have the operator post to any address.
            if !is_ambient && !AUTHORITIES.contains(&&*url) {
                return Err(format!(
                    "has an AZURE_AUTHORITY_HOST that is none of {}",
                    AUTHORITIES.join(", ")
                ));
            }
            settings.push((Key::AuthorityHost, url));
        }
        Ok(Self(settings))
    }
}

/// A part of an Azure connection string, which has the form `Name=value;Name=value`.
pub(crate) fn connection_string_part<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut parts = text.split(';').filter_map(|part| part.split_once('='));
    parts.find(|(found, _)| found.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}

fn from_connection_string(text: &str, account: &str) -> Result<(Key, String), String> {
    let part = |name| connection_string_part(text, name);
    if let Some(other) = part("AccountName").filter(|named| *named != account) {
        return Err(format!("has a connection string for the account {other}, and not for {account}"));
    }
    let ways = [("AccountKey", Key::AccessKey), ("SharedAccessSignature", Key::SasKey)];
    let found = ways.into_iter().find_map(|(name, key)| Some((key, part(name)?.to_owned())));
    found.ok_or("has a connection string with no AccountKey or SharedAccessSignature".into())
}

struct Azure {
    blobs: MicrosoftAzure,
    account: String,
    container: Url,
    http: Http,
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> object_store::Error {
    object_store::Error::Generic { store: "Azure", source: Box::new(error) }
}

pub fn client(spec: &AzureSpec, identity: &Identity, http: &Http) -> object_store::Result<Arc<dyn Client>> {
    let endpoint = match &spec.endpoint {
        Some(endpoint) => endpoint.trim_end_matches('/').to_owned(),
        None => format!("https://{}.blob.core.windows.net", spec.account),
    };
    let container = format!("{endpoint}/{}", spec.container).parse().map_err(failed)?;
    let builder = MicrosoftAzureBuilder::new()
        .with_account(&spec.account)
        .with_container_name(&spec.container)
        .with_endpoint(endpoint)
        .with_retry(no_retries())
        .with_http_connector(http.clone());
    let blobs =
        identity.0.iter().fold(builder, |builder, (key, value)| builder.with_config(*key, value)).build()?;
    Ok(Arc::new(Azure { blobs, account: spec.account.clone(), container, http: http.clone() }))
}

#[async_trait]
impl Client for Azure {
    fn objects(&self) -> &dyn ObjectStore {
        &self.blobs
    }

    fn listings(&self) -> &dyn PaginatedListStore {
        &self.blobs
    }

    /// The crate deletes only in batches, whose replies lose the error's code and the sign of a soft delete.
    async fn delete(&self, path: &Path) -> object_store::Result<()> {
        let mut url = self.container.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path.parts());
        }
        // Without the header, a blob that has snapshots is refused for ever.
        let request = Request::delete(url.as_str()).header("x-ms-delete-snapshots", "include");
        let mut request = request.body(HttpRequestBody::empty()).map_err(failed)?;
        let credential = self.blobs.credentials().get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        self.http.call(request).await.map(drop).map_err(failed)
    }
}
