//! The rules of replay, with no server, store or clock.

mod attempt;
mod formats;
mod record;
mod seal;
mod task;

use mcp_protocol::{ElicitRequestFormParams, InputRequest, InputRequests};
use serde_json::{Value, json};

use super::{Attempt, Ending, Journal};
use crate::base::Limits;

fn question(message: &str) -> InputRequest {
    InputRequest::Elicit(ElicitRequestFormParams::new(message, json!({})).into())
}

fn answer(word: &str) -> Value {
    json!({ "word": word })
}

/// Ends an attempt that has open questions.
fn asking(mut attempt: Attempt) -> (Journal, InputRequests) {
    match attempt.end(&Limits::default()) {
        (Ok(Ending::Asking(questions)), journal) => (journal, questions),
        _ => panic!("the attempt asks nothing"),
    }
}

/// The journal of a call whose first attempt asked "Sure?" under the key `q`.
fn asked() -> Journal {
    let mut attempt = Attempt::default();
    assert!(attempt.ask("q", question("Sure?")).unwrap_err().is_input_required());
    asking(attempt).0
}

/// The attempt after the client has answered `q` with `word`.
fn answered(journal: Journal, word: &str) -> Attempt {
    Attempt::resume(Some(journal), [("q".into(), answer(word))]).unwrap()
}
