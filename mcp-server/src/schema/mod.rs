//! JSON Schemas and URI templates: deriving portable schemas, and decoding arguments against them.
//!
//! # Making the schema that clients are sent
//!
//! `derive` gets a schema from a Rust type, and `import` takes one that was written elsewhere.
//! `portable` rewrites either into the part of JSON Schema that model APIs accept, and `outgoing`
//! removes the rules that clients cannot read.
//!
//! # Checking a value
//!
//! 1. At registration, `compile` turns a schema into `rules`. `input` puts them in a `checker`.
//! 2. Arguments that `scan` finds to fit as they are go straight from their text into their type.
//! 3. All others become a `Value` for `mend`, which repairs them or says what is wrong. `scan` and
//!    `mend` read the same rules, so they agree.
//! 4. A name that the rules do not know may be a serde alias. `alias` finds that out.
//! 5. `validator` enforces the keywords that the rules do not cover, and `untagged` checks which
//!    variant of an untagged enum serde takes.
//! 6. `decoder` gives the mended `Value` to the handler's type.
//!
//! `output` and `form` check a tool's results and a user's answers with the same rules.
//!
//! # Checking another server's schema
//!
//! `review` finds what hosts reject, with the rules in `hosts`, and `compare` what a change means
//! for callers.
//!
//! A *derived* schema comes from a Rust type. A *written* one was given as JSON by the server's
//! author. A *union* is an `anyOf` or a `oneOf`, and a *branch* is one of its schemas.

mod alias;
mod anchors;
mod base64;
mod checker;
#[cfg(feature = "check")]
mod compare;
mod compile;
mod decoder;
mod derive;
mod dialect;
mod digits;
mod error;
mod form;
mod header;
mod hosts;
mod ignored;
mod import;
mod input;
mod memo;
mod mend;
mod merge;
mod outgoing;
mod output;
mod pattern;
mod portable;
mod prose;
mod purpose;
mod ranges;
mod references;
mod relative_path;
mod report;
#[cfg(feature = "check")]
mod review;
mod rules;
mod scan;
mod summarize;
mod summary;
mod tree;
mod untagged;
mod uri_template;
mod validator;
mod wording;

#[cfg(test)]
mod tests;

pub use self::base64::Base64;
pub(crate) use checker::{Checker, Probe};
#[cfg(feature = "check")]
pub(crate) use compare::{Side, Verdict, changed_notes, compare};
pub(crate) use derive::output;
pub use error::SchemaError;
pub(crate) use form::{Form, choices};
pub(crate) use header::HeaderParam;
pub(crate) use hosts::{NAME_RULE, pattern_warnings};
pub(crate) use ignored::META;
pub use import::Portable;
pub(crate) use input::Input;
pub use input::check_schema;
pub(crate) use mend::Mending;
pub(crate) use output::OutputSchema;
pub use prose::unwrap_lines;
pub use relative_path::{RelativePath, RelativePathError};
#[cfg(feature = "check")]
pub(crate) use review::{Objection, TYPESCRIPT, is_too_large, review};
pub use uri_template::expand_uri;
pub(crate) use uri_template::{DecodedUri, Specificity, UriTemplate};
