//! The benchmark's server on tower-mcp: stdio on the reactor, or JSON replies straight on hyper.

mod extras;

use bench_common::{
    Add, Echo, Launch, Lookup, Order, Outcome, Receipt, Tools, count_call, http, lookups,
};
use hyper_util::service::TowerToHyperService;
use tower::util::MapRequestLayer;
use tower_mcp::{
    CallToolResult, HttpTransport, McpRouter, RouterRequest, StdioPipes, StdioTransport,
    ToolBuilder,
};

/// `CallToolResult::from_serialize` would indent the text, which is more work than the others do.
async fn price(order: Order) -> tower_mcp::Result<CallToolResult> {
    let receipt = order.run();
    let mut result = CallToolResult::text(serde_json::to_string(&receipt)?);
    result.structured_content = Some(serde_json::to_value(receipt)?);
    Ok(result)
}

fn counted(request: RouterRequest) -> RouterRequest {
    count_call();
    request
}

#[tokio::main]
async fn main() -> Outcome {
    let launch = Launch::from_arguments()?;
    let add = ToolBuilder::new("add")
        .description("Adds two numbers.")
        .handler(|add: Add| async move { Ok(CallToolResult::text(add.run())) });
    let echo = ToolBuilder::new("echo")
        .description("Returns the text.")
        .handler(|echo: Echo| async move { Ok(CallToolResult::text(echo.text)) });
    let order = ToolBuilder::new("order")
        .description("Prices an order.")
        .output_schema_for::<Receipt>()
        .handler(price);
    let mut router = McpRouter::new()
        .server_info("bench", "1.0.0")
        .tool(add.build())
        .tool(echo.build())
        .tool(order.build());
    if launch.tools == Tools::Many {
        for (name, description) in lookups() {
            let lookup = ToolBuilder::new(name)
                .description(description)
                .handler(|lookup: Lookup| async move { Ok(CallToolResult::text(lookup.run())) });
            router = router.tool(lookup.build());
        }
    }
    if launch.tools == Tools::Extras {
        router = extras::register(router)?;
    }
    let middleware = (launch.tools == Tools::Wrapped).then_some(MapRequestLayer::new(counted));

    let Some(address) = launch.address else {
        // `Shared` keeps sockets off the blocking pool, as well as pipes.
        let transport = StdioTransport::without_server_notifications(router);
        let mut transport = transport.pipes(StdioPipes::Shared);
        return Ok(match middleware {
            Some(middleware) => transport.layer(middleware).run().await?,
            None => transport.run().await?,
        });
    };
    let transport = middleware.into_iter().fold(HttpTransport::new(router), HttpTransport::layer);
    let service = transport.into_router_at("/mcp");
    Ok(http::serve(address, TowerToHyperService::new(service)).await?)
}
