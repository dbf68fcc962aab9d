//! What every store must do.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::{
    base::token,
    store::{Key, KeyQuery, Record, Store},
};

const QUOTA: u64 = 256 * 1024;
const HOUR: Duration = Duration::from_secs(3600);
/// Only a store that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// Tests a [`Store`]: versions, races, removal, expiry, its clock, hints and quotas, and its
/// lists unless it says that it cannot list.
///
/// `open` is called twice, and gives a handle to the same records each time, as two replicas would
/// have. Its argument is the quota for each group, in bytes.
///
/// ```
/// use mcp_server::{store::MemoryStore, testing::contract::check_store};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let store = MemoryStore::new();
/// check_store(async |quota| store.clone().quota(quota)).await;
/// # }
/// ```
///
/// # Panics
///
/// At the first rule that the store breaks.
pub async fn check_store<S: Store>(open: impl AsyncFn(u64) -> S) {
    let stores = [open(QUOTA).await, open(QUOTA).await];
    let group = format!("contract/{}", token::random_id());
    let all = async {
        versions(&stores, &Key::new(&group, "it's \"text\"; % é")).await;
        races(&stores, &Key::new(&group, "race")).await;
        expiry(&stores, &Key::new(&group, "expiry")).await;
        hints(&stores[0], &Key::new(&group, "hint")).await;
        lists(&stores, &format!("{group}/listed")).await;
        quota(&stores[0], &format!("{group}/full"), &Key::new(&group, "beside")).await;
    };
    timeout(4 * PATIENCE, all).await.expect("the store hangs");
}

async fn get(store: &impl Store, key: &Key) -> Option<Record> {
    store.get(key).await.expect("a read works")
}

async fn put(
    store: &impl Store,
    key: &Key,
    expected: Option<u64>,
    value: &[u8],
    life: Duration,
) -> Option<u64> {
    store.compare_and_set(key, expected, value.into(), life).await.expect("a write works")
}

async fn versions([a, b]: &[impl Store; 2], key: &Key) {
    let bytes: Vec<u8> = (0..=255).collect();
    assert_eq!(get(a, key).await, None, "a new key has no record");
    assert_eq!(put(a, key, Some(1), b"", HOUR).await, None, "a missing record has no version");
    let first = put(a, key, None, &bytes, Duration::MAX).await.expect("a new key can be written");
    assert_eq!(
        get(b, key).await,
        Some(Record::new(bytes, first)),
        "a replica reads what was written"
    );
    assert_eq!(put(b, key, None, b"", HOUR).await, None, "`None` expects no record");

    let second = put(b, key, Some(first), b"", HOUR).await.expect("the right version writes");
    assert_eq!(put(a, key, Some(first), b"x", HOUR).await, None, "an old version does not write");
    assert_eq!(put(a, key, Some(first), b"", Duration::ZERO).await, None, "nor does it remove");
    assert_eq!(get(a, key).await, Some(Record::new(Vec::new(), second)), "a value may be empty");

    put(a, key, Some(second), b"", Duration::ZERO).await.expect("the right version removes");
    assert_eq!(get(b, key).await, None, "a life of zero removes");
    let third = put(b, key, None, b"", HOUR).await.expect("a removed key is free");
    assert!(![first, second].contains(&third), "a version never comes again");
}

async fn races(stores: &[impl Store; 2], key: &Key) {
    let count = async |store| {
        for _ in 0..5 {
            while {
                let record = get(store, key).await;
                let next = record.as_ref().map_or(1, |record| record.value[0] + 1);
                put(store, key, record.map(|record| record.version), &[next], HOUR).await.is_none()
            } {}
        }
    };
    join_all(stores.iter().cycle().take(8).map(count)).await;
    let total = get(&stores[0], key).await.map(|record| record.value);
    assert_eq!(total, Some(vec![40]), "of writers that expect one version, one wins");
}

async fn expiry([a, b]: &[impl Store; 2], key: &Key) {
    let (began, life) = (a.now().await.expect("it has a clock"), Duration::from_millis(200));
    let old = put(a, key, None, b"old", life).await.expect("a new key can be written");
    let expired = async {
        while get(b, key).await.is_some() {
            sleep(life / 10).await;
        }
    };
    timeout(PATIENCE, expired).await.expect("a record expires");
    let lived = b.now().await.expect("it has a clock").duration_since(began).unwrap_or_default();
    assert!(lived > life * 9 / 10, "a record lives its time on the store's clock");
    assert_eq!(put(b, key, Some(old), b"", HOUR).await, None, "an expired version does not write");
    let new = put(b, key, None, b"new", HOUR).await.expect("an expired key is free");
    assert_ne!(new, old, "a version never comes again");
}

async fn hints(store: &impl Store, key: &Key) {
    let mut watch = store.hints().watch(key.as_str());
    store.hint(key).await;
    timeout(PATIENCE, watch.hinted()).await.expect("a hint reaches the replica that gave it");
}

async fn lists([a, b]: &[impl Store; 2], group: &str) {
    // In the order of their bytes, which is not that of any language.
    let keys = ["B", "_", "a", "gone", "é"].map(|id| Key::new(group, id));
    for (key, life) in keys.iter().zip([HOUR, 3 * HOUR, HOUR, Duration::ZERO, Duration::MAX]) {
        put(a, key, None, b"", life).await;
    }
    put(a, &Key::new(&format!("{group}0"), "outside"), None, b"", HOUR).await;
    let [first, second, third, _, last] = keys.each_ref().map(Key::as_str);
    let mut query = KeyQuery::new(group, 10);
    let all = match b.list_keys(&query).await {
        Err(error) if error.is_unsupported() => return,
        all => all.expect("a list works"),
    };
    assert_eq!(
        all,
        [first, second, third, last],
        "live keys are listed in the order of their bytes"
    );
    query.outlives = 2 * HOUR;
    let lasting = b.list_keys(&query).await.expect("a list works");
    assert_eq!(lasting, [second, last], "`outlives` leaves out what expires sooner");
    (query.outlives, query.after, query.limit) = (Duration::ZERO, first.to_owned(), 2);
    let page = b.list_keys(&query).await.expect("a list works");
    assert_eq!(page, [second, third], "a page begins past `after`, and ends at `limit`");
}

async fn quota(store: &impl Store, group: &str, beside: &Key) {
    let value = vec![7; QUOTA as usize / 16];
    let key = |number: usize| Key::new(group, &number.to_string());
    let mut count = 0;
    let refusal = loop {
        match store.compare_and_set(&key(count), None, value.clone(), HOUR).await {
            Ok(_) => count += 1,
            Err(error) => break error,
        }
        assert!(count < 32, "a group stays near its quota");
    };
    assert!(
        refusal.is_full() && count >= 15,
        "a group takes its quota, and is then full: {refusal}"
    );
    for number in 0..count {
        assert!(get(store, &key(number)).await.is_some(), "a live record is never evicted");
    }
    let version = get(store, &key(0)).await.map(|record| record.version);
    put(store, &key(0), version, &value.repeat(2), HOUR).await.expect("a record can still change");
    put(store, beside, None, &value, HOUR).await.expect("another group has its own room");
}
