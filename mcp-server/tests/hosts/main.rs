//! What real hosts and models do with schemas, arguments and results, tried in both eras.

mod additions;
mod aliases;
mod arguments;
mod descriptions;
mod forms;
mod imports;
mod inputs;
mod names;
mod numbers;
mod outputs;
mod patterns;
mod prompts;
mod properties;
mod support;
mod untagged;
