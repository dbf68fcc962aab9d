//! The keys that seal state. The author configures them, or else they are kept in the store, with a
//! new one for each day.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    base::token,
    replay::SealingKey,
    store::{Key, Records, StoreError},
};

/// How long one stored key is used for sealing. Periods are numbered from 1970.
const PERIOD: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Keys {
    configured: Option<Vec<SealingKey>>,
    /// The keys read from the store so far, by period.
    stored: Mutex<BTreeMap<u32, SealingKey>>,
    records: Records,
    state_life: Duration,
}

impl Keys {
    pub(super) fn new(
        configured: Option<Vec<SealingKey>>,
        records: &Records,
        state_life: Duration,
    ) -> Self {
        Self { configured, stored: Mutex::default(), records: records.clone(), state_life }
    }

    /// The key to seal with at `now`, and its period. The first replica to need a period's key
    /// draws it at random.
    pub(super) async fn for_sealing(&self, now: Duration) -> Result<(u32, SealingKey), StoreError> {
        let period = period_at(now);
        loop {
            if let Some(key) = self.for_opening(period, now).await?.into_iter().next() {
                return Ok((period, key));
            }
            let life = (2 * PERIOD).saturating_add(self.state_life);
            let draw = |drawn: Option<[u8; 32]>| drawn.is_none().then(token::random);
            self.records.update(&self.record_key(period), life, draw).await?;
        }
    }

    /// The keys that may have sealed state in `period`.
    pub(super) async fn for_opening(
        &self,
        period: u32,
        now: Duration,
    ) -> Result<Vec<SealingKey>, StoreError> {
        if let Some(keys) = &self.configured {
            return Ok(keys.clone());
        }
        // The period comes from the client, so the store is read only for one in which unexpired
        // state can have been sealed. That includes the next, since a replica's clock may be ahead.
        let oldest = period_at(now.saturating_sub(self.state_life));
        if !(oldest..=period_at(now) + 1).contains(&period) {
            return Ok(Vec::new());
        }
        if let Some(key) = self.stored.lock().get(&period) {
            return Ok(vec![key.clone()]);
        }
        let secret: Option<[u8; 32]> = self.records.read(&self.record_key(period)).await?;
        let key = secret.map(SealingKey::new);
        let mut stored = self.stored.lock();
        stored.retain(|period, _| *period >= oldest);
        stored.extend(key.clone().map(|key| (period, key)));
        Ok(key.into_iter().collect())
    }

    fn record_key(&self, period: u32) -> Key {
        self.records.key("key", &Value::Null, &json!(period))
    }
}

fn period_at(time: Duration) -> u32 {
    (time.as_secs() / PERIOD.as_secs()) as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Limits, store::MemoryStore};

    #[tokio::test]
    async fn stored_keys_rotate_daily_and_replicas_agree() {
        let (store, life) = (MemoryStore::new(), Limits::default().state_life);
        let [a, b] = [(); 2].map(|()| Keys::new(None, &Records::new(store.clone(), "s"), life));
        let midnight = 20_000 * PERIOD;
        let minute = Duration::from_secs(60);

        let (day, old) = a.for_sealing(midnight - minute).await.unwrap();
        let (next_day, new) = b.for_sealing(midnight + minute).await.unwrap();
        assert_eq!(next_day, day + 1);
        assert_ne!(old.bytes(), new.bytes());
        assert_eq!(a.for_sealing(midnight + minute).await.unwrap().1.bytes(), new.bytes());

        let still_open = b.for_opening(day, midnight + minute).await.unwrap();
        assert_eq!(still_open[0].bytes(), old.bytes());
        assert!(b.for_opening(day, midnight + 16 * minute).await.unwrap().is_empty());
    }
}
