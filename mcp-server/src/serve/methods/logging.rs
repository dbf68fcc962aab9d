//! `logging/setLevel`, which only older clients have.

use futures_util::future::BoxFuture;
use mcp_protocol::LoggingLevel;
use serde::Deserialize;

use crate::{
    base::ToolError,
    serve::{request::Request, stream::Exchange},
};

pub(crate) fn set_level<'a>(
    request: &'a Request<'_>,
) -> BoxFuture<'a, Result<Exchange, ToolError>> {
    Box::pin(async move {
        #[derive(Deserialize)]
        struct SetLevel {
            level: LoggingLevel,
        }
        let SetLevel { level } = request.params()?;
        // Without a handshake, no later request could be recognised as this client's.
        if let Some(peer) = &request.peer {
            peer.set_log_level(level).await?;
        }
        Ok(Exchange::Reply(request.encoder().empty().finish()))
    })
}
