//! What the servers' further tools and their middleware share.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub const QUESTION: &str = "Add them?";
/// For the SDKs whose authors sign `requestState` themselves.
pub const STATE_KEY: [u8; 32] = [7; 32];
pub const STATE_LIFE: Duration = Duration::from_secs(600);

/// The answer to [`QUESTION`].
#[derive(Deserialize, JsonSchema)]
pub struct Approval {
    pub approved: bool,
}

/// The schema of [`Add`](crate::Add), as one that is known only at run time.
pub fn add_schema() -> Value {
    json!({
        "type": "object",
        "properties": { "a": { "type": "integer" }, "b": { "type": "integer" } },
        "required": ["a", "b"],
    })
}

/// All that the middleware does.
pub fn count_call() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    std::hint::black_box(CALLS.fetch_add(1, Relaxed));
}
