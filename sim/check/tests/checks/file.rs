//! The JSON Lines form.

use zoosim_check::{History, Settings};

use crate::script::history;

fn sample() -> (History, String) {
    let script = "
        b watch / -> ok @2
        a multi create /x -acl=1; delete /x -> /x; ok @10
        b event NodeCreated /x @10
        a set /x lost";
    let history = history(script, Settings { enforce_quota: true, ..Settings::default() });
    let mut text = Vec::new();
    history.write(&mut text).unwrap();
    (history, String::from_utf8(text).unwrap())
}

#[test]
fn reads_back_as_written_and_as_editors_save_it() {
    let (history, text) = sample();
    let edited = format!("\u{feff}{}\r\n", text.replace('\n', " \r\n\r\n"));
    for text in [&text, &edited, text.trim_end()] {
        assert_eq!(History::read(text.as_bytes()).unwrap(), history);
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let (_, text) = sample();
    let cases = [
        ("\"zoosim_history\":1", "\"zoosim_history\":2", "line 1: the format has version 2"),
        ("history\":1", "history\":\"1\"", "line 1: `zoosim_history` is \"1\", not a whole number"),
        (&text, &text.replace('\n', "\r"), "line 1: lines end in CR alone"),
        ("zoosim_history", "history", "line 1: expected a header"),
        ("enforce_quota", "quota", "line 1: unknown field `quota`"),
        ("addWatch", "watch", "line 6: unknown variant `watch`"),
        (
            "\"connection\":1,\"connected",
            "\"connection\":9,\"connected",
            "line 3: connection 9 was never",
        ),
        ("\"time_ns\":2000000", "\"time_ns\":0", "line 4: `time_ns` goes back"),
        ("\"transactions\":3", "\"transactions\":4", "line 14: the header announces 4"),
        (&text, "", "line 1: the file is empty"),
    ];
    for (old, new, expected) in cases {
        let error = History::read(text.replacen(old, new, 1).as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}
