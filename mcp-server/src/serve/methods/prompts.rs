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
    // Hosts send each of these to mean no arguments. PHP writes an empty object as `[]`.
    let sent = request.raw.params.arguments.filter(|it| !["[]", r#""""#, r#""null""#].contains(it));
    let arguments = serde_json::from_str(sent.unwrap_or("{}")).map_err(|_| {
        ToolError::invalid_params("`params.arguments` must be an object of strings")
    })?;
    rounds::start(
        request,
        &name,
        request.keep(request.raw.params.arguments),
        Handler::Prompt(prompt, arguments),
    )
}
