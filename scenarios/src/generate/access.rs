//! Moves about who may do what and how much, and requests that nobody may make.

use zoosim_wire::perms::{ADMIN, ALL, CREATE, DELETE, READ, WRITE};
use zoosim_wire::{ANY_VERSION, Acl, AclList, Blob, Create, CreateMode, Request};

use super::Script;
use super::dice::Choices;
use super::nodes::child;
use crate::identities::USERS;
use crate::{Action, Dice, client_ip};

/// The node of `Move::AclRace`, which no other move touches.
pub const RACE_NODE: &str = "/race";

impl Script<'_> {
    fn grant(&mut self) -> Acl {
        let perms = self.dice.pick(&[ALL, ALL, READ, READ | WRITE, ALL & !READ, CREATE | DELETE]);
        let ip = client_ip(self.clients[self.dice.index(self.clients.len())].id);
        match self.dice.below(8) {
            0 => Acl::new(perms, "auth", ""),
            1 => Acl::new(perms, "ip", ip.to_string()),
            2 => Acl::new(perms, "ip", format!("{ip}/{}", self.dice.pick(&[16, 30, 31]))),
            _ => Acl::new(perms, "digest", self.dice.pick(&USERS).1),
        }
    }

    fn acl(&mut self) -> AclList {
        if self.dice.percent(35) {
            return AclList::OPEN;
        }
        let mut entries: Vec<Acl> = (0..self.dice.below(3)).map(|_| self.grant()).collect();
        // Nearly always anyone may open the node again, or the run would soon lock itself out.
        if entries.is_empty() || self.dice.percent(90) {
            let denied = self.dice.pick(&[READ, READ, WRITE, CREATE, DELETE, ALL & !ADMIN]);
            entries.push(Acl::anyone(ALL & !denied));
        }
        AclList::new(entries)
    }

    pub(super) fn change_access(&mut self) {
        let (path, acl) = (self.nodes.existing(&mut self.dice), self.acl());
        match self.dice.below(10) {
            0 => {
                let credentials = Blob::from_static(self.dice.pick(&USERS).0);
                self.send(Request::Auth { scheme: Blob::from_static("digest"), credentials })
                    .wait = true;
                // A login may overtake other requests, so none is in flight around it.
                self.send(Request::GetData { path, watch: false }).wait = true;
                return;
            }
            1 => {
                self.send(Request::GetAcl { path: path.clone() });
                self.push(Action::Cas(Request::SetAcl { path: path.clone(), acl, version: 0 }))
                    .wait = true;
            }
            2 | 3 => {
                let node = self.new_node(child(&path, "own"), CreateMode::Ephemeral);
                self.send(Request::Create(Create { acl, ..node }));
                self.send_with(|script| script.set_at(child(&path, "own")));
                self.send(Request::Delete { path: child(&path, "own"), version: ANY_VERSION });
                return;
            }
            _ => {
                self.send(Request::SetAcl { path: path.clone(), acl, version: ANY_VERSION });
            }
        }
        match self.dice.below(4) {
            0 => {}
            1 => self
                .send_with(|script| script.create_at(child(&path, "s-"), CreateMode::Sequential)),
            _ => self.send_with(|script| script.set_at(path)),
        }
    }

    pub(super) fn race_acl(&mut self) {
        let path = Blob::from_static(RACE_NODE);
        self.send_with(|script| script.create_at(path.clone(), CreateMode::Persistent));
        for perms in [READ | ADMIN, ALL] {
            let acl = AclList::new([Acl::anyone(perms)]);
            self.send(Request::SetAcl { path: path.clone(), acl, version: ANY_VERSION }).wait =
                true;
            self.send_with(|script| match script.dice.percent(70) {
                true => script.set_at(path.clone()),
                false => script.create_at(child(&path, "s-"), CreateMode::Sequential),
            });
        }
    }

    pub(super) fn inspect(&mut self) -> Request {
        match self.dice.below(7) {
            0 => Request::WhoAmI,
            1 | 2 => Request::GetAcl { path: self.nodes.existing(&mut self.dice) },
            3 | 4 => Request::GetEphemerals { prefix: self.nodes.parent(&mut self.dice) },
            _ => Request::GetAllChildrenNumber { path: self.nodes.parent(&mut self.dice) },
        }
    }

    /// The quota is on the first node, under which most others are made.
    pub(super) fn quota(&mut self) {
        let folder = Blob::from(format!("/zookeeper/quota{}", self.nodes.first()));
        let (limits, stats) =
            (child(&folder, "zookeeper_limits"), child(&folder, "zookeeper_stats"));
        let (count, bytes) = (self.dice.scaled(2, 40), self.dice.scaled(10, 4000));
        let text = match self.dice.below(3) {
            0 => format!("count={count},bytes={bytes}"),
            1 => format!("count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit={count}"),
            _ => format!("count=-1,bytes=-1=;byteHardLimit={bytes};countHardLimit=-1"),
        };
        let create = |path, data| Request::Create(Create::new(path, data, CreateMode::Persistent));
        let requests = match self.dice.below(8) {
            0 => [limits, stats, folder]
                .map(|path| Request::Delete { path, version: ANY_VERSION })
                .into(),
            1 => vec![Request::SetData { path: limits, data: text.into(), version: ANY_VERSION }],
            2 | 3 => vec![Request::GetData { path: stats, watch: false }],
            _ => vec![
                create(folder, Blob::EMPTY),
                create(limits, text.into()),
                create(stats, "count=0,bytes=0".into()),
            ],
        };
        for request in requests {
            self.send(request).pad = 0;
        }
    }

    pub(super) fn invalid(&mut self) -> Request {
        let bad_path = Blob::from_static(self.dice.pick(&["a", "/a/", "//a", "/a/..", "/a/\u{1}"]));
        let node = self.new_node(child(&self.nodes.first(), "never"), CreateMode::Persistent);
        match self.dice.below(8) {
            0 => Request::Create(Create { flags: 7, ..node }),
            1 => Request::Create(Create { acl: AclList::EMPTY, ..node }),
            2 => {
                let acl = AclList::new([Acl::new(ALL, "world", "nobody")]);
                Request::SetAcl { path: self.nodes.first(), acl, version: ANY_VERSION }
            }
            3 => Request::Delete { path: "/zookeeper".into(), version: ANY_VERSION },
            4 => Request::GetData { path: bad_path, watch: true },
            5 => self.set_at(bad_path),
            _ => Request::Create(Create { path: bad_path, ..node }),
        }
    }
}
