//! Moves that read, write and watch nodes.

use zoosim_wire::{ANY_VERSION, Blob, Create, CreateMode, CreateOp, Request, WatchMode, WatchType};

use super::Script;
use super::dice::Choices;
use super::nodes::child;
use crate::{Action, Dice, Move};

/// No node of a run is written this often.
const WRONG_VERSION: i32 = 9_999_999;

impl Script<'_> {
    /// Creates most of the nodes as the run begins.
    pub(super) fn plant(&mut self) {
        for index in 0..self.nodes.len() {
            if index == 0 || !self.mix.has(Move::Create) || self.dice.percent(70) {
                let (path, _) = self.nodes.create(index);
                self.send_with(|script| script.create_at(path, CreateMode::Persistent));
            }
        }
    }

    pub(super) fn plant_folders(&mut self, count: usize) -> Vec<Blob> {
        let folders: Vec<Blob> = (1..=count).map(|n| format!("/folder-{n}").into()).collect();
        for folder in &folders {
            self.send_with(|script| script.create_at(folder.clone(), CreateMode::Persistent));
        }
        folders
    }

    pub(super) fn new_node(&mut self, path: Blob, mode: CreateMode) -> Create {
        let mut create = Create::new(path, self.value(), mode);
        if create.via == CreateOp::Create2 && self.dice.percent(30) {
            create.via = CreateOp::Create;
        }
        create
    }

    pub(super) fn create_at(&mut self, path: Blob, mode: CreateMode) -> Request {
        Request::Create(self.new_node(path, mode))
    }

    pub(super) fn create(&mut self) -> Request {
        let (path, _) = self.nodes.create(self.nodes.creatable(&mut self.dice));
        self.create_at(path, CreateMode::Persistent)
    }

    pub(super) fn delete(&mut self) -> Request {
        if self.mix.has(Move::Ephemeral) && self.dice.percent(20) {
            return Request::Delete { path: self.ephemeral_path(), version: ANY_VERSION };
        }
        let (path, should_work) = self.nodes.delete(self.nodes.deletable(&mut self.dice));
        let spared = !should_work && path == self.nodes.first() && self.dice.percent(90);
        Request::Delete { path, version: if spared { WRONG_VERSION } else { ANY_VERSION } }
    }

    pub(super) fn set_at(&mut self, path: Blob) -> Request {
        let data = match self.dice.below(100) {
            0 => Blob::NULL,
            1 => Blob::EMPTY,
            _ => self.value(),
        };
        Request::SetData { path, data, version: ANY_VERSION }
    }

    pub(super) fn set(&mut self) -> Request {
        let path = self.nodes.existing(&mut self.dice);
        self.set_at(path)
    }

    pub(super) fn cas(&mut self) {
        let path = self.nodes.existing(&mut self.dice);
        self.send(Request::GetData { path: path.clone(), watch: false });
        let write = match self.dice.below(8) {
            0 if self.mix.has(Move::Create) && path != self.nodes.first() => {
                Request::Delete { path, version: 0 }
            }
            1 | 2 => Request::Multi { ops: vec![Request::Check { path, version: 0 }, self.set()] },
            _ => Request::SetData { path, data: self.value(), version: 0 },
        };
        self.push(Action::Cas(write)).wait = true;
    }

    fn sequential_under(&mut self, parent: &Blob) -> Request {
        self.create_at(child(parent, "s-"), CreateMode::Sequential)
    }

    fn sequential(&mut self) -> Request {
        let parent = self.nodes.parent(&mut self.dice);
        self.sequential_under(&parent)
    }

    pub(super) fn enqueue_or_dequeue(&mut self) -> Request {
        if self.dice.percent(65) {
            return self.sequential();
        }
        let path = child(&self.nodes.parent(&mut self.dice), "s-*");
        Request::Delete { path, version: ANY_VERSION }
    }

    fn ephemeral_path(&mut self) -> Blob {
        child(&self.nodes.parent(&mut self.dice), self.dice.pick(&["e1", "e2", "e3"]))
    }

    pub(super) fn ephemeral(&mut self) -> Request {
        let (path, mode) = match self.dice.below(20) {
            0 => (child(&self.ephemeral_path(), "x"), CreateMode::Persistent),
            1 => (self.nodes.any(&mut self.dice), CreateMode::Ephemeral),
            2..10 => (self.ephemeral_path(), CreateMode::Ephemeral),
            _ => (child(&self.nodes.parent(&mut self.dice), "s-"), CreateMode::EphemeralSequential),
        };
        self.create_at(path, mode)
    }

    /// Any simple write that this seed uses.
    pub(super) fn write(&mut self) -> Request {
        match self.dice.below(8) {
            0 if self.mix.has(Move::Create) => self.create(),
            1 if self.mix.has(Move::Delete) => self.delete(),
            2 | 3 if self.mix.has(Move::Sequential) => self.sequential(),
            4 if self.mix.has(Move::Ephemeral) => self.ephemeral(),
            _ => self.set(),
        }
    }

    pub(super) fn multi(&mut self) -> Request {
        let mut ops = Vec::new();
        for _ in 0..self.dice.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 6]) {
            match self.dice.below(10) {
                0 => {
                    let path = self.nodes.existing(&mut self.dice);
                    ops.push(Request::Check { path, version: ANY_VERSION });
                }
                // Later steps that depend on earlier ones.
                1 => {
                    let path = child(&self.nodes.parent(&mut self.dice), "m");
                    ops.push(self.create_at(path.clone(), CreateMode::Persistent));
                    ops.push(self.set_at(path.clone()));
                    ops.push(Request::Delete { path, version: 1 });
                }
                2 => {
                    let index = self.nodes.deletable(&mut self.dice);
                    if let (path, true) = self.nodes.delete(index) {
                        self.nodes.create(index);
                        ops.push(Request::Delete { path: path.clone(), version: ANY_VERSION });
                        ops.push(self.create_at(path, CreateMode::Persistent));
                    }
                }
                _ => ops.push(self.write()),
            }
        }
        Request::Multi { ops }
    }

    /// What the multi undoes must not show in the writes around it.
    pub(super) fn failing_multi(&mut self) {
        let parent = self.nodes.parent(&mut self.dice);
        let touch = |script: &mut Self| match script.dice.below(3) {
            0 => script.set(),
            _ => script.sequential_under(&parent),
        };
        let mut ops: Vec<Request> = (0..=self.dice.below(3)).map(|_| touch(self)).collect();
        let path = self.nodes.existing(&mut self.dice);
        let culprit = match self.dice.below(4) {
            0 => Request::Check { path, version: WRONG_VERSION },
            1 => Request::SetData { path, data: self.value(), version: WRONG_VERSION },
            2 => Request::Delete { path: child(&path, "none"), version: ANY_VERSION },
            _ => self.create_at(child(&path, "none/x"), CreateMode::Persistent),
        };
        ops.insert(ops.len() - self.dice.early_index(ops.len() + 1), culprit);
        let surrounded = self.dice.percent(50);
        if surrounded {
            self.send_with(touch);
        }
        self.send(Request::Multi { ops });
        if surrounded {
            self.send_with(touch);
        }
    }

    /// Mostly one of the shared nodes, and sometimes an ephemeral.
    fn read_path(&mut self) -> Blob {
        match self.dice.below(10) {
            0 | 1 if self.mix.has(Move::Ephemeral) => self.ephemeral_path(),
            2 | 3 => self.nodes.any(&mut self.dice),
            _ => self.nodes.existing(&mut self.dice),
        }
    }

    pub(super) fn get(&mut self, watch: bool) -> Request {
        Request::GetData { path: self.read_path(), watch }
    }

    pub(super) fn exists(&mut self, watch: bool) -> Request {
        Request::Exists { path: self.read_path(), watch }
    }

    pub(super) fn children(&mut self, watch: bool) -> Request {
        let path = self.nodes.parent(&mut self.dice);
        Request::GetChildren { path, watch, stat: self.dice.percent(60) }
    }

    pub(super) fn read(&mut self, watch: bool) -> Request {
        match self.dice.below(4) {
            0 => self.exists(watch),
            1 => self.children(watch),
            _ => self.get(watch),
        }
    }

    /// Any simple read that this seed uses.
    pub(super) fn look(&mut self) -> Request {
        let watch = self.mix.has(Move::Watch) && self.dice.percent(30);
        self.read(watch)
    }

    pub(super) fn multi_read(&mut self) -> Request {
        let ops = (0..=self.dice.below(4)).map(|_| {
            let watch = self.dice.percent(10);
            match self.dice.below(3) {
                0 => Request::GetChildren { path: self.read_path(), watch, stat: false },
                _ => self.get(watch),
            }
        });
        Request::MultiRead { ops: ops.collect() }
    }

    fn sync(&mut self) -> Request {
        Request::Sync { path: Blob::from_static("/") }
    }

    pub(super) fn sync_read(&mut self) {
        self.send_with(Self::sync);
        let read = self.look();
        self.send(read).wait |= self.dice.percent(30);
    }

    pub(super) fn pipeline(&mut self) {
        let writes = self.dice.pick(&[30, 60, 100]);
        for _ in 0..self.dice.scaled(3, 32) {
            self.send_with(|script| match script.dice.below(100) {
                roll if roll < writes => script.write(),
                90.. if script.mix.has(Move::SyncRead) => script.sync(),
                _ => script.look(),
            });
        }
    }

    fn watched_path(&mut self) -> Blob {
        match self.dice.percent(50) {
            true => self.nodes.parent(&mut self.dice),
            false => self.nodes.any(&mut self.dice),
        }
    }

    pub(super) fn add_watch(&mut self) -> Request {
        let mode = self.dice.pick(&[WatchMode::Persistent, WatchMode::Recursive]);
        Request::AddWatch { path: self.watched_path(), mode }
    }

    pub(super) fn remove_watch(&mut self) -> Request {
        use WatchType::*;
        let path = self.watched_path();
        let kind = self.dice.pick(&[Children, Data, Any, Any, Persistent, Recursive]);
        match self.dice.percent(60) {
            true => Request::RemoveWatches { path, kind },
            false => Request::CheckWatches { path, kind },
        }
    }

    /// Fills and empties a container, and looks whether the reaper has taken it.
    pub(super) fn container(&mut self) {
        let path = child(&self.nodes.parent(&mut self.dice), "box");
        let item = child(&path, "item");
        if self.dice.percent(60) {
            self.send_with(|script| script.create_at(path.clone(), CreateMode::Container));
            let mode = self.dice.pick(&[CreateMode::Persistent, CreateMode::Ephemeral]);
            self.send_with(|script| script.create_at(item.clone(), mode));
        }
        if self.dice.percent(60) {
            self.send(Request::Delete { path: item, version: ANY_VERSION });
        }
        let watch = self.dice.percent(50);
        self.send(Request::Exists { path, watch });
    }

    /// Creates a TTL node, or does what keeps one alive.
    pub(super) fn ttl(&mut self) {
        let path = child(&self.nodes.parent(&mut self.dice), "ttl");
        let request = match self.dice.below(10) {
            0 | 1 => self.set_at(path),
            2 => self.create_at(child(&path, "item"), CreateMode::Ephemeral),
            3 | 4 => Request::Exists { path, watch: true },
            roll => {
                let mode = if roll == 5 { CreateMode::TtlSequential } else { CreateMode::Ttl };
                let ttl = 1 + self.dice.time_below(2 * self.facts.reap_interval).as_millis() as i64;
                Request::Create(Create { ttl, ..self.new_node(path, mode) })
            }
        };
        self.send(request);
    }
}
