//! Makes the probe's requests overlap. Otherwise a busy client may send one only after the other is answered.

use std::time::Duration;

use aws_sdk_s3::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeTransmitInterceptorContextMut},
    error::BoxError,
    primitives::SdkBody,
};
use futures::FutureExt;
use http_body_util::{BodyStream, StreamBody};
use tokio::sync::watch;

/// How long a request waits for the others, one of which may be unable to connect.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// Time for the server to act on the headers, which is when a faulty one checks whether the key exists.
const HEAD_START: Duration = Duration::from_millis(30);

/// Holds each request's body back until the headers of all have been sent. The bytes stay the same.
#[derive(Clone, Debug)]
pub struct Gate {
    awaited: watch::Sender<usize>,
}

impl Gate {
    pub fn new(racers: usize) -> Self {
        Self { awaited: watch::Sender::new(racers) }
    }
}

impl Intercept for Gate {
    fn name(&self) -> &'static str {
        "Gate"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let (body, awaited) = (context.request_mut().take_body(), self.awaited.clone());
        // The HTTP client first polls this future once the headers are written.
        let held = async move {
            awaited.send_modify(|awaited| *awaited = awaited.saturating_sub(1));
            let mut count = awaited.subscribe();
            let all_there = async { count.wait_for(|awaited| *awaited == 0).await.is_ok() };
            let _ = tokio::time::timeout(MAX_WAIT, all_there).await;
            tokio::time::sleep(HEAD_START).await;
            BodyStream::new(body)
        };
        *context.request_mut().body_mut() = SdkBody::from_body_1_x(StreamBody::new(held.flatten_stream()));
        Ok(())
    }
}
