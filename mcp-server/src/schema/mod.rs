//! JSON Schemas: deriving portable ones, and decoding arguments against them.
//!
//! A schema is compiled once into `rules`. Arguments that `scan` finds to fit as they are go
//! straight from their text into their type. All others become a `Value` for `mend`, which
//! repairs them or says what is wrong. Both read the same rules, so they cannot disagree.
//! Names that the rules do not know go to `alias`, which asks the type about them.

mod alias;
mod anchors;
mod checker;
mod compile;
mod derive;
mod dialect;
mod digits;
mod form;
mod header;
mod ignored;
mod import;
mod input;
mod mend;
mod outgoing;
mod output;
mod pattern;
mod portable;
mod prose;
mod ranges;
mod references;
mod report;
mod rules;
mod scan;
mod summary;
mod tree;
mod untagged;
mod validator;

#[cfg(test)]
mod tests;

use std::fmt;

pub(crate) use checker::{Checker, Mending};
pub(crate) use derive::output;
pub(crate) use form::{Form, choices};
pub(crate) use header::HeaderParam;
pub(crate) use ignored::META;
pub use import::Portable;
pub use input::check_schema;
pub(crate) use input::{Input, pattern_warnings};
pub(crate) use output::Output;

pub use prose::unwrap_lines;

/// What is wrong with a schema. Each fault is shown with its place, as in `at /type: ...`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaError {
    faults: Vec<String>,
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.faults.join("; "))
    }
}

impl std::error::Error for SchemaError {}
