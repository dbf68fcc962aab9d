//! What each revision can do.

use mcp_protocol::Revision;

/// The dates of the revisions for which `has` is true, oldest first.
fn dates(has: fn(Revision) -> bool) -> Vec<&'static str> {
    Revision::ALL.iter().rev().filter(|it| has(**it)).map(|it| it.as_str()).collect()
}

#[test]
fn later_revisions_dropped_the_handshake_and_batches() {
    assert_eq!(
        dates(Revision::has_handshake),
        ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
    );
    assert_eq!(dates(Revision::has_batches), ["2025-03-26"]);
}

#[test]
fn each_addition_holds_from_the_revision_that_made_it() {
    assert_eq!(dates(Revision::has_forms), ["2025-06-18", "2025-11-25", "2026-07-28"]);
    assert_eq!(dates(Revision::has_multi_select), ["2025-11-25", "2026-07-28"]);
    assert_eq!(dates(Revision::has_url_questions), ["2025-11-25", "2026-07-28"]);
    assert_eq!(dates(Revision::has_sampling_tools), ["2025-11-25", "2026-07-28"]);
    assert_eq!(dates(Revision::has_tasks), ["2026-07-28"]);
}
