//! Trials in which one caller is greedy, and must not take the server from a bystander.
//!
//! `scene` runs a load beside the `bystander`, on the fixture with the additions in `server` and
//! `meter`. Every other module holds trials.

pub(super) mod blocked_threads;
mod bystander;
pub(super) mod cancellations;
pub(super) mod full_calls;
pub(super) mod long_uri;
mod meter;
pub(super) mod padded_bodies;
pub(super) mod quota;
pub(super) mod renewals;
pub(super) mod scaling;
mod scene;
pub(super) mod server;
pub(super) mod small_objects;
pub(super) mod unread_results;
pub(super) mod watched_tasks;
