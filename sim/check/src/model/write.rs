//! Transactions. In each function the checks stand in the order in which ZooKeeper makes them.

use zoosim_wire::ErrorCode::{
    self, BadArguments, BadVersion, MarshallingError, NewConfigNoQuorum, NoAuth,
    NoChildrenForEphemerals, NodeExists, NotEmpty, ReconfigDisabled, ReconfigInProgress,
    RuntimeInconsistency, SessionExpired, Unimplemented,
};
use zoosim_wire::{
    ANY_VERSION, AclList, Blob, Container, Create, CreateMode, CreateOp, EventType, OpCode,
    OpResult, Request, Response, Zxid, path, perms,
};

use super::{AclId, Answer, Asker, CONFIG, Effect, Kind, Model, NO_DATA, Node, OPEN, PathId, Undo};

const MAX_TTL: i64 = (1 << 40) - 1;

fn require(holds: bool, otherwise: ErrorCode) -> Result<(), ErrorCode> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn require_version(asked: i32, actual: i32) -> Result<(), ErrorCode> {
    require(asked == ANY_VERSION || asked == actual, BadVersion)
}

fn valid(path: &Blob) -> Result<&[u8], ErrorCode> {
    path::validate(path.bytes()).map(str::as_bytes).map_err(|_| BadArguments)
}

/// The parent's path and the name, before the syntax is checked.
fn split(path: &Blob) -> Result<(&[u8], &[u8]), ErrorCode> {
    let path = path.raw().ok_or(MarshallingError)?;
    path::split(path).filter(|_| !path.contains(&0)).ok_or(BadArguments)
}

impl<'h> Model<'h> {
    fn begin(&mut self, zxid: Zxid) {
        self.zxid = zxid;
        self.effects.clear();
    }

    /// Carries out a client's write. `seen` is the reply that it really got, if any.
    pub fn write(
        &mut self,
        zxid: Zxid,
        asker: Asker,
        request: &'h Request,
        seen: Option<&'h Response>,
    ) -> Answer {
        self.begin(zxid);
        match request {
            Request::CloseSession => {
                self.end_session(zxid, asker.session);
                Ok(Response::Empty)
            }
            // Any other refusal will do as well, if it is true.
            _ if self.ended(asker.session).is_some() && asker.refused.is_none() => {
                Err(SessionExpired)
            }
            // The leader may not have applied the earlier steps' use of a quota.
            Request::Multi { ops } => self.multi(Asker { applied: None, ..asker }, ops, seen),
            Request::Reconfig { version, .. } => self.reconfig(asker, *version, seen),
            _ => self.step(asker, request, seen),
        }
    }

    pub fn end_session(&mut self, zxid: Zxid, session: i64) {
        self.begin(zxid);
        if self.ended(session).is_none() {
            self.ended.insert(session, zxid);
            self.journal.push(Undo::End(session));
            for path in self.ephemerals_of(session) {
                self.remove(path);
            }
        }
    }

    /// Whether the reaper may remove this node, its age aside. If so, it is removed.
    pub fn reap(&mut self, zxid: Zxid, path: PathId) -> bool {
        self.begin(zxid);
        let reapable = self.node(path).is_some_and(Node::is_reapable);
        if reapable {
            self.remove(path);
        }
        reapable
    }

    pub fn set_membership(&mut self, zxid: Zxid, text: Option<&'h Blob>) {
        self.begin(zxid);
        let node = *self.node(self.config).expect("system nodes cannot be deleted");
        let node = Node { data: text.unwrap_or(&NO_DATA), mzxid: zxid, ..node };
        self.change(self.config, node, EventType::NodeDataChanged);
    }

    fn multi(&mut self, asker: Asker, steps: &'h [Request], seen: Option<&'h Response>) -> Answer {
        let readable = |step: &Request| match step {
            Request::Create(create) => create.mode().is_some() && !create.acl.is_null(),
            _ => matches!(step.opcode(), OpCode::Delete | OpCode::SetData | OpCode::Check),
        };
        require(steps.iter().all(readable), MarshallingError)?;
        let (mark, mut results) = (self.mark(), Vec::with_capacity(steps.len()));
        let culprit = seen.and_then(Response::failed_step).map(|(index, _)| index);
        for (index, step) in steps.iter().enumerate() {
            let refused = asker.refused.filter(|_| culprit.is_none_or(|culprit| culprit == index));
            match self.step(Asker { refused, ..asker }, step, super::read::part(seen, index)) {
                Ok(response @ Response::Created { .. }) => {
                    results.push(OpResult::Ok(OpCode::Create2, response));
                }
                Ok(response) => results.push(OpResult::Ok(step.opcode(), response)),
                Err(code) => {
                    self.undo(mark);
                    results.fill(OpResult::Err(ErrorCode::Ok));
                    results.push(OpResult::Err(code));
                    results.resize(steps.len(), OpResult::Err(RuntimeInconsistency));
                    break;
                }
            }
        }
        Ok(Response::Multi(results))
    }

    fn step(&mut self, asker: Asker, request: &'h Request, seen: Option<&Response>) -> Answer {
        match request {
            Request::Create(create) => self.create(asker, create, seen),
            Request::Delete { path, version } => {
                let (parent, _) = split(path)?;
                let system = ["/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"];
                require(!system.iter().any(|node| node.as_bytes() == path.bytes()), BadArguments)?;
                self.authorize(asker, &self.find(parent)?.1, perms::DELETE)?;
                let (path, node) = self.find(path.bytes())?;
                require_version(*version, node.version)?;
                require(node.children == 0, NotEmpty)?;
                self.remove(path);
                Ok(Response::Empty)
            }
            Request::SetData { path, data, version } => {
                let (path, node) = self.find(valid(path)?)?;
                self.authorize(asker, &node, perms::WRITE)?;
                let growth = data.bytes().len() as i64 - node.data.bytes().len() as i64;
                self.check_quota(asker, path, 0, growth)?;
                require_version(*version, node.version)?;
                let node =
                    Node { data, mzxid: self.zxid, version: node.version.wrapping_add(1), ..node };
                self.change(path, node, EventType::NodeDataChanged);
                Ok(Response::Stat(self.stat(path, &node, seen)))
            }
            Request::SetAcl { path, acl, version } => {
                let path = valid(path)?;
                let acl = self.store_acl(asker, acl)?;
                let (path, node) = self.find(path)?;
                self.authorize(asker, &node, perms::ADMIN)?;
                require_version(*version, node.aversion)?;
                let node = Node { acl, aversion: node.aversion.wrapping_add(1), ..node };
                self.put(path, Some(node));
                Ok(Response::Stat(self.stat(path, &node, seen)))
            }
            Request::Check { path, version } => {
                let (_, node) = self.find(valid(path)?)?;
                self.authorize(asker, &node, perms::READ)?;
                require_version(*version, node.version).map(|()| Response::Empty)
            }
            _ => Err(MarshallingError),
        }
    }

    fn kind(&self, session: i64, create: &Create, mode: CreateMode) -> Result<Kind, ErrorCode> {
        if mode.is_ttl() {
            require(self.settings.extended_types, Unimplemented)?;
            let fits = create.via == CreateOp::CreateTtl && (1..=MAX_TTL).contains(&create.ttl);
            require(fits, BadArguments)?;
        } else {
            require(create.ttl < 0, BadArguments)?;
        }
        Ok(Kind::of(create, session))
    }

    fn create(&mut self, asker: Asker, create: &'h Create, seen: Option<&Response>) -> Answer {
        let mode = create.mode().ok_or(BadArguments)?;
        let kind = self.kind(asker.session, create, mode)?;
        // What a create does whose opcode and flags name different kinds of node is not promised.
        let mixed = create.via == CreateOp::CreateTtl && !mode.is_ttl()
            || (create.via == CreateOp::CreateContainer) != (kind == Kind::Container);
        require(!(mixed && asker.refused == Some(BadArguments)), BadArguments)?;
        let (parent, _) = split(&create.path)?;
        let acl = self.store_acl(asker, &create.acl)?;
        let (parent_path, parent) = self.find(parent)?;
        self.authorize(asker, &parent, perms::CREATE)?;
        let text = match mode.is_sequential() {
            true => {
                [create.path.bytes(), format!("{:010}", parent.created).as_bytes()].concat().into()
            }
            false => create.path.clone(),
        };
        let path = self.paths.id(valid(&text)?);
        require(self.node(path).is_none(), NodeExists)?;
        require(!matches!(parent.kind, Kind::Ephemeral { .. }), NoChildrenForEphemerals)?;
        self.check_quota(asker, path, 1, create.data.bytes().len() as i64)?;

        let node = Node::new(&create.data, acl, kind, self.zxid);
        self.change(path, node, EventType::NodeCreated);
        let (created, children) = (parent.created.wrapping_add(1), parent.children + 1);
        let parent = Node { created, children, pzxid: self.zxid, ..parent };
        self.change(parent_path, parent, EventType::NodeChildrenChanged);
        match kind {
            Kind::Plain => {}
            Kind::Ephemeral { owner } => remember(self.ephemerals.entry(owner).or_default(), path),
            Kind::Container | Kind::Ttl { .. } => remember(&mut self.mortals, path),
        }
        self.note_quota(path);
        Ok(match create.via {
            CreateOp::Create => Response::Path(text),
            _ => Response::Created { path: text, stat: self.stat(path, &node, seen) },
        })
    }

    /// Whether a change of membership can be made is for the leader to know.
    fn reconfig(&mut self, asker: Asker, version: i64, seen: Option<&'h Response>) -> Answer {
        require(self.settings.reconfig_enabled, ReconfigDisabled)?;
        let (_, node) = self.find(CONFIG)?;
        let allowed = self.authorize(asker, &node, perms::WRITE);
        match (asker.refused, self.membership()) {
            (
                Some(
                    code @ (Unimplemented | ReconfigInProgress | BadArguments | NewConfigNoQuorum),
                ),
                _,
            ) => Err(code),
            (Some(NoAuth), _) if allowed.is_err() => allowed,
            (_, Some(current)) => require(version == -1 || version == current.0, BadVersion),
            (refused, None) => require(version == -1 || refused != Some(BadVersion), BadVersion),
        }?;
        allowed?;
        let text = match seen {
            Some(Response::Data { data, .. }) => Some(data),
            _ => None,
        };
        self.set_membership(self.zxid, text);
        let data = text.cloned().unwrap_or_default();
        Ok(Response::Data { data, stat: self.stat(self.config, &node, seen) })
    }

    fn store_acl(&mut self, asker: Asker, acl: &AclList) -> Result<AclId, ErrorCode> {
        if acl.is_open() {
            return Ok(OPEN);
        }
        self.acls.push(asker.credentials.fix_up(acl)?);
        Ok(AclId(self.acls.len() - 1))
    }

    fn change(&mut self, path: PathId, node: Node<'h>, kind: EventType) {
        self.put(path, (kind != EventType::NodeDeleted).then_some(node));
        self.effects.push(Effect { path, kind, acl: node.acl, data: node.data });
    }

    fn remove(&mut self, path: PathId) {
        let above = self.paths.parent(path).expect("the root cannot be deleted");
        let [node, parent] = [path, above].map(|path| *self.node(path).expect("it was looked up"));
        self.change(path, node, EventType::NodeDeleted);
        let parent = Node { children: parent.children - 1, pzxid: self.zxid, ..parent };
        self.change(above, parent, EventType::NodeChildrenChanged);
    }
}

/// Adds to a sorted set. New paths have the highest ids, so this is nearly always a push.
pub fn remember(paths: &mut Vec<PathId>, path: PathId) {
    if let Err(index) = paths.binary_search(&path) {
        paths.insert(index, path);
    }
}
