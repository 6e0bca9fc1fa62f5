//! Keeps web pages from using a browser to reach a port that only trusted programs should.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::Caller;

/// The host names that a request may be addressed to, beside `localhost` and IP addresses.
///
/// A page can point its own name at this machine, and its requests then count as same-site. Only
/// their `Host` gives them away.
#[derive(Clone)]
pub struct Names {
    allowed: Arc<[String]>,
    /// How the operator adds one.
    setting: &'static str,
}

impl Names {
    pub fn new(allowed: impl IntoIterator<Item = String>, setting: &'static str) -> Names {
        Names { allowed: allowed.into_iter().chain(["localhost".into()]).collect(), setting }
    }

    /// Middleware that checks every request.
    pub async fn everywhere(State(names): State<Names>, request: Request, next: Next) -> Response {
        // A browser always sends the header.
        if request.headers().get(header::HOST).is_none_or(|host| names.allow(host.as_bytes())) {
            return next.run(request).await;
        }
        let hint = format!("this host name is not allowed: add it to {}\n", names.setting);
        (StatusCode::FORBIDDEN, hint).into_response()
    }

    /// Middleware that lets a port which the operator opened to the network go by any name.
    pub async fn on_loopback(names: State<Names>, request: Request, next: Next) -> Response {
        match request.extensions().get() {
            Some(Caller { reached_loopback: false }) => next.run(request).await,
            _ => Names::everywhere(names, request, next).await,
        }
    }

    fn allow(&self, host: &[u8]) -> bool {
        Authority::try_from(host).is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
            name.parse::<IpAddr>().is_ok()
                || self.allowed.iter().any(|own| own == "*" || own.eq_ignore_ascii_case(name))
        })
    }
}

/// Middleware that refuses what a browser sends on behalf of another site.
pub async fn same_site(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let site = headers.get("sec-fetch-site");
    if headers.contains_key(header::ORIGIN)
        || site.is_some_and(|site| site != "none" && site != "same-origin")
    {
        return (StatusCode::FORBIDDEN, "requests from other web sites are refused\n")
            .into_response();
    }
    next.run(request).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_and_listed_names_pass() {
        let names = Names::new(["zk1.example".into()], "");
        for host in ["127.0.0.1:8080", "[::1]:80", "LOCALHOST", "zk1.example.:1", "192.0.2.1"] {
            assert!(names.allow(host.as_bytes()), "{host}");
        }
        for host in ["example", "localhost.example", "127.0.0.1.example:8080", "", "a b"] {
            assert!(!names.allow(host.as_bytes()), "{host}");
        }
        assert!(Names::new(["*".into()], "").allow(b"example"));
    }
}
