//! A payment service that counts what it really did. The witness serves it.

use std::collections::HashMap;

use parking_lot::Mutex;

/// The idempotency key, if one was sent, of each charge for an order.
type Charges = Vec<Option<String>>;

/// By run and order. The receipt of an order's nth charge is `<order>-<n>`.
#[derive(Default)]
pub struct Payments(Mutex<HashMap<(String, String), Charges>>);

impl Payments {
    /// Charges, unless the order was charged with this key before, and gives the receipt.
    pub fn charge(&self, run: &str, order: &str, key: Option<&str>) -> String {
        let key = key.filter(|key| !key.is_empty()).map(str::to_owned);
        let mut orders = self.0.lock();
        let charges = orders.entry((run.into(), order.into())).or_default();
        let index =
            charges.iter().position(|earlier| key.is_some() && *earlier == key).unwrap_or_else(|| {
                charges.push(key);
                charges.len() - 1
            });
        format!("{order}-{}", index + 1)
    }

    /// Of the order's last charge.
    pub fn receipt(&self, run: &str, order: &str) -> Option<String> {
        let count = self.count(run, order);
        (count > 0).then(|| format!("{order}-{count}"))
    }

    pub fn count(&self, run: &str, order: &str) -> usize {
        self.0.lock().get(&(run.into(), order.into())).map_or(0, Vec::len)
    }
}
