//! Values of a scenario that each seed picks for itself.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use rand::Rng;
use serde::de::{self, IntoDeserializer, value};
use serde::{Deserialize, Deserializer, Serialize};

/// Maps raw bits to choices with integers alone, so that seeds mean the same on every machine and
/// after every upgrade of a library.
pub trait Dice: Rng {
    /// From `least` to `most`, both included.
    fn between(&mut self, least: u64, most: u64) -> u64 {
        least + ((u128::from(self.next_u64()) * (u128::from(most - least) + 1)) >> 64) as u64
    }

    /// Like `between`, but where `most` is over ten times `least`, each doubling is as likely.
    fn scaled(&mut self, least: u64, most: u64) -> u64 {
        if least == 0 || most / least <= 10 {
            return self.between(least, most);
        }
        let floor = least << self.between(0, u64::from(((most - 1) / least).ilog2()));
        self.between(floor, most.min(floor.saturating_mul(2)))
    }

    fn chance(&mut self, chance: f64) -> bool {
        ((self.next_u64() >> 11) as f64) < chance * (1u64 << 53) as f64
    }

    /// `items` is not empty.
    fn one_of<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.between(0, items.len() as u64 - 1) as usize]
    }

    /// None if nothing has any weight.
    fn weighted<'a, T>(&mut self, items: &'a [(T, u32)]) -> Option<&'a T> {
        let total: u64 = items.iter().map(|(_, weight)| u64::from(*weight)).sum();
        let (ticket, mut sum) = (self.between(0, total.checked_sub(1)?), 0);
        items.iter().find_map(|(item, weight)| {
            sum += u64::from(*weight);
            (ticket < sum).then_some(item)
        })
    }
}

impl<R: Rng + ?Sized> Dice for R {}

/// Written `3`, `{ min = 1, max = 5 }` or `[1, 3, 3, { min = 5, max = 9 }]`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Pick<T> {
    Fixed(T),
    /// Both ends are included.
    Range {
        min: T,
        max: T,
    },
    /// Never empty. Each entry is as likely as any other.
    OneOf(Vec<Pick<T>>),
}

/// What a range can be made of.
pub trait Ranged: Copy + PartialOrd {
    fn draw(min: Self, max: Self, dice: &mut impl Dice) -> Self;
}

impl<T: Copy> Pick<T> {
    pub fn range(min: T, max: T) -> Pick<T> {
        Pick::Range { min, max }
    }

    pub fn draw(&self, dice: &mut impl Dice) -> T
    where
        T: Ranged,
    {
        self.draw_as(|value| value, dice)
    }

    /// Converts the ends of a range before drawing from it, as they may differ in their units.
    pub fn draw_as<U: Ranged>(&self, convert: impl Fn(T) -> U, dice: &mut impl Dice) -> U {
        match self {
            Pick::Fixed(value) => convert(*value),
            Pick::Range { min, max } => match (convert(*min), convert(*max)) {
                (min, max) if min < max => U::draw(min, max, dice),
                (min, _) => min,
            },
            Pick::OneOf(choices) => dice.one_of(choices).draw_as(convert, dice),
        }
    }

    /// The values as written. Whatever is drawn lies between two of them.
    pub fn written(&self) -> Vec<T> {
        match self {
            Pick::Fixed(value) => vec![*value],
            Pick::Range { min, max } => vec![*min, *max],
            Pick::OneOf(choices) => choices.iter().flat_map(Pick::written).collect(),
        }
    }
}

impl<T> From<T> for Pick<T> {
    fn from(value: T) -> Pick<T> {
        Pick::Fixed(value)
    }
}

macro_rules! ranged_integers {
    ($($type:ty),*) => {$(
        impl Ranged for $type {
            fn draw(min: Self, max: Self, dice: &mut impl Dice) -> Self {
                dice.scaled(min as u64, max as u64) as Self
            }
        }
    )*};
}
ranged_integers!(u32, u64, usize);

impl Ranged for bool {
    fn draw(_: bool, _: bool, dice: &mut impl Dice) -> bool {
        dice.chance(0.5)
    }
}

/// In millionths.
impl Ranged for f64 {
    fn draw(min: f64, max: f64, dice: &mut impl Dice) -> f64 {
        let drawn = dice.scaled((min * 1e6) as u64, (max * 1e6) as u64) as f64 / 1e6;
        drawn.clamp(min, max)
    }
}

/// With three significant digits, which read well in a failure file.
impl Ranged for Duration {
    fn draw(min: Duration, max: Duration, dice: &mut impl Dice) -> Duration {
        let micros = |time: Duration| u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        let drawn = dice.scaled(micros(min), micros(max));
        let unit = 10u64.pow(drawn.max(1).ilog10().saturating_sub(2));
        Duration::from_micros(drawn / unit * unit).clamp(min, max)
    }
}

/// By hand, since the error of an untagged enum names neither the mistake nor the choices.
impl<'de, T: Deserialize<'de> + PartialOrd> Deserialize<'de> for Pick<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pick<T>, D::Error> {
        deserializer.deserialize_any(PickVisitor(PhantomData))
    }
}

struct PickVisitor<T>(PhantomData<T>);

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, scalar: $type) -> Result<Pick<T>, E> {
            T::deserialize(scalar.into_deserializer()).map(Pick::Fixed)
        }
    )*};
}

impl<'de, T: Deserialize<'de> + PartialOrd> de::Visitor<'de> for PickVisitor<T> {
    type Value = Pick<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a range { min = A, max = B } or a list of choices")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_seq<A: de::SeqAccess<'de>>(self, seq: A) -> Result<Pick<T>, A::Error> {
        let choices = Vec::deserialize(value::SeqAccessDeserializer::new(seq))?;
        if choices.is_empty() {
            return Err(de::Error::invalid_length(0, &"at least one choice"));
        }
        Ok(Pick::OneOf(choices))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Pick<T>, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Ends<T> {
            min: T,
            max: T,
        }
        let Ends { min, max } = Ends::deserialize(value::MapAccessDeserializer::new(map))?;
        if min > max {
            return Err(de::Error::custom("expected `min` to be at most `max`"));
        }
        Ok(Pick::Range { min, max })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn draws(pick: Pick<u64>) -> Vec<u64> {
        let mut dice = Xoshiro256PlusPlus::seed_from_u64(1);
        (0..4000).map(|_| pick.draw(&mut dice)).collect()
    }

    #[test]
    fn a_range_gives_all_of_its_values_and_no_other() {
        for (min, max) in [(0, 1), (3, 3), (1, 10), (1, 11), (1, 16), (1, 17), (3, 50), (2, 33)] {
            let seen = BTreeSet::from_iter(draws(Pick::range(min, max)));
            assert_eq!(seen, (min..=max).collect());
        }
    }

    #[test]
    fn a_wide_range_favours_no_order_of_magnitude() {
        let small = draws(Pick::range(1, 1 << 20)).into_iter().filter(|&n| n < 1 << 10).count();
        assert!((1800..2200).contains(&small), "{small}");
    }
}
