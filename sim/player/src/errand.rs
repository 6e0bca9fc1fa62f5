//! The clients that end a run. Unlike a plan, an errand goes on until it has succeeded.

use std::collections::VecDeque;
use std::time::Duration;

use zoosim_scenarios::{Action, Step};
use zoosim_wire::{
    ANY_VERSION, Blob, Container, ErrorCode, Raw, Reply, Request, Response, WatchMode, path,
};

const ROOT: Blob = Blob::from_static("/");
const RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Errand {
    /// No errand: the client follows its plan.
    Plan,
    Write,
    Idle,
    ReadTree,
    WatchTree,
}

impl Errand {
    pub fn ends_with_its_steps(self) -> bool {
        matches!(self, Errand::Write | Errand::ReadTree)
    }

    /// Begins, or begins again.
    pub fn start(self, at: Duration, steps: &mut VecDeque<Step>) {
        steps.clear();
        let mut send = |request| steps.push_back(Step::new(at, Action::Send(request)));
        match self {
            Errand::Plan => {}
            Errand::Write => {
                send(Request::SetData { path: ROOT, data: "probe".into(), version: ANY_VERSION });
            }
            Errand::Idle => send(Request::Exists { path: ROOT, watch: false }),
            Errand::WatchTree => send(Request::AddWatch { path: ROOT, mode: WatchMode::Recursive }),
            Errand::ReadTree => {
                send(Request::Sync { path: ROOT });
                send(Request::GetData { path: ROOT, watch: false });
            }
        }
    }

    pub fn answered(
        self,
        now: Duration,
        path: &Blob,
        reply: &Reply<Raw<'_>>,
        steps: &mut VecDeque<Step>,
    ) {
        let mut send = |request| steps.push_back(Step::new(now, Action::Send(request)));
        match &reply.result {
            Ok(Response::Data { stat, .. }) => {
                if stat.num_children != 0 {
                    send(Request::GetChildren { path: path.clone(), watch: false, stat: false });
                }
                if stat.aversion != 0 {
                    send(Request::GetAcl { path: path.clone() });
                }
            }
            Ok(Response::Children { names, .. }) => {
                // Servers list children in no set order.
                let mut names: Vec<_> = names.iter().flatten().collect();
                names.sort_unstable();
                for name in names {
                    send(Request::GetData {
                        path: path::join(path.bytes(), name).into(),
                        watch: false,
                    });
                }
            }
            // The reaper may take a node between the listing and the read.
            Ok(_) | Err(ErrorCode::NoNode) => {}
            Err(_) => self.start(now + RETRY, steps),
        }
    }
}
