//! The benchmark's server on rmcp: `stdio_pipes`, or stateless JSON replies straight on hyper.

mod extras;

use std::sync::Arc;

use bench_common::{
    Add, Echo, Launch, Lookup, Order, Outcome, Receipt, Tools, count_call, http, lookups,
};
use hyper_util::service::TowerToHyperService;
use rmcp::{
    ErrorData, Json, RoleServer, ServerHandler, ServiceExt,
    handler::server::{
        common::schema_for_type,
        router::tool::{ToolRoute, ToolRouter},
        tool::ToolCallContext,
        wrapper::Parameters,
    },
    model::{CallToolRequestParams, CallToolResponse, Tool},
    service::RequestContext,
    tool, tool_handler, tool_router,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, io::stdio_pipes,
        streamable_http_server::session::never::NeverSessionManager,
    },
};

/// On HTTP each request gets a handler of its own, so the router is built once and borrowed.
#[derive(Clone, Copy)]
struct Bench {
    router: &'static ToolRouter<Self>,
    counts_calls: bool,
}

#[tool_router]
impl Bench {
    /// Adds two numbers.
    #[tool]
    async fn add(&self, Parameters(add): Parameters<Add>) -> String {
        add.run()
    }

    /// Returns the text.
    #[tool]
    async fn echo(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }

    /// Prices an order.
    #[tool]
    async fn order(&self, Parameters(order): Parameters<Order>) -> Json<Receipt> {
        Json(order.run())
    }
}

#[tool_handler(router = self.router, name = "bench", version = "1.0.0")]
impl ServerHandler for Bench {
    /// rmcp has no middleware but this method.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if self.counts_calls {
            count_call();
        }
        self.router.call(ToolCallContext::new(self, request, context)).await
    }
}

#[tokio::main]
async fn main() -> Outcome {
    let launch = Launch::from_arguments()?;
    let mut router = Bench::tool_router();
    if launch.tools == Tools::Many {
        for (name, description) in lookups() {
            let tool = Tool::new(name, description, schema_for_type::<Lookup>());
            router.add_route(ToolRoute::new(tool, |Parameters(it): Parameters<Lookup>| it.run()));
        }
    }
    if launch.tools == Tools::Extras {
        router.merge(extras::router());
    }
    let counts_calls = launch.tools == Tools::Wrapped;
    let bench = Bench { router: Box::leak(Box::new(router)), counts_calls };

    let Some(address) = launch.address else {
        bench.serve(stdio_pipes()).await?.waiting().await?;
        return Ok(());
    };
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(bench), sessions, config);
    Ok(http::serve(address, TowerToHyperService::new(service)).await?)
}
