//! One client's work, as data. Any step can be dropped or moved, and what is left still runs.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zoosim_wire::Request;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientPlan {
    pub id: u32,
    /// The server that it dials first. If there is no such server, the first there is.
    pub server: u64,
    /// The session timeout that it asks for.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// How many requests it keeps in flight at most.
    pub window: usize,
    /// Whether it accepts a server in read-only mode.
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// `user:password` for each digest login.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logins: Vec<String>,
    /// Taken in order. A client with no session opens one when its next step is due.
    pub steps: Vec<Step>,
}

impl Default for ClientPlan {
    fn default() -> ClientPlan {
        ClientPlan {
            id: 1,
            server: 1,
            timeout: Duration::from_secs(10),
            window: 32,
            read_only: false,
            logins: Vec::new(),
            steps: Vec::new(),
        }
    }
}

impl ClientPlan {
    /// The number of steps that send a request.
    pub fn ops(&self) -> usize {
        self.steps.iter().filter(|step| step.action.request().is_some()).count()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// Not before this time since the run began; later if the client is not connected by then.
    #[serde(with = "humantime_serde")]
    pub at: Duration,
    /// Not before all earlier requests have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait: bool,
    #[serde(flatten)]
    pub action: Action,
    /// The data that it writes is filled up with dots to this many bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pad: u16,
}

impl Step {
    pub fn new(at: Duration, action: Action) -> Step {
        Step { at, wait: false, action, pad: 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    /// A delete of `/a/s-*` means the oldest sequential node that this client made as `/a/s-`.
    Send(Request),
    /// Sends the request with the versions that this client last saw, where it has seen any.
    Cas(Request),
    /// Drops the connection and resumes the session at server `to`, or else the next one.
    Hop {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<u64>,
        /// The last requests, and the close, reach the old server this much later.
        #[serde(default, with = "humantime_serde", skip_serializing_if = "is_default")]
        linger: Duration,
    },
    /// Sends nothing, not even pings, until this long after the step's time.
    Silence(#[serde(with = "humantime_serde")] Duration),
    /// Drops the connection and forgets the session, as a crashed process does.
    Abandon {},
}

impl Action {
    pub fn request(&self) -> Option<&Request> {
        match self {
            Action::Send(request) | Action::Cas(request) => Some(request),
            _ => None,
        }
    }

    pub fn request_mut(&mut self) -> Option<&mut Request> {
        match self {
            Action::Send(request) | Action::Cas(request) => Some(request),
            _ => None,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Action::Send(request) => request.fmt(f),
            Action::Cas(request) => write!(f, "{request}, with the versions last seen"),
            Action::Hop { to: Some(server), .. } => write!(f, "hop to server {server}"),
            Action::Hop { to: None, .. } => f.write_str("hop to the next server"),
            Action::Silence(span) => write!(f, "fall silent for {span:?}"),
            Action::Abandon {} => f.write_str("abandon the session"),
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
