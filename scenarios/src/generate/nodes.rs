//! The few nodes that clients fight over, and a guess at which of them exist. Faults make the
//! guess wrong, which only makes some requests fail.

use zoosim_wire::{Blob, Container, path};

use super::dice::{Choices, Stream};

const ROOT: Blob = Blob::from_static("/");

struct Node {
    path: Blob,
    parent: Option<usize>,
    exists: bool,
    children: usize,
}

pub struct Nodes {
    /// Parents come before their children, and earlier nodes are hotter.
    all: Vec<Node>,
    /// Where all new children go, once a long run has filled the usual places.
    pub folder: Option<Blob>,
}

impl Nodes {
    pub fn new(count: usize, dice: &mut Stream) -> Nodes {
        let mut nodes: Vec<Node> = Vec::with_capacity(count);
        for index in 0..count {
            let parent = (index > 0 && dice.percent(60)).then(|| dice.early_index(index));
            let letter = char::from(b'a' + (index % 26) as u8);
            let name = if index < 26 { letter.into() } else { format!("{letter}{}", index / 26) };
            let path = child(parent.map_or(&ROOT, |parent| &nodes[parent].path), &name);
            nodes.push(Node { path, parent, exists: false, children: 0 });
        }
        Nodes { all: nodes, folder: None }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn any(&self, dice: &mut Stream) -> Blob {
        self.all[dice.early_index(self.len())].path.clone()
    }

    pub fn existing(&self, dice: &mut Stream) -> Blob {
        self.all[self.prefer(dice, |node| node.exists)].path.clone()
    }

    /// A node to put children under: often the root or the first node, so that they meet.
    pub fn parent(&self, dice: &mut Stream) -> Blob {
        if let Some(folder) = &self.folder {
            return folder.clone();
        }
        match dice.below(4) {
            0 => ROOT,
            1 => self.existing(dice),
            _ => self.first(),
        }
    }

    pub fn first(&self) -> Blob {
        self.all[0].path.clone()
    }

    pub fn creatable(&self, dice: &mut Stream) -> usize {
        self.prefer(dice, |node| self.can_create(node))
    }

    pub fn deletable(&self, dice: &mut Stream) -> usize {
        self.prefer(dice, |node| node.exists && node.children == 0)
    }

    /// Notes a create. Returns the path, and whether the create should succeed.
    pub fn create(&mut self, index: usize) -> (Blob, bool) {
        self.toggle(index, self.can_create(&self.all[index]))
    }

    /// Notes a delete. Returns the path, and whether the delete should succeed.
    pub fn delete(&mut self, index: usize) -> (Blob, bool) {
        // The first node stays, as most sequential and ephemeral nodes are under it.
        self.toggle(index, index > 0 && self.all[index].exists && self.all[index].children == 0)
    }

    fn toggle(&mut self, index: usize, allowed: bool) -> (Blob, bool) {
        if allowed {
            let Node { exists, parent, .. } = self.all[index];
            self.all[index].exists = !exists;
            if let Some(parent) = parent {
                let children = &mut self.all[parent].children;
                *children = if exists { *children - 1 } else { *children + 1 };
            }
        }
        (self.all[index].path.clone(), allowed)
    }

    fn can_create(&self, node: &Node) -> bool {
        !node.exists && node.parent.is_none_or(|parent| self.all[parent].exists)
    }

    /// Mostly a node that `suits`, if a few tries find one.
    fn prefer(&self, dice: &mut Stream, suits: impl Fn(&Node) -> bool) -> usize {
        let tries = if dice.percent(90) { 6 } else { 0 };
        let found =
            (0..tries).map(|_| dice.index(self.len())).find(|&index| suits(&self.all[index]));
        found.unwrap_or_else(|| dice.early_index(self.len()))
    }
}

pub fn child(parent: &Blob, name: &str) -> Blob {
    path::join(parent.bytes(), name.as_bytes()).into()
}
