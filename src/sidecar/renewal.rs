//! Renews an attempt's Lease, and detects that the attempt has been taken over.

use std::time::Duration;

use kube::ResourceExt;
use tokio::{sync::Notify, time::Instant};

use crate::{
    handoff::{REPORT_ANNOTATION, Report, renewal_period},
    journal::{Attempt, Journal},
    lease::{Holder, Renewal},
    util::ambient::Id,
};

const RETRY_DELAY: Duration = Duration::from_millis(500);

pub enum LeaseLoss {
    /// The Lease has another holder.
    Lease,
    /// The store has a takeover marker.
    Marker,
    /// Neither the API server nor the store has answered for a Lease duration.
    CutOff,
}

pub struct LeaseRenewer {
    pub holder: Holder,
    pub duration: Duration,
    /// The journal, on a store client that fails during an outage instead of retrying.
    pub journal: Journal,
    pub attempt: (Id, Attempt),
    /// Whether an AgentRun in another cluster, which cannot take this Lease, could adopt the journal.
    pub adoptable: bool,
}

/// How long one request may take: short enough for several tries within a Lease duration.
pub fn deadline(duration: Duration) -> Duration {
    (duration / 6).clamp(Duration::from_secs(1), Duration::from_secs(5))
}

impl LeaseRenewer {
    /// Renews the Lease every [`renewal_period`], and at once when `renew_now` is notified. `renewed` is
    /// called after each success. An outage of the API server alone never counts as a loss.
    pub async fn renew_until_lost(
        &mut self,
        report: impl Fn() -> Report,
        renew_now: &Notify,
        renewed: impl Fn(),
    ) -> LeaseLoss {
        let (mut last_contact, mut failed_rounds, mut failing) = (Instant::now(), 0, false);
        loop {
            let began = Instant::now();
            let text = serde_json::to_string(&report()).unwrap_or_default();
            let renewal = self
                .holder
                .renew(|lease| drop(lease.annotations_mut().insert(REPORT_ANNOTATION.into(), text.clone())));
            let held = match renewal.await {
                Ok(Renewal::Lost) => return LeaseLoss::Lease,
                Ok(Renewal::Held) => true,
                Err(error) if failing => {
                    tracing::debug!(%error, "still cannot renew the Lease");
                    false
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot renew the Lease; going by the store");
                    false
                }
            };
            failing = !held;
            if held {
                renewed();
            }
            let marked = if held && !self.adoptable { None } else { self.takeover_is_marked().await };
            if marked == Some(true) {
                return LeaseLoss::Marker;
            }
            // Being cut off takes more than one failed round, so that a process that was frozen does not give
            // up as soon as it resumes.
            if held || marked.is_some() {
                (last_contact, failed_rounds) = (Instant::now(), 0);
            } else {
                failed_rounds += 1;
                if failed_rounds > 1 && last_contact.elapsed() >= self.duration {
                    return LeaseLoss::CutOff;
                }
            }
            let next =
                if held { began + renewal_period(self.duration) } else { Instant::now() + RETRY_DELAY };
            let _ = tokio::time::timeout_at(next, renew_now.notified()).await;
        }
    }

    /// Whether the store has a takeover marker for this attempt. `None` if the store does not answer.
    async fn takeover_is_marked(&self) -> Option<bool> {
        let (journal, attempt) = self.attempt;
        tokio::time::timeout(deadline(self.duration), self.journal.takeover_is_marked(journal, attempt))
            .await
            .ok()?
            .ok()
    }
}
