//! Why a call failed, and so what is known of its outcome.

use zoosim_wire::ErrorCode;
use zoosim_wire::path::BadPath;

use crate::Ending;
use crate::recipes::RecipeError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// After [`ConnectionLoss`](Self::ConnectionLoss) and [`TimedOut`](Self::TimedOut), a write may or
/// may not have taken effect. After any other error it has not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The session may still be alive. The client goes on looking for a server.
    #[error("the connection was lost, and the outcome is unknown")]
    ConnectionLoss,
    /// From [`Client::timeout`](crate::Client::timeout).
    #[error("the time ran out, and the outcome is unknown")]
    TimedOut,
    /// The session's ephemeral nodes and watches are gone, and every further call fails.
    /// [`Client::new_session`](crate::Client::new_session) starts another.
    #[error("the session expired")]
    SessionExpired,
    #[error("the session was closed")]
    Closed,
    /// This ends the session.
    #[error("the server refused a login")]
    AuthFailed,
    #[error("the server refused the request: {0}")]
    Refused(ErrorCode),
    /// `step` counts from 0. No step of the multi took effect.
    #[error("the server refused step {step} of the multi: {code}")]
    StepRefused { step: usize, code: ErrorCode },
    #[error(transparent)]
    BadPath(#[from] BadPath),
    /// It was not sent, since a server would answer by dropping the connection.
    #[error("the request has {size} bytes, and servers take at most {limit}")]
    TooLarge { size: usize, limit: usize },
    /// A one-shot watch was asked for a second change.
    #[error("the watch has fired already")]
    WatchSpent,
    #[error(transparent)]
    Recipe(#[from] RecipeError),
}

impl Error {
    /// The server's reason, if it refused a request or a step of a multi.
    pub fn code(self) -> Option<ErrorCode> {
        match self {
            Error::Refused(code) | Error::StepRefused { code, .. } => Some(code),
            _ => None,
        }
    }

    /// Whether a write that failed so may have taken effect.
    pub fn is_outcome_unknown(self) -> bool {
        matches!(self, Error::ConnectionLoss | Error::TimedOut)
    }

    /// Whether every further call in this session will fail too.
    pub fn is_session_over(self) -> bool {
        matches!(self, Error::SessionExpired | Error::Closed | Error::AuthFailed)
    }
}

impl From<ErrorCode> for Error {
    fn from(code: ErrorCode) -> Error {
        match code {
            // A server that says that the session has moved drops the connection next.
            ErrorCode::ConnectionLoss | ErrorCode::SessionMoved => Error::ConnectionLoss,
            ErrorCode::SessionExpired => Error::SessionExpired,
            ErrorCode::AuthFailed => Error::AuthFailed,
            code => Error::Refused(code),
        }
    }
}

impl From<Ending> for Error {
    fn from(ending: Ending) -> Error {
        match ending {
            Ending::Closed => Error::Closed,
            Ending::Expired => Error::SessionExpired,
            Ending::AuthFailed => Error::AuthFailed,
        }
    }
}
