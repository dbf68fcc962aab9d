//! What the requests of one older client leave for each other on HTTP.
//!
//! Such a client sets its log level, subscribes, answers a question and cancels a call, each in a
//! request of its own. Any replica may get that request, so it goes through the store.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use mcp_protocol::{LoggingLevel, RequestId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    base::Principal,
    store::{Key, Records, StoreError, Watch},
    wire::Session,
};

/// How long a log level and subscriptions last after the client last set them or listened.
const SETTINGS_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// Long enough for a replica that missed the hint to poll several times.
const CANCELLATION_LIFE: Duration = Duration::from_secs(10);

/// A client's response to a question: its `result`, or its `error`.
pub(crate) type Answer = Result<Value, Value>;

/// The resources that an older client watches.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Subscriptions {
    pub(crate) uris: BTreeSet<String>,
    /// The id of the client's newest stream of changes, which alone gets notifications.
    pub(crate) stream: Option<String>,
}

/// A client that made a handshake. Only the same session and principal can reach its records.
#[derive(Clone)]
pub(crate) struct StoredPeer {
    records: Records,
    session: Session,
    principal: Option<Arc<Principal>>,
}

impl StoredPeer {
    pub(crate) fn new(
        records: &Records,
        session: Session,
        principal: Option<Arc<Principal>>,
    ) -> Self {
        Self { records: records.clone(), session, principal }
    }

    fn key(&self, kind: &str, id: Option<&RequestId>) -> Key {
        let owner = Principal::identity(self.principal.as_deref());
        // The string "1" and the number 1 are different ids.
        let id = id.map(|id| (matches!(id, RequestId::String(_)), id.to_string()));
        self.records.key(kind, &owner, &json!([self.session.random(), id]))
    }

    pub(crate) async fn log_level(&self) -> Result<Option<LoggingLevel>, StoreError> {
        self.records.read(&self.key("level", None)).await
    }

    pub(crate) async fn set_log_level(&self, level: LoggingLevel) -> Result<(), StoreError> {
        let key = self.key("level", None);
        self.records.update(&key, SETTINGS_LIFE, |_| Some(level)).await.map(drop)
    }

    pub(crate) async fn subscriptions(&self) -> Result<Option<Subscriptions>, StoreError> {
        self.records.read(&self.key("subscriptions", None)).await
    }

    /// Hears of each write to the subscriptions from now on, unless its hint is lost.
    pub(crate) fn watch_subscriptions(&self) -> Watch<'_> {
        self.records.watch(&self.key("subscriptions", None))
    }

    /// If `change` gives true, writes the subscriptions back, which also renews their life. Gives
    /// whether it wrote. A record with no URI and no stream is removed.
    pub(crate) async fn update_subscriptions(
        &self,
        mut change: impl FnMut(&mut Subscriptions) -> bool,
    ) -> Result<bool, StoreError> {
        let change = |current: Option<Subscriptions>| {
            let mut subscriptions = current.unwrap_or_default();
            change(&mut subscriptions).then_some(subscriptions)
        };
        let life = |next: &Subscriptions| {
            let is_empty = next.uris.is_empty() && next.stream.is_none();
            if is_empty { Duration::ZERO } else { SETTINGS_LIFE }
        };
        let key = self.key("subscriptions", None);
        Ok(self.records.update_for(&key, life, change).await?.is_some())
    }

    /// Writes the record of a question. It holds `null` while the question is open, and then the
    /// [`Answer`].
    pub(crate) async fn open_question(
        &self,
        id: &RequestId,
        life: Duration,
    ) -> Result<(), StoreError> {
        let key = self.key("question", Some(id));
        self.records.update(&key, life, |_| Some(None::<Answer>)).await.map(drop)
    }

    /// Stores an answer only if its question is open, so stray responses cannot fill the store.
    pub(crate) async fn answer(
        &self,
        id: &RequestId,
        answer: Answer,
        life: Duration,
    ) -> Result<(), StoreError> {
        let fill = |record: Option<Option<Answer>>| {
            matches!(record, Some(None)).then(|| Some(answer.clone()))
        };
        self.records.update(&self.key("question", Some(id)), life, fill).await.map(drop)
    }

    /// Waits for the answer to an open question. It listens from this call on, and not only from
    /// its first poll.
    pub(crate) fn answered(&self, id: &RequestId) -> impl Future<Output = Answer> {
        let key = self.key("question", Some(id));
        let watch = self.records.watch(&key);
        async move { self.records.wait(&key, watch).await }
    }

    pub(crate) async fn close_question(&self, id: &RequestId) {
        self.records.discard(&self.key("question", Some(id))).await;
    }

    pub(crate) async fn cancel(&self, id: &RequestId) -> Result<(), StoreError> {
        let key = self.key("cancellation", Some(id));
        self.records.update(&key, CANCELLATION_LIFE, |_| Some(true)).await.map(drop)
    }

    /// Waits until another request of this client cancels the one with this id.
    pub(crate) async fn cancelled(&self, id: &RequestId) {
        let key = self.key("cancellation", Some(id));
        self.records.wait::<bool>(&key, self.records.watch(&key)).await;
        self.records.discard(&key).await;
    }
}
