//! What to watch, how often, and where to publish.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;
use std::time::Duration;

use zoosim_client::Connector;
use zoosim_http::Names;

use crate::publish::plain_segment;

/// Of servers, and of paths with jobs.
const MAX_WATCHED: usize = 255;

pub struct Settings {
    pub hosts: Vec<Endpoint>,
    pub every: Duration,
    /// For one collection.
    pub timeout: Duration,
    pub listen: Endpoint,
    /// Names of this machine, by which the status page may be asked for.
    pub allowed_hosts: Vec<String>,
    pub graphite: Option<Endpoint>,
    pub prefix: Prefix,
    pub jobs: Vec<JobPath>,
    /// A digest login for reading the jobs: `user:password`.
    pub login: Option<String>,
    pub stop_after: Option<Duration>,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), String> {
        let sane = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
        if !sane.contains(&self.every) || !sane.contains(&self.timeout) {
            return Err("--every and --timeout must be from 10ms to 24h".into());
        }
        let hosts: Vec<_> = self.hosts.iter().map(Endpoint::to_string).collect();
        let paths: Vec<_> = self.jobs.iter().map(JobPath::to_string).collect();
        for (flag, names) in [("--hosts", hosts), ("--jobs", paths)] {
            if names.len() > MAX_WATCHED {
                return Err(format!("{flag} takes at most {MAX_WATCHED}"));
            }
            let mut seen = BTreeMap::new();
            for name in &names {
                if let Some(other) = seen.insert(plain_segment(name), name) {
                    return Err(format!(
                        "{flag}: {other} and {name} would be published under one name"
                    ));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn names(&self) -> Names {
        Names::new(self.allowed_hosts.iter().chain([&self.listen.host]).cloned(), "--allow-host")
    }

    pub(crate) fn connector(&self) -> Connector {
        let hosts: Vec<_> = self.hosts.iter().map(Endpoint::to_string).collect();
        let connector = Connector::new(&hosts.join(",")).session_timeout(self.timeout);
        self.login.iter().fold(connector, |connector, login| connector.auth("digest", login))
    }
}

/// A host and a port. A name is looked up again for each connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    host: String,
    port: u16,
}

impl Endpoint {
    /// `HOST`, `HOST:PORT`, or either with an IPv6 address in brackets.
    pub fn parse(text: &str, usual_port: u16) -> Result<Endpoint, String> {
        let text = text.trim();
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()),
            None => (text, Some(usual_port)),
        };
        let is_name = |name: &&str| {
            (1..=200).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let host =
            bracketed.filter(|ip| ip.parse::<Ipv6Addr>().is_ok()).or(Some(host).filter(is_name));
        let endpoint =
            host.zip(port).map(|(host, port)| Endpoint { host: host.to_ascii_lowercase(), port });
        endpoint.ok_or("expected HOST or HOST:PORT, with an IPv6 address in brackets".into())
    }

    pub(crate) fn pair(&self) -> (&str, u16) {
        (&self.host, self.port)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{open}{}{close}:{}", self.host, self.port)
    }
}

/// What each Graphite path begins with.
#[derive(Clone, Debug)]
pub struct Prefix(pub(crate) String);

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Prefix, Self::Err> {
        let is_word = |word: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_valid = text.len() <= 200 && text.split('.').all(is_word);
        is_valid
            .then(|| Prefix(text.into()))
            .ok_or("expected words of letters, digits, - and _, joined by dots")
    }
}

/// The nodes whose children are jobs. A segment `*` stands for any name.
#[derive(Clone, Debug)]
pub struct JobPath(String);

impl JobPath {
    /// From the root down, with a last `*` for the jobs themselves.
    pub(crate) fn segments(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').filter(|segment| !segment.is_empty()).chain(["*"])
    }

    /// The deepest node that has every job below it.
    pub(crate) fn root(&self) -> String {
        format!(
            "/{}",
            self.segments().take_while(|&segment| segment != "*").collect::<Vec<_>>().join("/")
        )
    }

    pub(crate) fn is_job(&self, path: &str) -> bool {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        let fits =
            |segment: &str| names.next().is_some_and(|name| segment == "*" || segment == name);
        self.segments().all(fits) && names.next().is_none()
    }
}

impl FromStr for JobPath {
    type Err = String;

    fn from_str(text: &str) -> Result<JobPath, String> {
        let path = text.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or(text);
        zoosim_wire::path::validate(path.as_bytes()).map_err(|error| error.to_string())?;
        if path.len() > 200
            || path.split('/').any(|segment| segment != "*" && segment.contains('*'))
        {
            return Err("expected at most 200 bytes, with * only as a whole segment".into());
        }
        Ok(JobPath(path.into()))
    }
}

impl fmt::Display for JobPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_may_leave_out_its_port() {
        for (text, shown) in
            [(" ZK1 ", "zk1:7"), ("a.b:1", "a.b:1"), ("[::1]", "[::1]:7"), ("[::1]:2", "[::1]:2")]
        {
            assert_eq!(Endpoint::parse(text, 7).unwrap().to_string(), shown);
        }
        for text in ["", ":1", "a:", "a:70000", "::1", "[a]:1", "a b", "a:1/chroot"] {
            assert!(Endpoint::parse(text, 7).is_err(), "{text}");
        }
    }

    #[test]
    fn jobs_are_the_children_of_what_the_path_matches() {
        let path: JobPath = "/a/*/queue/".parse().unwrap();
        assert_eq!(path.root(), "/a");
        assert!(path.is_job("/a/x/queue/1"));
        for other in ["/a/x/queue", "/a/x/other/1", "/a/x/queue/1/part", "/b/x/queue/1"] {
            assert!(!path.is_job(other), "{other}");
        }
        assert!("/".parse::<JobPath>().unwrap().is_job("/1"));
        assert!(["a", "/a*", "/a//b"].iter().all(|text| text.parse::<JobPath>().is_err()));
    }
}
