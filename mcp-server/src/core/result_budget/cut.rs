//! Divides the text of a result at places where a reader would.

use mcp_protocol::{ContentBlock, ResourceContents};

use crate::wire::text_mut;

/// Where text is best cut, after the mark: a paragraph, a line, an item of JSON, a sentence, a word.
const MARKS: [&str; 6] = ["\n\n", "\n", "},", ". ", ",", " "];

/// The text of a block, and its URI if it is an embedded resource.
fn text_of(block: &ContentBlock) -> Option<(&str, Option<&str>)> {
    match block {
        ContentBlock::Text(block) => Some((&block.text, None)),
        ContentBlock::Resource(block) => match &block.resource {
            ResourceContents::Text(contents) => Some((&contents.text, Some(&contents.uri))),
            _ => None,
        },
        _ => None,
    }
}

pub(super) fn text_bytes(content: &[ContentBlock]) -> usize {
    content.iter().filter_map(text_of).map(|(text, _)| text.len()).sum()
}

/// Leaves up to `bytes` of text in the blocks, and gives the rest as one text. Blocks with no text,
/// such as images and links, all stay.
pub(super) fn split_off(content: &mut Vec<ContentBlock>, bytes: usize) -> String {
    let (mut room, mut rest) = (bytes, String::new());
    content.retain_mut(|block| {
        let Some((text, uri)) = text_of(block) else { return true };
        let kept = if rest.is_empty() { first_page(text, room).len() } else { 0 };
        room -= kept;
        if kept == text.len() {
            return true;
        }
        if !rest.is_empty() {
            rest.push_str("\n\n");
        }
        if let Some(uri) = uri.filter(|_| kept == 0) {
            rest.extend([uri, ":\n"]);
        }
        rest.push_str(&text[kept..]);
        text_mut(block).into_iter().for_each(|text| text.truncate(kept));
        kept > 0
    });
    rest
}

/// All of the text, in pages of up to `bytes`.
pub(super) fn pages(mut text: &str, bytes: usize) -> Vec<&str> {
    let mut pages = Vec::new();
    while !text.is_empty() {
        let page = first_page(text, bytes);
        pages.push(page);
        text = &text[page.len()..];
    }
    pages
}

/// Up to `bytes` of the text. It ends at the best mark in its second half, if there is one.
fn first_page(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    let most = &text[..text.floor_char_boundary(bytes)];
    let end_after =
        |mark: &&str| Some(most.rfind(mark)? + mark.len()).filter(|end| *end > bytes / 2);
    MARKS.iter().find_map(end_after).map_or(most, |end| &most[..end])
}
