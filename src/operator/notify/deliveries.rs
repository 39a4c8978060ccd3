//! Which notifications this process is delivering, or has delivered.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::endpoint::Notifications;

const PARALLEL_DELIVERIES: usize = 8;

pub struct Deliveries {
    /// By the notification's id and the endpoint: whether it is done with. Only its task removes an
    /// entry, since a pass may have an outdated status, and would then have it delivered again.
    pub(super) states: Mutex<HashMap<(String, String), bool>>,
    /// By endpoint, the limit on requests at once.
    pub(super) semaphores: HashMap<String, Semaphore>,
}

impl Deliveries {
    pub fn new(settings: &Notifications) -> Self {
        let semaphores =
            settings.endpoints.iter().map(|it| (it.name.clone(), Semaphore::new(PARALLEL_DELIVERIES)));
        Self { states: Mutex::default(), semaphores: semaphores.collect() }
    }
}
