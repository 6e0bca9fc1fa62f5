//! What both sides of SASL DIGEST-MD5 (RFC 2831) compute, for authentication only.

use std::collections::BTreeMap;

use md5::{Digest, Md5};

/// All that goes into the signatures of one login.
pub struct Exchange<'a> {
    pub user: &'a str,
    pub realm: &'a str,
    pub password: &'a str,
    pub nonce: &'a str,
    pub cnonce: &'a str,
    pub uri: &'a str,
    pub authzid: Option<&'a str>,
}

impl Exchange<'_> {
    /// Shows that the client knows the password.
    pub fn response(&self) -> String {
        self.sign("AUTHENTICATE")
    }

    /// The server's last token, which shows that it knows the password too.
    pub fn proof(&self) -> String {
        format!("rspauth={}", self.sign(""))
    }

    fn sign(&self, method: &str) -> String {
        let Exchange { user, realm, password, nonce, cnonce, uri, authzid } = *self;
        let secret = Md5::digest([user, realm, password].map(latin1_if_possible).join(&b':'));
        let mut a1 = [&secret[..], nonce.as_bytes(), cnonce.as_bytes()].join(&b':');
        a1.extend(authzid.iter().flat_map(|id| [b":", id.as_bytes()].concat()));
        let (a1, a2) = (hex(&Md5::digest(a1)), hex(&Md5::digest(format!("{method}:{uri}"))));
        hex(&Md5::digest(format!("{a1}:{nonce}:00000001:{cnonce}:auth:{a2}")))
    }
}

/// Parses `name=value, name="quoted \"value\""`. A name may come only once.
pub fn directives(mut text: &str) -> Option<BTreeMap<String, String>> {
    let mut fields = BTreeMap::new();
    loop {
        text = text.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if text.is_empty() {
            return Some(fields);
        }
        let (name, rest) = text.split_once('=')?;
        let value;
        (value, text) = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => unquote(quoted)?,
            None => {
                let (value, rest) = rest.split_once(',').unwrap_or((rest, ""));
                (value.trim().into(), rest)
            }
        };
        if fields.insert(name.trim().to_ascii_lowercase(), value).is_some() {
            return None;
        }
    }
}

/// The text up to the closing quote, and what follows it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            other => value.push(other),
        }
    }
}

/// The RFC hashes text as ISO 8859-1 where that can hold it.
fn latin1_if_possible(text: &str) -> Vec<u8> {
    let latin1: Result<_, _> = text.chars().map(u8::try_from).collect();
    latin1.unwrap_or_else(|_| text.into())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
