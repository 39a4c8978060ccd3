//! Which notifications this process is delivering, or has delivered.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::endpoint::Notifications;

const PARALLEL_DELIVERIES: usize = 8;

pub struct Deliveries {
    /// Whether each delivery has finished, by notification id and endpoint. Only the delivery's own task
    /// removes an entry: a pass may see a stale status, and would then start the delivery again.
    pub(super) states: Mutex<HashMap<(String, String), bool>>,
    /// The limit on concurrent requests to each endpoint, by its name.
    pub(super) semaphores: HashMap<String, Semaphore>,
}

impl Deliveries {
    pub fn new(settings: &Notifications) -> Self {
        let semaphores =
            settings.endpoints.iter().map(|it| (it.name.clone(), Semaphore::new(PARALLEL_DELIVERIES)));
        Self { states: Mutex::default(), semaphores: semaphores.collect() }
    }
}
