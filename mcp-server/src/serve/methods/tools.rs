//! `tools/call`.

use crate::{
    base::ToolError,
    core::Handler,
    serve::{
        request::{Request, required, unknown},
        rounds,
        stream::Exchange,
    },
};

pub(crate) fn call(request: &Request<'_>) -> Result<Exchange, ToolError> {
    let name = required("name", request.raw.params.name)?;
    let tool = request.caller().find(&request.snapshot.tools, &name);
    let handler = Handler::Tool(tool.ok_or_else(|| unknown("tool", &name))?.clone());
    rounds::start(request, &name, request.keep(request.raw.params.arguments), handler)
}
