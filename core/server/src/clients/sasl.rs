//! The server's side of SASL DIGEST-MD5 (RFC 2831), for authentication only.

use std::collections::BTreeMap;

use md5::{Digest, Md5};

const REALM: &str = "zk-sasl-md5";
/// The RFC's limit on a client's response.
const MAX_RESPONSE: usize = 4096;

/// A challenge that has been sent and awaits its response.
pub struct Challenge {
    nonce: String,
}

pub struct Login {
    pub user: String,
    /// Proves to the client that the server knows the password too.
    pub proof: String,
}

impl Challenge {
    pub fn new(random: [u8; 24]) -> Challenge {
        Challenge { nonce: hex(&random) }
    }

    pub fn token(&self) -> String {
        let nonce = &self.nonce;
        format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#)
    }

    /// The login, if the response proves that the client has a listed user's password.
    pub fn verify(self, response: &[u8], users: &BTreeMap<String, String>) -> Option<Login> {
        if response.len() >= MAX_RESPONSE {
            return None;
        }
        let fields = directives(str::from_utf8(response).ok()?)?;
        let field = |name: &str| fields.get(name).map(String::as_str);
        let (user, cnonce, uri) = (field("username")?, field("cnonce")?, field("digest-uri")?);
        let authzid = field("authzid");
        let as_offered = field("nonce")? == self.nonce
            && field("nc")? == "00000001"
            && field("qop").is_none_or(|qop| qop == "auth")
            && authzid.is_none_or(|other| other == user);
        let password = users.get(user).filter(|_| as_offered)?;

        let (nonce, realm) = (&self.nonce, field("realm").unwrap_or_default());
        let secret = Md5::digest([user, realm, password].map(latin1_if_possible).join(&b':'));
        let mut a1 = [&secret[..], nonce.as_bytes(), cnonce.as_bytes()].join(&b':');
        a1.extend(authzid.iter().flat_map(|id| [b":", id.as_bytes()].concat()));
        let a1 = hex(&Md5::digest(a1));
        let sign = |method: &str| {
            let a2 = hex(&Md5::digest(format!("{method}:{uri}")));
            hex(&Md5::digest(format!("{a1}:{nonce}:00000001:{cnonce}:auth:{a2}")))
        };
        // Each nonce allows one attempt, so the time that this comparison takes tells nothing.
        (field("response")? == sign("AUTHENTICATE"))
            .then(|| Login { user: user.into(), proof: format!("rspauth={}", sign("")) })
    }
}

/// Parses `name=value, name="quoted \"value\""`. A name may come only once.
fn directives(mut text: &str) -> Option<BTreeMap<String, String>> {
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

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exchange in section 4 of the RFC.
    const RESPONSE: &str = r#"charset=utf-8,username="chris",realm="elwood.innosoft.com",
        nonce="OA6MG9tEQGm2hh",nc=00000001,cnonce="OA6MHXh6VqTrRk",
        digest-uri="imap/elwood.innosoft.com",response=d388dad90d4bbd760a152321f2143af7,qop=auth"#;

    fn verify(nonce: &str, response: &str, password: &str) -> Option<(String, String)> {
        let users = BTreeMap::from([("chris".into(), password.into())]);
        let login = Challenge { nonce: nonce.into() }.verify(response.as_bytes(), &users)?;
        Some((login.user, login.proof))
    }

    #[test]
    fn the_exchange_of_the_rfc_logs_in() {
        let proof = "rspauth=ea40f60335c427b5527b84dbabcdfffd";
        assert_eq!(
            verify("OA6MG9tEQGm2hh", RESPONSE, "secret"),
            Some(("chris".into(), proof.into()))
        );
    }

    #[test]
    fn a_wrong_password_a_replay_or_a_broken_response_does_not() {
        assert_eq!(verify("OA6MG9tEQGm2hh", RESPONSE, "other"), None);
        assert_eq!(verify("another nonce", RESPONSE, "secret"), None);
        for broken in [&RESPONSE[..30], &format!("{RESPONSE},username=root"), ""] {
            assert_eq!(verify("OA6MG9tEQGm2hh", broken, "secret"), None);
        }
    }
}
