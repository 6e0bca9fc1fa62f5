//! Sequential nodes that clients name, though none saw them created. Which write made one depends
//! on how many children its parent has had, so its track takes in the births of its siblings.

use foldhash::HashMap;

use crate::clients::infer::clues::{Clue, Clues, Fact, Place, sequence_number};
use crate::model::{PathId, Paths};

pub struct Orphan<'a, 'h> {
    /// How many siblings are born before it, from the first of `siblings` on.
    pub elders: i32,
    /// The parent's clues, from the last that shows it unborn up to `born_by`.
    pub siblings: &'a [Clue<'h>],
    pub born_by: Option<Place>,
}

pub struct Finder<'a, 'h> {
    clues: &'a Clues<'h>,
    paths: &'a Paths,
    /// For each parent, the next sequence number wherever it is known, with the index of that clue.
    numbers: HashMap<PathId, Vec<(i32, usize)>>,
}

impl<'a, 'h> Finder<'a, 'h> {
    pub fn new(clues: &'a Clues<'h>, paths: &'a Paths) -> Self {
        Finder { clues, paths, numbers: HashMap::default() }
    }

    pub fn find(&mut self, path: PathId) -> Option<Orphan<'a, 'h>> {
        let number = sequence_number(self.paths.name(path))?;
        if self.clues.about(path).iter().any(|clue| matches!(clue.fact, Fact::Created)) {
            return None;
        }
        let parent = self.paths.parent(path)?;
        let timeline = self.clues.about(parent);
        let numbers = self.numbers.entry(parent).or_insert_with(|| {
            let next = |(index, clue): (usize, &Clue)| match clue.fact {
                Fact::Sequence(next) => Some((next, index)),
                Fact::Created => Some((0, index)),
                _ => None,
            };
            [(0, 0)].into_iter().chain(timeline.iter().enumerate().filter_map(next)).collect()
        });
        let later = numbers.partition_point(|&(next, _)| next <= number);
        let (next, from) = numbers[later.checked_sub(1)?];
        let until = numbers.get(later).map(|&(_, index)| index);
        Some(Orphan {
            elders: number.checked_sub(next)?,
            siblings: &timeline[from..until.unwrap_or(timeline.len())],
            born_by: until.map(|index| timeline[index].place),
        })
    }
}
