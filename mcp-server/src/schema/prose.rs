//! Turning a doc comment into a description.

/// The narrowest width at which comments are assumed to be wrapped. If the next word would have
/// fitted within it, the author broke the line on purpose.
const NARROWEST_WRAP: usize = 60;

/// Joins the lines of a doc comment that were broken only to fit the source's width.
///
/// Paragraphs, list items, headings, tables, code and short lines keep their breaks.
pub fn unwrap_lines(comment: &str) -> String {
    let mut text = String::with_capacity(comment.len());
    let (mut in_fence, mut in_item, mut open_width) = (false, false, None);
    for line in comment.lines() {
        let content = line.trim_start();
        let word = content.split(' ').next().unwrap_or_default();
        let is_fence = content.starts_with("```") || content.starts_with("~~~");
        let is_numbered = word.strip_suffix(['.', ')']).is_some_and(|n| n.parse::<u8>().is_ok());
        let is_item = is_numbered || matches!(word, "-" | "*" | "+" | ">");
        let is_code = in_fence || is_fence || (line.starts_with("    ") && !in_item);
        let is_prose = !is_code && !content.is_empty() && !content.starts_with(['#', '|']);
        let overflows = |width: usize| width + 1 + word.chars().count() > NARROWEST_WRAP;
        if is_prose && !is_item && open_width.is_some_and(overflows) {
            text.extend([" ", content]);
        } else {
            text.extend([if text.is_empty() { "" } else { "\n" }, line]);
            in_item = is_item || (in_item && line.starts_with(' '));
        }
        in_fence ^= is_fence;
        let is_hard_break = line.ends_with("  ") || line.ends_with('\\');
        open_width = (is_prose && !is_hard_break).then(|| line.chars().count());
    }
    text
}
