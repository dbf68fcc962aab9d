//! The command line that every server takes: `few|many|extras|wrapped [ADDRESS]`.

use std::{env, net::SocketAddr};

use crate::Outcome;

/// How a server was asked to run.
pub struct Launch {
    pub tools: Tools,
    /// Where to serve HTTP, instead of stdio.
    pub address: Option<SocketAddr>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tools {
    /// `add`, `echo` and `order`.
    Few,
    /// Those and the [`lookups`](crate::lookups): 200 in all.
    Many,
    /// The few, and one for each further feature that a row measures.
    Extras,
    /// The few, behind middleware that [counts](crate::count_call) each call.
    Wrapped,
}

impl Launch {
    pub fn from_arguments() -> Outcome<Self> {
        let mut arguments = env::args().skip(1);
        let tools = match arguments.next().as_deref() {
            Some("few") => Tools::Few,
            Some("many") => Tools::Many,
            Some("extras") => Tools::Extras,
            Some("wrapped") => Tools::Wrapped,
            _ => return Err("the arguments are: few|many|extras|wrapped [ADDRESS]".into()),
        };
        Ok(Self { tools, address: arguments.next().map(|it| it.parse()).transpose()? })
    }
}
