//! The run that a request is about. No route gets at a run, or at its journal, but through a check here.

use std::{collections::HashMap, str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequestParts, Path, Query},
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    app::{App, Right, User},
    problem::Problem,
    readers::Live,
};
use crate::{api::AgentRun, inspect::Bucket, user_input::name::run_name};

/// The person who sends a request to the API.
pub struct Caller {
    pub app: Arc<App>,
    pub user: User,
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self { app: app.clone(), user: app.access.identify(&parts.method, &parts.headers).await? })
    }
}

/// A route's own query parameters. Any others are ignored.
pub struct Parameters<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Query::try_from_uri(&parts.uri).map(|Query(parameters)| Self(parameters)).map_err(Problem::bad)
    }
}

#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    reveal: bool,
    store: Option<String>,
}

pub struct Target {
    pub app: Arc<App>,
    pub user: User,
    pub namespace: String,
    /// An AgentRun's name or, with `store`, a run id. A request about a whole namespace has none.
    name: Option<String>,
    store: Option<String>,
    path: HashMap<String, String>,
    pub reveal: bool,
}

impl FromRequestParts<Arc<App>> for Target {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let Caller { app, user } = Caller::from_request_parts(parts, app).await?;
        let Path(path) =
            Path::<HashMap<String, String>>::from_request_parts(parts, &app).await.map_err(Problem::bad)?;
        let Parameters(Options { reveal, store }) = Parameters::from_request_parts(parts, &app).await?;
        let checked =
            |name: Option<&String>| name.map(|name| run_name(name)).transpose().map_err(Problem::bad);
        let (namespace, name) =
            (checked(path.get("namespace"))?.unwrap_or_default(), checked(path.get("name"))?);
        if let Some(only) = app.session.namespace.as_ref().filter(|only| **only != namespace) {
            return Err(Problem::new(StatusCode::NOT_FOUND, format!("this view is of the namespace {only}")));
        }
        Ok(Self { store: checked(store.as_ref())?, app, user, namespace, name, path, reveal })
    }
}

/// The verbs that only read. A right to any other is checked afresh each time.
const READING: [&str; 3] = ["get", "list", "inspect"];

impl Target {
    /// A parameter of the route's path.
    pub fn parameter<T: FromStr<Err: ToString>>(&self, name: &str) -> Result<T, Problem> {
        self.path.get(name).map_or("", String::as_str).parse().map_err(Problem::bad)
    }

    pub fn is_past(&self) -> bool {
        self.store.is_some()
    }

    /// A past run has no object for a rule's `resourceNames` to name, so it takes a right to the whole namespace.
    fn right(&self, verb: &'static str) -> Right {
        Right {
            resource: Right::RUNS,
            verb,
            namespace: Some(self.namespace.clone()),
            name: self.name.clone().filter(|_| !self.is_past()),
        }
    }

    /// Whether the person had the verb a moment ago.
    pub async fn may(&self, verb: &'static str) -> Result<bool, Problem> {
        Ok((READING.contains(&verb) || !self.is_past())
            && self.app.access.allows(&self.user, &self.right(verb), false).await?)
    }

    pub async fn require(&self, verb: &'static str) -> Result<(), Problem> {
        if !READING.contains(&verb) && self.is_past() {
            return Err(Problem::conflict("a past run cannot be changed"));
        }
        self.require_right(self.right(verb)).await
    }

    /// Requires the verb on all AgentRuns of the namespace.
    pub async fn require_in_namespace(&self, verb: &'static str) -> Result<(), Problem> {
        self.require_right(Right { name: None, ..self.right(verb) }).await
    }

    /// Requires the verb on the CronAgentRun that the route names, and returns that name.
    pub async fn require_on_schedule(&self, verb: &'static str) -> Result<&str, Problem> {
        self.require_right(Right { resource: Right::SCHEDULES, name: self.name.clone(), ..self.right(verb) })
            .await?;
        Ok(self.name.as_deref().unwrap_or_default())
    }

    async fn require_right(&self, right: Right) -> Result<(), Problem> {
        if self.app.access.allows(&self.user, &right, !READING.contains(&right.verb)).await? {
            return Ok(());
        }
        let kind = if right.resource == Right::RUNS { "AgentRun" } else { "CronAgentRun" };
        let what = match &right.name {
            Some(name) => format!("the {kind} {}/{name}", self.namespace),
            None => format!("the {kind}s of the namespace {}", self.namespace),
        };
        Err(Problem::forbidden(format!(
            "this needs the verb {:?} on {what}, which {} does not have",
            right.verb, self.user.name
        )))
    }

    /// Whether the person had, a moment ago, the verbs that a fork takes.
    pub async fn may_fork(&self) -> Result<bool, Problem> {
        let may = async |verb| {
            self.app.access.allows(&self.user, &Right { name: None, ..self.right(verb) }, false).await
        };
        Ok(may("create").await? && may("get").await? && may("inspect").await?)
    }

    /// The run, if the person has `verb` on it. A past run is all from its journal, and so needs `inspect`.
    pub async fn run(&self, verb: &'static str) -> Result<AgentRun, Problem> {
        self.require(verb).await?;
        let (backend, name) = (&self.app.backend, self.name.as_deref().unwrap_or_default());
        let mut run = match &self.store {
            Some(store) => {
                self.require("inspect").await?;
                backend.bucket(&self.namespace, store).await?.past_run(name).await?
            }
            None => backend.run(&self.namespace, name).await?,
        };
        run.metadata.managed_fields = None;
        Ok(run)
    }

    /// The bucket of a run that [`Self::run`] has given.
    pub async fn bucket(&self, run: &AgentRun) -> anyhow::Result<Bucket> {
        self.app.backend.bucket_of(run).await
    }

    /// The journal of a run that [`Self::run`] has given.
    pub async fn journal_of(&self, run: &AgentRun) -> Result<Arc<Live>, Problem> {
        Ok(self.app.readers.get(run, self.bucket(run)).await?)
    }

    /// The run's journal, if the person may inspect it.
    pub async fn journal(&self) -> Result<Arc<Live>, Problem> {
        self.journal_of(&self.run("inspect").await?).await
    }
}
