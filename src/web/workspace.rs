//! The routes that read a run's saved files.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    problem::Problem,
    reading::{LONGEST_TEXT, Reply, download, shortened},
    target::{Parameters, Target},
};
use crate::{
    inspect::{Files, Point},
    util::text,
};

/// The limit on a download, which is held in memory.
const LARGEST_DOWNLOAD: usize = 64 << 20;

#[derive(Deserialize)]
pub struct Which {
    path: Option<String>,
    /// The `id` of a listed file, in place of its path.
    id: Option<String>,
    /// The point to compare with.
    since: Option<String>,
    #[serde(default)]
    raw: bool,
}

impl Which {
    fn path(&self) -> Result<String, Problem> {
        let bytes = self
            .id
            .as_ref()
            .map(hex::decode)
            .transpose()
            .map_err(|_| Problem::bad("id is not a file's id"))?;
        Ok(Files::path(&bytes.unwrap_or_else(|| self.path.clone().unwrap_or_default().into())))
    }

    fn since(&self) -> Result<Option<Point>, Problem> {
        self.since.as_deref().map(str::parse).transpose().map_err(Problem::bad)
    }
}

pub async fn list(target: Target, Parameters(which): Parameters<Which>) -> Reply {
    let (live, path) = (target.journal().await?, which.path()?);
    let reader = live.read().await;
    let files = reader.files(target.parameter("at")?, target.reveal).await?;
    let listed = match which.since()? {
        None => files.list(&path)?,
        Some(since) => {
            let old = reader.files(since, target.reveal).await?;
            files.changes_since(&old, &path)?.into_iter().map(|(_, file)| file).collect()
        }
    };
    Ok(Json(json!({"files": listed})))
}

pub async fn content(target: Target, Parameters(which): Parameters<Which>) -> Result<Response, Problem> {
    let (live, path) = (target.journal().await?, which.path()?);
    let reader = live.read().await;
    let files = reader.files(target.parameter("at")?, target.reveal).await?;
    if let Some(since) = which.since()? {
        let old = reader.files(since, target.reveal).await?;
        return Ok(shortened(&files.diff_since(&old, &path).await?).into_response());
    }
    let (mut content, truncated) =
        files.read(&path, if which.raw { LARGEST_DOWNLOAD } else { LONGEST_TEXT }).await?;
    if which.raw && truncated {
        let why = format!(
            "the file is over the limit of {} MiB for a download; the command cp has none",
            LARGEST_DOWNLOAD >> 20
        );
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    } else if which.raw {
        return Ok(download(content));
    }
    if truncated
        && let Err(cut) = str::from_utf8(&content)
        && cut.error_len().is_none()
    {
        content.truncate(cut.valid_up_to());
    }
    let text = text::decode(&content).map(|text| text::printable(&text));
    Ok(Json(json!({"text": text, "truncated": truncated})).into_response())
}
