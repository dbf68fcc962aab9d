//! Effects, tasks and stores, on servers that share a store which can be made to fail.

mod effects;
mod faults;
mod formats;
mod large;
mod leases;
mod replicas;
mod sharing;
mod stores;
mod support;
mod task_faults;
mod tasks;
mod warning;
