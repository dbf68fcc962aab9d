//! Finds the method that serves a request.

use std::future::{Ready, ready};

use futures_util::future::{BoxFuture, Either};
use mcp_protocol::method;
use tracing::{Instrument, Span};

use super::{
    era,
    methods::{
        completion, discovery, extensions, logging, pages, prompts, resources, subscriptions,
        tasks, tools,
    },
    request::Request,
    sources,
    stream::Exchange,
    telemetry::Observation,
};
use crate::base::ToolError;

type Served = Result<Exchange, ToolError>;

/// Serves a request inside its span. An error of any step becomes the reply.
pub(super) async fn dispatch(request: &Request<'_>) -> Exchange {
    let observation = Observation::begin(request);
    let span = observation.as_ref().map_or_else(Span::none, |it| it.span.clone());
    let outcome = route(request).instrument(span.clone()).await;
    let _entered = span.enter();
    let (encoder, inbound) = (request.encoder(), request.inbound);
    let exchange = match outcome.unwrap_or_else(|error| Exchange::Reply(encoder.failure(error))) {
        Exchange::Reply(reply) => {
            Exchange::Reply(encoder.counted(reply, inbound.reply_budget, inbound.transport.get()))
        }
        exchange => exchange,
    };
    match (exchange, observation) {
        (Exchange::Stream(stream), Some(observation)) => {
            Exchange::Stream(stream.observed(observation))
        }
        (Exchange::Reply(reply), Some(observation)) => {
            observation.end(reply.failure());
            Exchange::Reply(reply)
        }
        (exchange, _) => exchange,
    }
}

async fn route(request: &Request<'_>) -> Served {
    era::check(request)?;
    request.server.policy().admit(request.server, &request.inbound.transport).await?;
    if request.raw.params.is_not_object {
        return Err(ToolError::invalid_params("`params` must be an object"));
    }
    if sources::are_needed(request) {
        return sources::serve(request, |it| Box::pin(serve_method(it))).await;
    }
    serve_method(request).await
}

/// Only the methods that change an older client's settings wait here. Every other one gives a
/// reply, or a stream whose work has not begun.
fn serve_method<'a>(request: &'a Request<'_>) -> Either<Ready<Served>, BoxFuture<'a, Served>> {
    let (offers, snapshot) = (request.server.offers(), &request.snapshot);
    let is_older = request.revision.has_handshake();
    // Older hosts list kinds that the server never advertised, and some give up on an error.
    let [has_tools, has_prompts, has_resources, has_completions] =
        [offers.tools, offers.prompts, offers.resources, offers.completions]
            .map(|on| on || is_older);
    let has_tasks = offers.tasks && request.revision.has_tasks();

    Either::Left(ready(match &*request.raw.method {
        method::TOOLS_CALL if has_tools => tools::call(request),
        method::TOOLS_LIST if has_tools => pages::list(request, &snapshot.tools),
        method::PROMPTS_GET if has_prompts => prompts::get(request),
        method::PROMPTS_LIST if has_prompts => pages::list(request, &snapshot.prompts),
        method::RESOURCES_READ if has_resources => resources::read(request),
        method::RESOURCES_LIST if has_resources => resources::list(request),
        method::RESOURCES_TEMPLATES_LIST if has_resources => {
            pages::list(request, &snapshot.templates)
        }
        method::COMPLETE if has_completions => completion::complete(request),
        method::DISCOVER => Ok(discovery::discover(request)),
        method::SUBSCRIPTIONS_LISTEN if !is_older => subscriptions::listen(request),
        method::TASKS_GET | method::TASKS_UPDATE | method::TASKS_CANCEL if has_tasks => {
            tasks::serve(request)
        }
        method::INITIALIZE if is_older => discovery::initialize(request),
        method::PING if is_older => Ok(Exchange::Reply(request.encoder().empty().finish())),
        method::SET_LEVEL if is_older => return Either::Right(logging::set_level(request)),
        method::RESOURCES_SUBSCRIBE | method::RESOURCES_UNSUBSCRIBE if is_older => {
            return Either::Right(subscriptions::change(request));
        }
        _ => extensions::call(request),
    }))
}
