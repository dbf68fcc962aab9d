//! Who is calling, and what no caller may read.

use std::{error::Error, sync::LazyLock};

use mcp_server::{Ctx, FromCtx, Next, Output, Principal, ToolError};
use mcp_transport_http::Verifier;
use regex::Regex;

pub(crate) const WRITE: &str = "forge:write";

/// The name on a caller's commits and comments.
#[derive(Clone)]
pub(crate) struct Author {
    pub(crate) name: String,
    pub(crate) email: String,
}

impl Author {
    fn called(name: &str) -> Self {
        Self { name: name.into(), email: format!("{name}@forge.invalid") }
    }
}

impl FromCtx for Author {
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
        // On stdio there is no principal.
        let Some(caller) = ctx.principal() else { return Ok(Self::called("forge")) };
        caller.value().cloned().ok_or_else(|| ToolError::user("This key cannot sign anything."))
    }
}

pub(crate) struct DemoKeys;

impl Verifier for DemoKeys {
    async fn verify(&self, key: &str) -> Result<Option<Principal>, Box<dyn Error + Send + Sync>> {
        Ok(match key {
            "demo-ada" => {
                Some(Principal::new("ada").with_scopes([WRITE]).with_value(Author::called("ada")))
            }
            "demo-guest" => Some(Principal::new("guest")),
            _ => None,
        })
    }
}

/// Hides GitHub tokens and AWS key ids that were committed by mistake.
pub(crate) async fn redact(_: Ctx, next: Next) -> Result<Output, ToolError> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("gh[pousr]_[A-Za-z0-9]{36,}|AKIA[0-9A-Z]{16}").expect("it is valid")
    });
    let mut output = next.run().await?;
    output.edit_text(|text| *text = SECRET.replace_all(text, "[secret]").into_owned());
    Ok(output)
}
