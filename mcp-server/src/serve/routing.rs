//! The parts of a request that a transport repeats outside its body.

use serde_json::Value;

use crate::core::Tool;

/// A request's headers, on a transport that has them.
pub trait RoutingHeaders: Sync {
    /// The revision that the headers name.
    fn protocol_version(&self) -> Option<&str>;

    /// Compares the headers with what the body says. It is called for each request of 2026-07-28,
    /// and an error becomes the message of a -32020.
    fn check(&self, routing: &Routing<'_>) -> Result<(), String>;
}

/// What a request's headers must agree with, as its body has it before any mending.
#[derive(Debug)]
pub struct Routing<'a> {
    pub(super) protocol_version: &'a str,
    pub(super) method: &'a str,
    pub(super) name: Option<&'a str>,
    pub(super) tool: Option<&'a Tool>,
    pub(super) arguments: Option<&'a str>,
}

impl Routing<'_> {
    /// The revision in `_meta`.
    pub fn protocol_version(&self) -> &str {
        self.protocol_version
    }

    /// The method.
    pub fn method(&self) -> &str {
        self.method
    }

    /// The name of the tool or prompt, or the URI of the resource, for the methods that have one.
    pub fn name(&self) -> Option<&str> {
        self.name
    }

    /// For each parameter of the tool that is marked `x-mcp-header`, the header's name after
    /// `Mcp-Param-`, and the argument. An absent argument is `null`. An array or object,
    /// which no such parameter admits, is given empty.
    pub fn params(&self) -> Vec<(&str, Value)> {
        let marked = self.tool.map_or(&[][..], Tool::header_params);
        let arguments = self.arguments.unwrap_or("{}");
        marked.iter().map(|param| (param.name(), param.find(arguments))).collect()
    }
}
