//! The client's side of SASL DIGEST-MD5, which it goes through on each new connection.

use std::fmt;

use zoosim_wire::Container;
use zoosim_wire::sasl::{Exchange, directives};

/// What Apache's server expects.
const URI: &str = "zookeeper/zk-sasl-md5";

/// A user of the servers' JAAS file.
#[derive(Clone)]
pub struct SaslLogin {
    pub user: String,
    pub password: String,
}

impl fmt::Debug for SaslLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SaslLogin").field("user", &self.user).finish_non_exhaustive()
    }
}

/// What the client waits for.
#[derive(Debug)]
pub enum Awaited {
    Challenge,
    Proof(String),
}

impl SaslLogin {
    /// The token that answers `challenge`, and the proof that the server must then give.
    pub fn respond(&self, challenge: impl Container, random: u128) -> Option<(String, String)> {
        let fields = directives(challenge.text()?)?;
        let (nonce, realm) = (fields.get("nonce")?, fields.get("realm").map_or("", String::as_str));
        let (SaslLogin { user, password }, cnonce) = (self, &format!("{random:032x}"));
        let exchange = Exchange { user, realm, password, nonce, cnonce, uri: URI, authzid: None };
        let [user, realm, nonce] =
            [user, realm, nonce].map(|text| text.replace('\\', "\\\\").replace('"', "\\\""));
        let token = format!(
            "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc=00000001,\
             cnonce=\"{cnonce}\",digest-uri=\"{URI}\",response={},qop=auth",
            exchange.response()
        );
        Some((token, exchange.proof()))
    }
}
