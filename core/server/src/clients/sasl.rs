//! The server's side of SASL DIGEST-MD5 (RFC 2831), for authentication only.

use std::collections::BTreeMap;

use zoosim_wire::sasl::{Exchange, directives, hex};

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
        let exchange = Exchange { user, realm, password, nonce, cnonce, uri, authzid };
        // Each nonce allows one attempt, so the time that this comparison takes tells nothing.
        (field("response")? == exchange.response())
            .then(|| Login { user: user.into(), proof: exchange.proof() })
    }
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
