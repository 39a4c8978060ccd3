//! Watches a kind in the whole cluster, or in a list of namespaces as one stream.

use std::{fmt::Debug, time::Duration};

use futures::{SinkExt, Stream, StreamExt, channel::mpsc, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde::de::DeserializeOwned;

/// The delay before a failed watch restarts. kube's default backoff grows to 30 s, which would delay
/// takeovers after an outage.
const REWATCH_AFTER: Duration = Duration::from_secs(1);
/// The delay after a 403, which is what a deleted namespace gives, since the operator's rights in it are
/// gone.
const REWATCH_FORBIDDEN_AFTER: Duration = Duration::from_secs(10);
/// Bounds how long a connection that has died silently goes unnoticed.
const WATCH_SECONDS: u32 = 60;

pub trait Watchable:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug + Send + 'static
{
}

impl<K> Watchable for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + DeserializeOwned
        + Debug
        + Send
        + 'static
{
}

/// Watches `namespaces`, or the whole cluster if the list is empty.
pub fn watch<K: Watchable>(
    client: &Client,
    namespaces: &[String],
    config: watcher::Config,
) -> impl Stream<Item = Event<K>> + Send + use<K> {
    if namespaces.is_empty() {
        return watch_one(Api::all(client.clone()), config).filter_map(std::future::ready).boxed();
    }
    let apis = namespaces.iter().map(|namespace| Api::namespaced(client.clone(), namespace)).collect();
    let (sender, events) = mpsc::channel(64);
    tokio::spawn(merge_watches(apis, config, sender));
    events.boxed()
}

/// One watch that restarts after errors. It yields `None` for each 403.
fn watch_one<K: Watchable>(
    api: Api<K>,
    config: watcher::Config,
) -> stream::BoxStream<'static, Option<Event<K>>> {
    let events = watcher(api, config.timeout(WATCH_SECONDS));
    let events = events.modify(|object| object.meta_mut().managed_fields = None).flat_map(|event| {
        let error = match event {
            Ok(event) => return stream::iter([Some(event)]).boxed(),
            Err(error) => error,
        };
        tracing::warn!(kind = %K::kind(&()), error = crate::util::text::root_cause(&error), "the watch failed");
        let forbidden = matches!(
            &error,
            watcher::Error::InitialListFailed(kube::Error::Api(status))
                | watcher::Error::WatchStartFailed(kube::Error::Api(status)) if status.code == 403
        );
        let pause = tokio::time::sleep(if forbidden { REWATCH_FORBIDDEN_AFTER } else { REWATCH_AFTER });
        let paused = stream::once(pause).filter_map(|()| std::future::ready(None));
        stream::iter(forbidden.then_some(None)).chain(paused).boxed()
    });
    events.boxed()
}

/// Merges the watches of several namespaces. A listing replaces a whole cache, so when one namespace must be
/// listed again, all are.
async fn merge_watches<K: Watchable>(
    apis: Vec<Api<K>>,
    config: watcher::Config,
    mut out: mpsc::Sender<Event<K>>,
) -> Result<(), mpsc::SendError> {
    loop {
        let mut watches: Vec<_> = apis.iter().map(|api| watch_one(api.clone(), config.clone())).collect();
        out.send(Event::Init).await?;
        for watch in &mut watches {
            // A forbidden namespace counts as empty, or it would block the others for ever.
            while let Some(Some(event)) = watch.next().await {
                match event {
                    Event::InitDone => break,
                    Event::Init => {}
                    listed => out.send(listed).await?,
                }
            }
        }
        out.send(Event::InitDone).await?;
        let mut events = stream::select_all(watches);
        while let Some(event) = events.next().await {
            match event {
                Some(Event::InitApply(_) | Event::InitDone) => break,
                Some(Event::Init) | None => {}
                Some(change) => out.send(change).await?,
            }
        }
    }
}
