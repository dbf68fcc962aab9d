//! `prompts/get`.

use crate::{
    base::ToolError,
    core::Handler,
    serve::{
        request::{Request, required, unknown},
        rounds,
        stream::Exchange,
    },
};

pub(crate) fn get(request: &Request<'_>) -> Result<Exchange, ToolError> {
    let name = required("name", request.raw.params.name)?;
    let prompt = request.caller().find(&request.snapshot.prompts, &name);
    let prompt = prompt.ok_or_else(|| unknown("prompt", &name))?.clone();
    rounds::start(
        request,
        &name,
        request.keep(request.raw.params.arguments),
        Handler::Prompt(prompt),
    )
}
