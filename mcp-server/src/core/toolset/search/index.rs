//! Ranks tools by the words of a request, with BM25.

use std::sync::{Arc, Weak};

use bm25::{Document, Language, SearchEngine, SearchEngineBuilder};
use parking_lot::Mutex;
use serde_json::Value;

use crate::core::{catalog::Listing, definition::Tool};

/// How many times the words of a tool's name count.
const NAME_WEIGHT: usize = 3;
/// The verbs that tools are usually named with, and what a request may say instead.
const VERBS: [(&str, &[&str]); 5] = [
    ("get", &["read", "show", "view", "see", "fetch"]),
    ("create", &["make", "new"]),
    ("update", &["edit", "change", "modify"]),
    ("delete", &["remove"]),
    ("search", &["find"]),
];

/// The index of the latest listing that was searched. One search tool has one.
#[derive(Default)]
pub(super) struct IndexCache(Mutex<Option<Cached>>);

struct Cached {
    tools: Weak<Listing<Tool>>,
    search: usize,
    index: Arc<Index>,
}

impl IndexCache {
    /// The index of the tools behind the search tools of this mount.
    pub(super) fn index_of(&self, tools: &Arc<Listing<Tool>>, search: usize) -> Arc<Index> {
        let is_current =
            |it: &&Cached| it.tools.as_ptr() == Arc::as_ptr(tools) && it.search == search;
        if let Some(cached) = self.0.lock().as_ref().filter(is_current) {
            return cached.index.clone();
        }
        let index = Arc::new(Index::new(tools, search));
        *self.0.lock() =
            Some(Cached { tools: Arc::downgrade(tools), search, index: index.clone() });
        index
    }
}

pub(super) struct Index {
    /// In order. A tool's position is its id in the engine.
    names: Vec<String>,
    engine: SearchEngine<usize>,
}

impl Index {
    fn new(tools: &Listing<Tool>, search: usize) -> Self {
        let (mut names, mut documents) = (Vec::new(), Vec::new());
        for (name, tool) in tools.all().filter(|(_, tool)| tool.search() == Some(search)) {
            documents.push(Document::new(names.len(), words(&text_of(name, tool))));
            names.push(name.clone());
        }
        Self {
            names,
            engine: SearchEngineBuilder::with_documents(Language::English, documents).build(),
        }
    }

    /// The names of all tools that match, best first. A query that is a tool's name finds that first.
    pub(super) fn rank(&self, query: &str) -> Vec<String> {
        let mut found = self.engine.search(&with_usual_verbs(words(query)), None);
        // The engine gives equal scores in no fixed order.
        found.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.document.id.cmp(&b.document.id)));
        let exact = self.names.binary_search_by(|name| name.as_str().cmp(query.trim())).ok();
        let others = found.iter().map(|it| it.document.id).filter(|id| Some(*id) != exact);
        exact.into_iter().chain(others).map(|id| self.names[id].clone()).collect()
    }
}

/// What a tool is found by. A parameter's choices count, since one tool often does several things.
fn text_of(name: &str, tool: &Tool) -> String {
    let info = tool.info();
    let title = info.title.as_ref().or_else(|| info.annotations.as_ref()?.title.as_ref());
    let mut texts = vec![name; NAME_WEIGHT];
    texts.extend(title.into_iter().chain(&info.description).map(String::as_str));
    for (name, schema) in info.input_schema["properties"].as_object().into_iter().flatten() {
        let choices = schema["enum"].as_array().into_iter().flatten();
        texts.push(name);
        texts.extend(choices.filter_map(Value::as_str));
    }
    texts.join(" ")
}

fn with_usual_verbs(mut query: String) -> String {
    for (verb, others) in VERBS {
        if query
            .split_whitespace()
            .any(|word| others.iter().any(|it| word.eq_ignore_ascii_case(it)))
        {
            query.extend([" ", verb]);
        }
    }
    query
}

/// Divides `list_issues`, `repo.get` and `pullNumber`, which the engine would take as one word each.
fn words(text: &str) -> String {
    let (mut words, mut previous) = (String::with_capacity(text.len()), ' ');
    for character in text.chars() {
        if character.is_uppercase() && previous.is_lowercase() {
            words.push(' ');
        }
        words.push(if "_.".contains(character) { ' ' } else { character });
        previous = character;
    }
    words
}
