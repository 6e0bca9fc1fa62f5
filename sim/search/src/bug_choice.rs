//! The value of `--bug`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use zoosim_server::hooks::Bug;

use crate::input::suggest;

/// A known bug or, written `none`, no bug at all. Either overrides what a failure file says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
pub struct BugChoice(pub Option<Bug>);

impl BugChoice {
    pub fn id(self) -> &'static str {
        self.0.map_or("none", Bug::id)
    }
}

impl FromStr for BugChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<BugChoice, String> {
        let choices = Bug::ALL.iter().copied().map(Some).chain([None]).map(BugChoice);
        choices.clone().find(|choice| choice.id().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let hint = suggest(text, choices.map(BugChoice::id));
            format!("there is no such bug; `zoosim list bugs` names them.{hint}")
        })
    }
}

impl From<BugChoice> for &'static str {
    fn from(choice: BugChoice) -> &'static str {
        choice.id()
    }
}

impl TryFrom<String> for BugChoice {
    type Error = String;

    fn try_from(text: String) -> Result<BugChoice, String> {
        text.parse()
    }
}
