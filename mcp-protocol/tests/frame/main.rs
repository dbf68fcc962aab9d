//! Reading what a peer sends: lines, frames and messages.

mod depth;
mod errors;
mod generate;
mod lines;
mod messages;
mod salvage;

use mcp_protocol::frame::{Frame, MAX_DEPTH, Message, ReadError};
use proptest::test_runner::{Config, RngSeed};

fn config() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn read_message(text: &str) -> Result<Message<'_>, ReadError> {
    Message::read(text, MAX_DEPTH, |_, _| {})
}

fn read_frame(bytes: &[u8]) -> Result<Frame<'_>, ReadError> {
    Frame::read(bytes, MAX_DEPTH, 100)
}
