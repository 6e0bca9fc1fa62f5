//! The auth and sasl requests. Both concern only the connection, and a failure closes it.

use rand::RngExt;
use zoosim_wire::{ErrorCode, OpCode, Put, Raw, Request, Zxid};

use super::conn::{Close, Conn};
use super::read::reply;
use super::sasl::Challenge;
use crate::access::{DIGEST, IP, SASL, X509};
use crate::config::Config;
use crate::env::Env;

impl Conn {
    pub(super) fn log_in<H>(
        &mut self,
        env: &mut Env<H>,
        xid: i32,
        opcode: OpCode,
        body: &[u8],
    ) -> Result<(), Close> {
        let result = match Request::decode(opcode, body) {
            Ok(Request::Auth { scheme, credentials }) => {
                self.auth(&env.config, scheme, credentials).map(|()| None)
            }
            Ok(Request::Sasl { token }) => self.sasl(env, token.unwrap_or_default()),
            _ => Err(ErrorCode::MarshallingError),
        };
        let failed = result.is_err();
        reply(env.net.out(self.id), xid, Zxid::ZERO, |out| {
            let token = result?;
            if opcode == OpCode::Sasl {
                out.write_buf(token.as_ref().map(String::as_bytes));
            }
            Ok(())
        });
        if failed {
            env.counters.logins_failed += 1;
            tracing::warn!(client = %self.address, "a login failed");
            return Err(Close("its login failed"));
        }
        Ok(())
    }

    /// Refuses the request if the server asks for a login that the connection lacks.
    #[inline]
    pub(super) fn require_login<H>(&self, env: &mut Env<H>, xid: i32) -> Result<(), Close> {
        if self.identity.who().meets(&env.config.required_auth) {
            return Ok(());
        }
        reply(env.net.out(self.id), xid, Zxid::ZERO, |_| Err(ErrorCode::SessionClosedRequireAuth));
        Err(Close("it has not logged in"))
    }

    fn auth(
        &mut self,
        config: &Config,
        scheme: Raw<'_>,
        credentials: Raw<'_>,
    ) -> Result<(), ErrorCode> {
        match (scheme, credentials) {
            (Some(DIGEST), Some(credentials)) => self.identity.add_digest(credentials, config),
            // The connection has had these from the start, or never will.
            (Some(scheme @ (IP | X509)), _) if self.identity.who().has_scheme(scheme) => Ok(()),
            _ => Err(ErrorCode::AuthFailed),
        }
    }

    /// Returns the token to send back, which is null if SASL is not set up.
    fn sasl<H>(&mut self, env: &mut Env<H>, token: &[u8]) -> Result<Option<String>, ErrorCode> {
        let Some(users) = &env.config.sasl_users else { return Ok(None) };
        let Some(challenge) = self.challenge.take() else {
            return Ok(Some(self.challenge.insert(Challenge::new(env.rng.random())).token()));
        };
        let Some(login) = challenge.verify(token, users) else {
            let required = env.config.required_auth.iter().any(|scheme| scheme.as_bytes() == SASL);
            return Err(if required {
                ErrorCode::SessionClosedRequireAuth
            } else {
                ErrorCode::AuthFailed
            });
        };
        self.identity.add_sasl(&login.user, &env.config)?;
        Ok(Some(login.proof))
    }
}
