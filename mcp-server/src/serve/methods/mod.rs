//! One module for each family of methods. `pages` serves the lists of all families.

pub(super) mod completion;
pub(super) mod discovery;
pub(super) mod extensions;
pub(super) mod logging;
pub(super) mod pages;
pub(super) mod prompts;
pub(super) mod resources;
pub(super) mod subscriptions;
pub(super) mod tasks;
pub(super) mod tools;
