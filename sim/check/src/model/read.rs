//! Requests that change nothing. Watches are no business of the model.

use zoosim_wire::{
    Blob, Container, ErrorCode, IdentityList, OpResult, Request, Response, StrList, perms,
};

use super::{Answer, Asker, Kind, Model, Node, PathId};

/// What one step of a multi really got.
pub(super) fn part(seen: Option<&Response>, index: usize) -> Option<&Response> {
    let Response::Multi(results) = seen? else { return None };
    if let OpResult::Ok(_, response) = results.get(index)? { Some(response) } else { None }
}

impl<'h> Model<'h> {
    /// `seen` is the reply that the request really got.
    pub fn read(&self, asker: Asker, request: &Request, seen: Option<&Response>) -> Answer {
        let open = |path: &Blob, wanted| -> Result<(PathId, Node<'h>), ErrorCode> {
            let (path, node) = self.find(path.raw().ok_or(ErrorCode::MarshallingError)?)?;
            self.authorize(asker, &node, wanted).map(|()| (path, node))
        };
        Ok(match request {
            Request::Exists { path, .. } if path.bytes().contains(&0) => {
                return Err(ErrorCode::BadArguments);
            }
            Request::Exists { path, .. } => {
                let (path, node) = open(path, perms::READ)?;
                Response::Stat(self.stat(path, &node, seen))
            }
            Request::GetData { path, .. } => {
                let (path, node) = open(path, perms::READ)?;
                let mut stat = self.stat(path, &node, seen);
                let data = match (self.data(path, &node), seen) {
                    (Some(data), _) => data,
                    (None, Some(Response::Data { data, .. })) => data.clone(),
                    (None, _) => Blob::NULL,
                };
                stat.data_length = data.bytes().len() as i32;
                Response::Data { data, stat }
            }
            Request::GetAcl { path } => {
                let (path, node) = open(path, perms::READ | perms::ADMIN)?;
                let (acl, stat) = (&self.acls[node.acl.0], self.stat(path, &node, seen));
                let acl =
                    if self.settings.skip_acl { acl.clone() } else { asker.credentials.view(acl) };
                match seen {
                    // `auth` stands for a set of logins, in no particular order.
                    Some(Response::Acl { acl: seen, .. })
                        if has_several_digests(&acl)
                            && sorted(seen.iter()) == sorted(acl.iter()) =>
                    {
                        Response::Acl { acl: seen.clone(), stat }
                    }
                    _ => Response::Acl { acl, stat },
                }
            }
            Request::GetChildren { path, stat, .. } => {
                let (path, node) = open(path, perms::READ)?;
                let names = match seen {
                    Some(Response::Children { names, .. }) if self.lists(path, &node, names) => {
                        names.clone()
                    }
                    _ => {
                        let children =
                            self.paths.children(path).filter(|&id| self.node(id).is_some());
                        StrList::new(sorted(children.map(|id| Some(self.paths.name(id)))))
                    }
                };
                Response::Children { names, stat: stat.then(|| self.stat(path, &node, seen)) }
            }
            Request::GetAllChildrenNumber { path } => {
                Response::Number(self.slots[open(path, perms::READ)?.0].count as i32 - 1)
            }
            Request::GetEphemerals { prefix } => {
                let prefix =
                    if prefix.bytes().trim_ascii().is_empty() { b"" } else { prefix.bytes() };
                let paths =
                    self.ephemerals_of(asker.session).into_iter().map(|id| self.paths.text(id));
                let paths = sorted(paths.filter(|path| path.starts_with(prefix)).map(Blob::from));
                match seen {
                    Some(seen @ Response::Ephemerals(list)) if sorted(list.blobs()) == paths => {
                        seen.clone()
                    }
                    _ => Response::Ephemerals(StrList::new(paths)),
                }
            }
            Request::WhoAmI => {
                let identities = sorted(asker.credentials.identities().into_iter());
                match seen {
                    Some(seen @ Response::Identities(list))
                        if sorted(list.blobs()) == identities =>
                    {
                        seen.clone()
                    }
                    _ => Response::Identities(IdentityList::new(identities)),
                }
            }
            Request::MultiRead { ops } => {
                let result = |(index, step): (usize, &Request)| match step {
                    Request::GetData { .. } | Request::GetChildren { stat: false, .. } => {
                        let answer = self.read(asker, step, part(seen, index));
                        Ok(answer.map_or_else(OpResult::Err, |ok| OpResult::Ok(step.opcode(), ok)))
                    }
                    _ => Err(ErrorCode::MarshallingError),
                };
                Response::Multi(ops.iter().enumerate().map(result).collect::<Result<_, _>>()?)
            }
            Request::Sync { path } => Response::Path(path.clone()),
            Request::AddWatch { .. } => Response::Number(0),
            _ => Response::Empty,
        })
    }

    /// The node's data, unless the model cannot know it.
    fn data(&self, path: PathId, node: &Node) -> Option<Blob> {
        if self.is_usage_node(path) {
            return self.usage_text(path);
        }
        (path != self.config || self.complete && !node.data.is_null()).then(|| node.data.clone())
    }

    /// Whether `names` are the node's children, each once.
    fn lists(&self, path: PathId, node: &Node, names: &StrList) -> bool {
        let live = |name| self.paths.child(path, name).filter(|&id| self.node(id).is_some());
        let mut found = sorted(names.iter().filter_map(|name| live(name?)));
        found.dedup();
        names.len() == node.children as usize && found.len() == names.len()
    }

    pub(super) fn ephemerals_of(&self, owner: i64) -> Vec<PathId> {
        let owned =
            |path: &PathId| self.node(*path).is_some_and(|n| n.kind == Kind::Ephemeral { owner });
        self.ephemeral_paths(owner).iter().copied().filter(owned).collect()
    }

    /// Every path that an ephemeral of this session has had.
    pub fn ephemeral_paths(&self, owner: i64) -> &[PathId] {
        self.ephemerals.get(&owner).map_or(&[], Vec::as_slice)
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items
}

fn has_several_digests(acl: &zoosim_wire::AclList) -> bool {
    acl.iter().filter(|entry| entry.scheme.bytes() == b"digest").count() > 1
}
