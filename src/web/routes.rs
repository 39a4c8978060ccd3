//! The table of routes, and those that are about no one run.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    http::StatusCode,
    middleware,
    routing::{get, post},
};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;

use super::{
    app::{App, Right},
    assets, deciding, events, forking,
    problem::Problem,
    reading::{self, Reply},
    runs::Page,
    schedules,
    target::{Caller, Parameters, Target},
    workspace,
};
use crate::{inspect::past::Listing, user_input::name::run_name};

const SWEEP_INTERVAL: Duration = Duration::from_secs(15);

/// Serves the view and the API. `wrap` adds the caller's own routes and layers.
pub async fn serve(
    listener: TcpListener,
    app: App,
    wrap: impl FnOnce(Router) -> Router,
) -> std::io::Result<()> {
    let app = Arc::new(app);
    let router = Router::new().nest("/api", api()).fallback(get(assets::asset)).with_state(app.clone());
    let router = wrap(router).layer(middleware::map_response(assets::with_security_headers));
    let sweep = async {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            app.readers.sweep();
        }
    };
    tokio::select! {
        ended = crate::runtime::serve(listener, router) => ended,
        never = sweep => never,
    }
}

fn api() -> Router<Arc<App>> {
    let run = Router::new()
        .route("/", get(async |target: Target| target.run("get").await.map(Json)))
        .route("/overview", get(reading::overview))
        .route("/input", get(reading::input))
        .route("/outputs", get(reading::outputs))
        .route("/history", get(reading::history))
        .route("/history/{index}", get(reading::entry))
        .route("/state/{n}", get(reading::state))
        .route("/diff/{n}/{m}", get(reading::diff))
        .route("/requests", get(reading::requests))
        .route("/transcript", get(reading::transcript))
        .route("/messages", get(reading::messages))
        .route("/tree", get(reading::tree))
        .route("/fork/{n}", get(forking::preview))
        .route("/fork", post(forking::fork))
        .route("/logs/{attempt}", get(reading::log))
        .route("/files/{at}", get(workspace::list))
        .route("/files/{at}/content", get(workspace::content))
        .route("/events", get(events::follow))
        .route("/rewind/{n}", get(deciding::rewind))
        .route("/decisions", post(deciding::decide))
        .route("/suspend", post(deciding::suspend))
        .route("/budget", post(deciding::budget));
    Router::new()
        .route("/session", get(session))
        .route("/runs", get(runs))
        .route("/past", get(past))
        .route("/schedules", get(schedules::list))
        .route("/schedules/{namespace}/{name}/trigger", post(schedules::trigger))
        .route("/schedules/{namespace}/{name}/suspend", post(schedules::suspend))
        .route("/runs/{namespace}", post(deciding::submit))
        .nest("/runs/{namespace}/{name}", run)
        .fallback(async |_: Caller| Problem::new(StatusCode::NOT_FOUND, "the API has no such route"))
}

async fn session(Caller { app, user }: Caller) -> Reply {
    let mut session = json!(app.session);
    session["user"] = user.name.into();
    Ok(Json(session))
}

#[derive(Deserialize)]
struct Since {
    /// A version, after which all runs are given.
    after: Option<u64>,
    /// A cursor, after which only changes are given.
    cursor: Option<String>,
}

/// The runs that the person may list. With `after` or `cursor`, this is a long poll.
async fn runs(Caller { app, user }: Caller, Parameters(since): Parameters<Since>) -> Reply<Page> {
    let cursor = since.cursor.as_deref();
    if let Some(seen) = cursor.and_then(|cursor| app.runs.version_in(cursor)).or(since.after) {
        app.runs.changed(seen).await;
    }
    let namespaces = app.namespaces_with(&user, ("list", Right::RUNS), app.runs.namespaces()).await?;
    Ok(Json(app.runs.page(&namespaces, cursor)))
}

#[derive(Deserialize)]
struct Within {
    namespace: Option<String>,
}

/// The runs in the stores of the namespaces whose runs the person may list.
async fn past(Caller { app, user }: Caller, Parameters(within): Parameters<Within>) -> Reply<Listing> {
    let namespace = app.session.namespace.clone().or(within.namespace);
    let namespace = namespace.map(|namespace| run_name(&namespace)).transpose().map_err(Problem::bad)?;
    let stores = app.backend.stores(namespace.as_deref()).await?;
    let allowed = app
        .namespaces_with(&user, ("list", Right::RUNS), stores.iter().map(|store| store.0.clone()).collect())
        .await?;
    let mut listing = Listing::default();
    for (namespace, store) in stores {
        if allowed.contains(&namespace) {
            listing.add(&app.backend.bucket(&namespace, &store).await).await;
        }
    }
    Ok(Json(listing))
}
