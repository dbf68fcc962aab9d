//! The pages of a long result that its caller has yet to read.

use std::{borrow::Cow, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::storage::Storage;
use crate::{
    base::Principal,
    store::{Key, StoreError},
};

/// The kind of record. It has a quota of its own, so long results cannot crowd out effects.
const PAGES: &str = "pages";
/// More would make each read larger, and fewer would take more writes.
const PAGES_PER_RECORD: usize = 8;

/// The names of its fields are part of the stored format.
#[derive(Serialize, Deserialize)]
struct PagesRecord<'a> {
    pages: Vec<Cow<'a, str>>,
    /// The number of pages in all records of the result.
    total: usize,
    scopes: Cow<'a, [String]>,
}

pub(crate) struct KeptPage {
    pub(crate) text: String,
    pub(crate) total: usize,
    /// What the tool needed that gave it.
    pub(crate) scopes: Vec<String>,
}

impl Storage {
    /// Stores pages under `id`, for this caller alone. It stops at the store's first failure, and
    /// gives how many it has stored.
    pub(crate) async fn keep_pages(
        &self,
        caller: Option<&Principal>,
        id: &str,
        pages: &[&str],
        scopes: &[String],
        life: Duration,
    ) -> usize {
        let mut kept = 0;
        for some in pages.chunks(PAGES_PER_RECORD) {
            let record = PagesRecord {
                pages: some.iter().copied().map(Cow::from).collect(),
                total: pages.len(),
                scopes: scopes.into(),
            };
            if let Err(error) =
                self.records.put(&self.pages_key(caller, id, kept), None, &record, life).await
            {
                tracing::warn!(%error, "the rest of a long result is not kept");
                break;
            }
            kept += some.len();
        }
        kept
    }

    pub(crate) async fn kept_page(
        &self,
        caller: Option<&Principal>,
        id: &str,
        page: usize,
    ) -> Result<Option<KeptPage>, StoreError> {
        let record: Option<PagesRecord<'_>> =
            self.records.read(&self.pages_key(caller, id, page)).await?;
        Ok(record.and_then(|PagesRecord { pages, total, scopes }| {
            let text = pages.into_iter().nth(page % PAGES_PER_RECORD)?.into_owned();
            Some(KeptPage { text, total, scopes: scopes.into_owned() })
        }))
    }

    fn pages_key(&self, caller: Option<&Principal>, id: &str, page: usize) -> Key {
        self.records.key(PAGES, &Principal::identity(caller), &json!([id, page / PAGES_PER_RECORD]))
    }
}
