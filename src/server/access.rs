//! Who is asking, by an OIDC or a Kubernetes token, and what Kubernetes RBAC lets them do.

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use axum::http::{HeaderMap, Method, StatusCode, header};
use k8s_openapi::api::{
    authentication::v1::TokenReview,
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams};
use serde_json::json;

use super::{expiring::Expiring, login::Login};
use crate::{
    k8s::{ApiError, call},
    util::ambient::Id,
    web::{Access, Problem, Right, User},
};

const LONGEST_TOKEN: usize = 32 << 10;

pub struct Reviews {
    client: Client,
    login: Arc<Login>,
    /// By a digest of the token. `None` is a token that was refused.
    tokens: Expiring<Id, Option<User>>,
    /// By a digest of the user and the right.
    rights: Expiring<Id, bool>,
}

/// A review that the API server refuses is the server's fault, and says nothing of the person.
fn unreviewed(error: ApiError) -> Problem {
    Problem::new(StatusCode::BAD_GATEWAY, format!("cannot ask the API server about you: {error}"))
}

impl Reviews {
    pub fn new(client: Client, login: Arc<Login>) -> Self {
        Self { client, login, tokens: Expiring::default(), rights: Expiring::default() }
    }

    async fn review_token(&self, token: &str, afresh: bool) -> Result<Option<User>, Problem> {
        let key = Id::digest(&[token.as_bytes()]);
        if let Some(known) = self.tokens.get(&key).filter(|_| !afresh) {
            return Ok(known);
        }
        let (reviews, review) =
            (Api::<TokenReview>::all(self.client.clone()), json!({"spec": {"token": token}}));
        let review = call(reviews.create(&PostParams::default(), &serde_json::from_value(review)?))
            .await
            .map_err(unreviewed)?;
        let user = review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| {
            let user = status.user?;
            let (groups, extra) = (user.groups.unwrap_or_default(), user.extra.unwrap_or_default());
            Some(User { name: user.username?, uid: user.uid, groups, extra })
        });
        self.tokens.insert(key, user.clone());
        Ok(user)
    }
}

#[async_trait]
impl Access for Reviews {
    async fn identify(&self, method: &Method, headers: &HeaderMap) -> Result<User, Problem> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let (session, changes) = (self.login.session_token(headers), !method.is_safe());
        self.login.refuse_other_sites(headers, changes && bearer.is_none() && session.is_some())?;
        let token = bearer.or(session.as_deref()).filter(|token| (1..=LONGEST_TOKEN).contains(&token.len()));
        let token = token.ok_or_else(|| {
            Problem::unauthenticated("log in, or send a token of up to 32 KiB as Authorization: Bearer")
        })?;
        let user = match &self.login.provider {
            Some(provider) if provider.may_have_issued(token) => {
                Some(provider.user(&provider.verify(token).await?)?)
            }
            _ if bearer.is_some() => self.review_token(token, changes).await?,
            _ => None,
        };
        user.ok_or_else(|| {
            Problem::unauthenticated(
                "the token is neither the OIDC provider's nor one that the cluster takes, or it is for another client",
            )
        })
    }

    async fn allows(&self, user: &User, right: &Right, afresh: bool) -> Result<bool, Problem> {
        let spec = SubjectAccessReviewSpec {
            user: Some(user.name.clone()),
            uid: user.uid.clone(),
            groups: Some(user.groups.clone()),
            extra: Some(user.extra.clone()),
            resource_attributes: Some(ResourceAttributes {
                group: Some("agentrun.dev".into()),
                resource: Some(right.resource.into()),
                verb: Some(right.verb.into()),
                namespace: right.namespace.clone(),
                name: right.name.clone(),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let key = Id::digest(&[&serde_json::to_vec(&spec)?]);
        if let Some(known) = self.rights.get(&key).filter(|_| !afresh) {
            return Ok(known);
        }
        let (reviews, review) =
            (Api::all(self.client.clone()), SubjectAccessReview { spec, ..Default::default() });
        let review = call(reviews.create(&PostParams::default(), &review)).await.map_err(unreviewed)?;
        let allowed = review.status.context("the API server has not said what you may do")?.allowed;
        self.rights.insert(key, allowed);
        if afresh {
            let Right { resource, verb, namespace, name } = right;
            tracing::info!(
                user = user.name,
                verb,
                resource,
                namespace,
                run = name,
                allowed,
                "checked the right to a change"
            );
        }
        Ok(allowed)
    }
}
