use super::*;
use crate::replay::CallRecord;

fn ending_error(mut attempt: Attempt, limits: &Limits) -> String {
    attempt.end(limits).0.err().expect("the attempt fails").to_string()
}

#[test]
fn a_question_stays_open_until_it_is_answered() {
    let mut unanswered = Attempt::resume(Some(asked()), []).unwrap();
    assert!(unanswered.ask("q", question("Sure?")).is_err());
    assert_eq!(asking(unanswered).1.keys().collect::<Vec<_>>(), ["q"]);

    let mut attempt = answered(asked(), "yes");
    assert_eq!(attempt.ask("q", question("Sure?")).unwrap(), answer("yes"));
    assert_eq!(attempt.round(), 1);
    assert!(matches!(attempt.end(&Limits::default()).0, Ok(Ending::Returned)));
}

#[test]
fn the_first_answer_stands() {
    let mut attempt = answered(answered(asked(), "yes").end(&Limits::default()).1, "no");
    assert_eq!(attempt.ask("q", question("Sure?")).unwrap(), answer("yes"));
}

#[test]
fn an_answer_is_an_object_that_can_be_read_back() {
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({ "a": inner }));
    let resume = |response| Attempt::resume(Some(asked()), [("q".into(), response)]);
    assert!(resume(json!("yes")).unwrap_err().to_string().contains("not an object"));
    assert!(resume(nested(101)).unwrap_err().to_string().contains("limit of 100"));

    let journal = resume(nested(100)).unwrap().end(&Limits::default()).1;
    let record = crate::replay::CallRecord { journal, ..Default::default() };
    let stored = serde_json::to_vec(&record).unwrap();
    assert_eq!(record, serde_json::from_slice(&stored).unwrap());
}

#[test]
fn a_changed_question_loses_its_answer_and_the_steps_after_it() {
    let mut attempt = answered(asked(), "yes");
    for step in ["before", "after"] {
        attempt.finish_step(step, "1".into());
    }
    assert_eq!(attempt.begin_step("before").unwrap().as_deref(), Some("1"));
    assert!(attempt.ask("q", question("At a new price?")).unwrap_err().is_input_required());

    let mut next = Attempt::of(asking(attempt).0);
    assert_eq!(next.begin_step("before").unwrap().as_deref(), Some("1"));
    assert_eq!(next.begin_step("after").unwrap(), None);
}

#[test]
fn a_question_may_change_twice_and_never_after_an_effect() {
    let mut journal = asked();
    for message in ["Second?", "Third?"] {
        let mut attempt = answered(journal, "yes");
        assert!(attempt.ask("q", question(message)).unwrap_err().is_input_required());
        journal = asking(attempt).0;
    }
    let mut after_effect = answered(asked(), "yes");
    let point = after_effect.copy_to(&mut CallRecord::default(), &Limits::default()).unwrap();
    after_effect.note_saved(point, true);
    for mut attempt in [answered(journal, "yes"), after_effect] {
        assert!(!attempt.ask("q", question("Another?")).unwrap_err().is_input_required());
        assert!(attempt.check_before_recording().is_err());
        assert!(ending_error(attempt, &Limits::default()).contains("`q` changed"));
    }
}

#[test]
fn no_effect_begins_while_a_question_is_open_or_after_the_attempt() {
    let mut attempt = Attempt::default();
    assert!(attempt.check_before_recording().is_ok());
    _ = attempt.ask("q", question("Sure?"));
    assert!(attempt.check_before_recording().unwrap_err().is_input_required());

    let mut ended = Attempt::default();
    _ = ended.end(&Limits::default());
    assert!(ended.check_before_recording().is_err());
}

#[test]
fn an_answer_without_state_is_asked_for_again_before_an_effect() {
    let mut attempt = Attempt::resume(None, [("q".into(), answer("yes"))]).unwrap();
    assert_eq!(attempt.ask("q", question("Sure?")).unwrap(), answer("yes"));
    assert!(attempt.check_before_recording().unwrap_err().is_input_required());
    let (ending, journal) = attempt.end(&Limits::default());
    assert!(matches!(ending, Ok(Ending::Again)));
    assert!(Attempt::of(journal).ask("q", question("Sure?")).is_err());
}

#[test]
fn with_state_a_response_that_was_not_asked_for_answers_nothing() {
    let mut attempt = Attempt::resume(Some(asked()), [("other".into(), answer("yes"))]).unwrap();
    assert_eq!(attempt.response("other"), Some(answer("yes")));
    assert!(attempt.ask("other", question("And this?")).unwrap_err().is_input_required());
}

#[test]
fn a_key_is_used_once_unless_its_step_failed() {
    let mut attempt = Attempt::default();
    attempt.begin_step("k").unwrap();
    assert!(attempt.ask("k", question("Sure?")).unwrap_err().to_string().contains("used twice"));
    attempt.abandon_step("k");
    assert_eq!(attempt.begin_step("k").unwrap(), None);
}

#[test]
fn every_resend_of_a_round_has_the_same_idempotency_keys() {
    let journal = asked();
    let key = |journal: &Journal, name| answered(journal.clone(), "yes").idempotency_key(name);
    assert_eq!(key(&journal, "charge"), key(&journal, "charge"));
    assert_ne!(key(&journal, "charge"), key(&journal, "refund"));
    assert_ne!(key(&journal, "charge"), key(&asked(), "charge"));
}

#[test]
fn the_records_answer_wins_over_another_in_a_resend() {
    let state = asked();
    let mut record = CallRecord::default();
    answered(state.clone(), "yes").copy_to(&mut record, &Limits::default()).unwrap();
    record.note_effect();
    let mut resent = answered(state, "no");
    resent.finish_step("rests on no", "1".into());
    resent.adopt(record.journal);
    assert!(resent.has_effect());
    assert_eq!(resent.ask("q", question("Sure?")).unwrap(), answer("yes"));
    assert_eq!(resent.begin_step("rests on no").unwrap(), None);
}

#[test]
fn an_answer_that_the_record_lacks_is_taken_from_the_client() {
    let state = asked();
    let mut attempt = answered(state.clone(), "yes");
    attempt.adopt(state);
    assert_eq!(attempt.ask("q", question("Sure?")).unwrap(), answer("yes"));
}

#[test]
fn rounds_and_the_journals_size_have_limits() {
    let asking_more = || {
        let mut attempt = answered(asked(), "yes");
        _ = attempt.ask("more", question("More?"));
        attempt
    };
    let few_rounds = Limits { rounds: 1, ..Limits::default() };
    assert!(ending_error(asking_more(), &few_rounds).contains("limit of 1 rounds"));
    let small = Limits { journal_bytes: 64, ..Limits::default() };
    assert!(ending_error(asking_more(), &small).contains("limit of 64"));
    assert!(asking_more().end(&Limits { rounds: 2, ..Limits::default() }).0.is_ok());
}
