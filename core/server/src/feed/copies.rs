//! Copies of a subtree. A small one is made in one turn. A large one is picked out of an image,
//! which stays exact at its zxid while writes go on.

use std::time::Duration;

use zoosim_wire::Zxid;
use zoosim_wire::feed::{Node, Page, Status};

use super::acls::AclHistory;
use super::view::View;
use super::{Context, Reader, Turn, page_work, refusal};
use crate::clients::Clients;
use crate::db::{Database, ImageId, Item};
use crate::env::Env;
use crate::hooks::{Hooks, Mark};
use crate::io::ConnId;
use crate::transfer::items;

/// Each may come to hold as much as the tree. Further readers wait.
const MAX_COPIES: usize = 4;
/// A copy whose reader asks for no page for so long is given up.
const PATIENCE: Duration = Duration::from_secs(10);
/// What a node costs, beside its path and data.
const NODE_WORK: usize = 64;

struct Copy {
    id: u64,
    conn: ConnId,
    image: ImageId,
    zxid: Zxid,
    give_up_at: Duration,
}

#[derive(Default)]
pub struct Copies {
    open: Vec<Copy>,
    begun: u64,
    /// Whether a reader waits for one of them to end.
    awaited: bool,
}

impl Copies {
    pub fn oldest(&self) -> Option<Zxid> {
        self.open.first().map(|copy| copy.zxid)
    }

    pub fn deadline(&self) -> Duration {
        self.open.iter().map(|copy| copy.give_up_at).fold(Duration::MAX, Duration::min)
    }

    /// Gives up the copies whose readers have gone, and tells whether one that waits may begin.
    pub fn tidy<H>(&mut self, env: &Env<H>, db: &mut Database, clients: &Clients) -> bool {
        let is_left = |copy: &mut Copy| {
            copy.give_up_at <= env.now.steady || clients.feed_reader(env, copy.conn).is_none()
        };
        self.open.extract_if(.., is_left).for_each(|copy| db.abandon_image(copy.image));
        self.open.len() < MAX_COPIES && std::mem::take(&mut self.awaited)
    }

    pub(super) fn turn<H: Hooks>(
        &mut self,
        context: &mut Context<'_, H>,
        acls: &AclHistory,
        reader: &mut Reader,
    ) -> Turn {
        let (conn, query) = (reader.request.conn, &mut reader.request.query);
        let give_up_at = context.env.now.steady + PATIENCE;
        if query.copy_id == 0 {
            let zxid = context.db.zxid();
            if let Some(nodes) = whole(context, acls, &query.path) {
                return Turn::Reply(Page { position: zxid.0, nodes, ..Page::default() });
            }
            if self.open.len() == MAX_COPIES {
                self.awaited = true;
                return Turn::Stuck;
            }
            context.env.hooks.mark(Mark::FeedCopyInPages);
            self.begun += 1;
            query.copy_id = self.begun;
            let image = context.db.begin_image();
            self.open.push(Copy { id: self.begun, conn, image, zxid, give_up_at });
        }
        let found = self.open.iter().position(|copy| (copy.id, copy.conn) == (query.copy_id, conn));
        let Some(index) = found.filter(|&index| acls.from() <= self.open[index].zxid) else {
            return refusal(Status::CopyLost);
        };
        let copy = &mut self.open[index];
        copy.give_up_at = give_up_at;
        let (slice, last) = context.db.next_slice(copy.image, page_work(context.env));
        let mut view = View::new(context.db.tree(), acls, context.who, &query.path);
        let nodes: Vec<_> = items(&slice).filter_map(|item| view.item(item, copy.zxid)).collect();
        context.spent += slice.len() + view.spent;
        let page = Page { position: copy.zxid.0, nodes, ..Page::default() };
        if last {
            self.open.remove(index);
            Turn::Reply(page)
        } else if page.nodes.is_empty() {
            Turn::Again
        } else {
            Turn::Reply(Page { copy_id: copy.id, ..page })
        }
    }
}

/// The subtree as it is now, if that is no more than a page of work.
fn whole<H>(context: &mut Context<'_, H>, acls: &AclHistory, top: &str) -> Option<Vec<Node>> {
    let (tree, zxid) = (context.db.tree(), context.db.zxid());
    let mut view = View::new(tree, acls, context.who, top);
    let (mut waiting, mut nodes) = (Vec::from_iter(tree.find(top.as_bytes())), Vec::new());
    while let Some(id) = waiting.pop() {
        let (node, path) = (tree.node(id), tree.path(tree.node(id)));
        view.spent += path.len() + node.data_len() + NODE_WORK * node.children().len();
        if view.spent > page_work(context.env) {
            context.spent += page_work(context.env);
            return None;
        }
        waiting.extend(node.children());
        nodes.extend(view.item(Item::of(tree, node, &path), zxid));
    }
    context.spent += view.spent;
    Some(nodes)
}
