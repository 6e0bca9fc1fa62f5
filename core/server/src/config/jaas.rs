//! The users for SASL DIGEST-MD5, from a JAAS file: `Section { Module flag key="value" ...; };`.
//! No message quotes the file, since a stray word may be a password.

use std::collections::BTreeMap;

use super::error::{ConfigError, ensure, fail};

const DIGEST_MODULE: &str = "org.apache.zookeeper.server.auth.DigestLoginModule";

#[derive(PartialEq)]
enum Token {
    Text(String),
    Mark(char),
    End,
}

/// The users of `section`, or `None` if the file has no such section.
pub(super) fn users(
    name: &str,
    bytes: &[u8],
    section: &str,
) -> Result<Option<BTreeMap<String, String>>, ConfigError> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let mut reader = Reader { rest: &text };
    reader.file(section).map_err(|error| {
        let line = 1 + text[..text.len() - reader.rest.len()].matches('\n').count();
        error.at(format_args!("{name}:{line}"))
    })
}

struct Reader<'a> {
    rest: &'a str,
}

impl Reader<'_> {
    fn file(&mut self, wanted: &str) -> Result<Option<BTreeMap<String, String>>, ConfigError> {
        let mut found = None;
        loop {
            let section = match self.token()? {
                Token::End => return Ok(found),
                Token::Mark(';') => continue,
                Token::Text(section) => section,
                Token::Mark(_) => fail!("expected the name of a section"),
            };
            self.expect('{')?;
            let ours = section.eq_ignore_ascii_case(wanted);
            let mut users = BTreeMap::new();
            while let Some(module) = self.text_before('}')? {
                ensure!(
                    !ours || module.eq_ignore_ascii_case(DIGEST_MODULE),
                    "only {DIGEST_MODULE} is supported; Kerberos and other login modules are not"
                );
                self.module(&mut users)?;
            }
            if ours {
                ensure!(found.replace(users).is_none(), "there are two {wanted} sections");
            }
        }
    }

    fn module(&mut self, users: &mut BTreeMap<String, String>) -> Result<(), ConfigError> {
        ensure!(matches!(self.token()?, Token::Text(_)), "expected a flag such as required");
        while let Some(key) = self.text_before(';')? {
            self.expect('=')?;
            let Token::Text(value) = self.token()? else { fail!("expected a value after '='") };
            users.extend(key.strip_prefix("user_").map(|user| (user.into(), value)));
        }
        Ok(())
    }

    fn text_before(&mut self, end: char) -> Result<Option<String>, ConfigError> {
        match self.token()? {
            Token::Text(text) => Ok(Some(text)),
            Token::Mark(mark) if mark == end => Ok(None),
            _ => fail!("expected {end:?}"),
        }
    }

    fn expect(&mut self, mark: char) -> Result<(), ConfigError> {
        ensure!(self.token()? == Token::Mark(mark), "expected {mark:?}");
        Ok(())
    }

    fn token(&mut self) -> Result<Token, ConfigError> {
        self.skip_blanks_and_comments()?;
        let is_word = |c: char| c.is_alphanumeric() || "._-$*@".contains(c);
        let mut chars = self.rest.chars();
        let token = match chars.next() {
            None => Token::End,
            Some(quote @ ('"' | '\'')) => Token::Text(quoted(&mut chars, quote)?),
            Some(first) if is_word(first) => {
                chars = self.rest.trim_start_matches(is_word).chars();
                Token::Text(self.rest[..self.rest.len() - chars.as_str().len()].into())
            }
            Some(mark) => Token::Mark(mark),
        };
        self.rest = chars.as_str();
        Ok(token)
    }

    fn skip_blanks_and_comments(&mut self) -> Result<(), ConfigError> {
        loop {
            self.rest = self.rest.trim_start();
            if let Some(comment) = self.rest.strip_prefix("/*") {
                let Some((_, rest)) = comment.split_once("*/") else { fail!("expected */") };
                self.rest = rest;
            } else if self.rest.starts_with("//") {
                self.rest = self.rest.trim_start_matches(|c| c != '\n' && c != '\r');
            } else {
                return Ok(());
            }
        }
    }
}

fn quoted(chars: &mut std::str::Chars<'_>, quote: char) -> Result<String, ConfigError> {
    let mut text = String::new();
    loop {
        match chars.next() {
            None | Some('\n' | '\r') => fail!("expected a closing {quote}"),
            Some('\\') => text.extend(chars.next().map(|escaped| match escaped {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            })),
            Some(end) if end == quote => break,
            Some(other) => text.push(other),
        }
    }
    // Java would fill in a system property here. Taken as it stands, it is a guessable password.
    ensure!(!text.contains("${"), "${{...}} is not expanded: write the value itself");
    Ok(text)
}
