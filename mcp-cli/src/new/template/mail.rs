//! The server's tools. The model reads their doc comments, so write those for it.

use std::sync::Mutex;

use mcp_macros::toolset;
use mcp_server::{Ctx, Json, ToolError};

/// Stands for your own service. It keeps its messages in memory.
#[derive(Default)]
pub(crate) struct Mail {
    sent: Mutex<Vec<String>>,
}

#[toolset]
impl Mail {
    /// Lists the messages that have been sent.
    #[tool(read_only)]
    pub(crate) async fn list_messages(&self) -> Json<Vec<String>> {
        Json(self.sent.lock().unwrap().clone())
    }

    /// Sends a message, once the user agrees.
    #[tool]
    async fn send_message(
        &self,
        ctx: Ctx,
        /// Who gets it.
        to: String,
        /// What it says.
        text: String,
    ) -> Result<String, ToolError> {
        // After the answer, this function runs again from the top, and a client may send that
        // answer twice. So the effect is in `once`. To keep that through a restart or between
        // replicas, give the server a SQLite or PostgreSQL store.
        let question = format!("Send {text:?} to {to}?");
        ctx.confirm("confirm", question).await?;
        ctx.once("send", || async {
            self.sent.lock().unwrap().push(format!("To {to}: {text}"));
            tracing::info!(to, "sent a message");
            Ok(format!("Sent to {to}."))
        })
        .await
    }
}
