//! A runtime on a loopback port, and the agent's side of its protocol.

use std::{net::Ipv4Addr, sync::Arc};

use agentrun::runtime::{Session, router};
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{PATIENCE, assert_mentions};

pub struct Agent {
    pub session: Arc<Session>,
    pub url: String,
    client: ureq::Agent,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: u16,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: &str, cause: &str) {
        let error = &serde_json::from_str::<Value>(&self.text).unwrap()["error"];
        assert_eq!((self.status, error["code"].as_str()), (status, Some(code)), "{}", self.text);
        assert_mentions(error["message"].as_str().unwrap(), cause);
    }
}

impl Agent {
    pub async fn of(session: Session) -> Self {
        let session = Arc::new(session);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let listener = listener.tap_io(|connection| connection.set_nodelay(true).unwrap());
        let server = tokio::spawn(axum::serve(listener, router(session.clone())).into_future());
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE));
        Self { session, url, client: config.build().into(), _server: AbortOnDropHandle::new(server) }
    }

    async fn exchange(
        request: impl FnOnce() -> Result<ureq::http::Response<ureq::Body>, ureq::Error> + Send + 'static,
    ) -> Reply {
        let exchange = tokio::task::spawn_blocking(|| {
            let mut reply = request().unwrap();
            assert_eq!(reply.headers()["content-type"], "application/json");
            let text = std::io::read_to_string(reply.body_mut().as_reader()).unwrap();
            Reply { status: reply.status().as_u16(), text }
        });
        exchange.await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Reply {
        let request = self.client.get(format!("{}{path}", self.url));
        Self::exchange(|| request.call()).await
    }

    pub async fn send(&self, path: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Reply {
        let request = self.client.post(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let body = body.into();
        Self::exchange(move || request.send(&body[..])).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(path, &[], body.to_string()).await
    }

    /// A call on one value, whose body and reply are any bytes.
    pub async fn raw(&self, method: &str, key: &str, body: &[u8]) -> (u16, Vec<u8>) {
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}/v1/values/{key}", self.url));
        let (client, request) = (self.client.clone(), request.body(body.to_vec()).unwrap());
        let exchange = tokio::task::spawn_blocking(move || {
            let mut reply = client.run(request).unwrap();
            (reply.status().as_u16(), reply.body_mut().read_to_vec().unwrap())
        });
        exchange.await.unwrap()
    }

    pub async fn put(&self, key: &str, value: &[u8]) {
        assert_eq!(self.raw("PUT", key, value).await.0, 200);
    }

    pub async fn value(&self, key: &str) -> Option<Vec<u8>> {
        let (status, value) = self.raw("GET", key, b"").await;
        assert!(matches!(status, 200 | 404), "{status}");
        (status == 200).then_some(value)
    }

    /// `begin`, with any of its fields.
    pub async fn ask(&self, body: &Value) -> Value {
        self.post("/v1/steps/begin", body.clone()).await.ok()
    }

    /// Runs a step or an effect that must be due, and returns what `begin` said.
    pub async fn perform(&self, body: &Value, result: Value) -> Value {
        let begun = self.ask(body).await;
        assert_eq!(begun["action"], "run", "{body}");
        assert_eq!(self.finish(&begun, result).await.ok(), json!({"recorded": true}));
        begun
    }

    pub async fn give_up(&self, begun: &Value, outcome: &str) -> Value {
        self.post("/v1/steps/fail", json!({"token": begun["token"], "outcome": outcome})).await.ok()
    }

    pub async fn wait(&self, body: &Value) -> Value {
        self.post("/v1/waits", body.clone()).await.ok()
    }

    pub async fn run(&self) -> Value {
        self.get("/v1/run").await.ok()
    }

    pub async fn checkpoint(&self, step: &str, state: Value) -> Value {
        self.post("/v1/checkpoints", json!({"step": step, "state": state})).await.ok()
    }

    pub async fn begin(&self, key: &str, input: Value) -> Value {
        self.post("/v1/steps/begin", json!({"key": key, "input": input})).await.ok()
    }

    pub async fn finish(&self, begun: &Value, result: Value) -> Reply {
        self.post("/v1/steps/complete", json!({"token": begun["token"], "result": result})).await
    }

    /// Runs a step that must not have been recorded.
    pub async fn step(&self, key: &str, input: Value, result: Value) {
        let begun = self.begin(key, input).await;
        assert_eq!(begun["action"], "run", "{key}");
        assert_eq!(self.finish(&begun, result).await.ok(), json!({"recorded": true}));
    }
}

pub fn replay(result: Value) -> Value {
    json!({"action": "replay", "result": result})
}
