//! The assertion that hosts take a server's definitions, and that its callers still work.

use std::{env, io::ErrorKind, path::Path};

use mcp_protocol::{ErrorCode, method};
use serde_json::Value;

use super::TestClient;
use crate::check::Definitions;

const SAVE_VARIABLE: &str = "KEEL_SAVE";

impl TestClient {
    /// Makes the check of `keel check --against FILE` on what this client is listed, and compares
    /// scopes too. With `KEEL_SAVE=1` in the environment, it creates or replaces the file, and
    /// accepts every change.
    ///
    /// # Panics
    ///
    /// With the report, if a host would reject a definition, or a change breaks callers or may do
    /// so. Also if the file is missing or faulty, or a list fails.
    pub async fn assert_definitions(&self, file: impl AsRef<Path>) {
        let file = file.as_ref();
        let now = Definitions::new(self.revision)
            .tools(self.entries(method::TOOLS_LIST, "tools").await)
            .prompts(self.entries(method::PROMPTS_LIST, "prompts").await)
            .resources(self.entries(method::RESOURCES_LIST, "resources").await)
            .resource_templates(
                self.entries(method::RESOURCES_TEMPLATES_LIST, "resourceTemplates").await,
            )
            .scopes_of(&self.server);
        let advice = format!("run this test with {SAVE_VARIABLE}=1");
        if env::var_os(SAVE_VARIABLE).is_some_and(|it| it == "1") {
            now.save(file).unwrap_or_else(|cause| panic!("{cause}"));
        }
        let saved = Definitions::load(file).unwrap_or_else(|cause| match cause.kind() {
            ErrorKind::NotFound => panic!("{cause}\nTo create it, {advice}."),
            _ => panic!("{cause}"),
        });
        let (report, file) = (now.check_against(&saved), file.display());
        assert!(report.passes(), "{report}\nTo accept changes since {file}, {advice}.");
    }

    async fn entries(&self, method: &str, member: &str) -> Vec<Value> {
        match self.list(method, member).await {
            Ok(entries) => entries,
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => Vec::new(),
            Err(error) => panic!("{method} failed: {error:?}"),
        }
    }
}
