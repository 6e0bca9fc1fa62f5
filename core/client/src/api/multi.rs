//! Several operations in one request.

use bytes::Bytes;
use zoosim_wire::{ErrorCode, OpResult, Reply, Request, Response, Stat};

use super::call::{bytes, text, unpack};
use super::nodes::{or_any, sorted};
use super::{Call, Client, CreateOptions, Error, Result};

/// A step of [`Client::multi`]. Each takes what the client's operation of that name takes.
#[derive(Clone, Debug)]
pub struct Op(Request);

impl Op {
    pub fn create(path: &str, data: impl AsRef<[u8]>, options: impl Into<CreateOptions>) -> Op {
        Op(options.into().request(path, data.as_ref()))
    }

    pub fn delete(path: &str, version: impl Into<Option<i32>>) -> Op {
        Op(Request::Delete { path: path.into(), version: or_any(version) })
    }

    pub fn set(path: &str, data: impl AsRef<[u8]>, version: impl Into<Option<i32>>) -> Op {
        let (path, data, version) = (path.into(), data.as_ref().into(), or_any(version));
        Op(Request::SetData { path, data, version })
    }

    /// Changes nothing, but fails unless the node exists with this version.
    pub fn check(path: &str, version: impl Into<Option<i32>>) -> Op {
        Op(Request::Check { path: path.into(), version: or_any(version) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpOutcome {
    Created {
        path: String,
        /// Apache ZooKeeper 3.8 gives none here.
        stat: Option<Stat>,
    },
    Set(Stat),
    /// Of a delete or a check.
    Done,
}

/// A step of [`Client::multi_read`].
#[derive(Clone, Debug)]
pub struct Read(Request);

impl Read {
    pub fn get(path: &str) -> Read {
        Read(Request::GetData { path: path.into(), watch: false })
    }

    pub fn children(path: &str) -> Read {
        Read(Request::GetChildren { path: path.into(), watch: false, stat: false })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadOutcome {
    Data(Bytes, Stat),
    /// Sorted.
    Children(Vec<String>),
}

/// Several operations in one request.
impl Client {
    /// Does all of the steps in one transaction, or fails with [`Error::StepRefused`] and does none.
    pub fn multi(&self, ops: impl IntoIterator<Item = Op>) -> Call<Vec<OpOutcome>> {
        let ops = ops.into_iter().map(|op| op.0).collect();
        self.call(Request::Multi { ops }, |reply| {
            if let Some((step, code)) = reply.result.as_ref().ok().and_then(Response::failed_step) {
                return Err(match code.into() {
                    Error::Refused(code) => Error::StepRefused { step, code },
                    of_the_session => of_the_session,
                });
            }
            let outcomes = steps(reply)?.map(|step| match step? {
                Response::Created { path, stat } => {
                    Ok(OpOutcome::Created { path: text(&path), stat: Some(stat) })
                }
                Response::Path(path) => Ok(OpOutcome::Created { path: text(&path), stat: None }),
                Response::Stat(stat) => Ok(OpOutcome::Set(stat)),
                Response::Empty => Ok(OpOutcome::Done),
                _ => Err(ErrorCode::MarshallingError.into()),
            });
            outcomes.collect()
        })
    }

    /// Reads several nodes in one round trip. Each read succeeds or fails by itself.
    pub fn multi_read(
        &self,
        reads: impl IntoIterator<Item = Read>,
    ) -> Call<Vec<Result<ReadOutcome>>> {
        let ops = reads.into_iter().map(|read| read.0).collect();
        self.call(Request::MultiRead { ops }, |reply| {
            let outcomes = steps(reply)?.map(|step| match step? {
                Response::Data { data, stat } => Ok(ReadOutcome::Data(bytes(data), stat)),
                Response::Children { names, .. } => Ok(ReadOutcome::Children(sorted(&names))),
                _ => Err(ErrorCode::MarshallingError.into()),
            });
            Ok(outcomes.collect())
        })
    }
}

fn steps(reply: Reply) -> Result<impl Iterator<Item = Result<Response>>> {
    let results: Result<_> = unpack!(Response::Multi(results) => results)(reply);
    Ok(results?.into_iter().map(|result| match result {
        OpResult::Ok(_, response) => Ok(response),
        OpResult::Err(code) => Err(code.into()),
    }))
}
