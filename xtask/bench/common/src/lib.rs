//! What the benchmark's servers share, so that they differ only in their SDK.

mod extras;
#[cfg(feature = "http")]
pub mod http;
mod launch;
mod tools;

pub use extras::{Approval, QUESTION, STATE_KEY, STATE_LIFE, add_schema, count_call};
pub use launch::{Launch, Tools};
pub use tools::{Add, Echo, Item, Lookup, Order, Receipt, lookups};

/// What a server's `main` returns.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
