//! A history file is refused, or is checked and can be written again.

use zoosim_check::{History, check};

pub fn run(input: &[u8]) {
    let Ok(history) = History::read(input) else { return };
    check(&history);
    let mut again = Vec::new();
    history.write(&mut again).expect("memory takes it");
    assert_eq!(History::read(&again[..]).expect("it reads back").records, history.records);
}
