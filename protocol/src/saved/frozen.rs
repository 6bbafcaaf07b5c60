//! How a type of a file format is tied to the type that the program works with.
//!
//! The conversions name every field and variant of both types. A change to the program's type therefore does not
//! compile until the format says what becomes of it. Conversions are `#[inline]` so that the shim's build does not
//! compile them.

use std::collections::BTreeMap;

use litemap::LiteMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::shared::Shared;
use crate::small_map::SmallMap;

pub trait Frozen {
    type Live;

    fn freeze(live: &Self::Live) -> Self;
    fn thaw(self) -> Self::Live;
}

/// Types that a format shares with the program.
macro_rules! shared {
    ($($type:ty),* $(,)?) => {$(
        impl Frozen for $type {
            type Live = Self;

            #[inline]
            fn freeze(live: &Self) -> Self {
                Clone::clone(live)
            }

            #[inline]
            fn thaw(self) -> Self {
                self
            }
        }
    )*};
}

/// `Name = LiveType { fields }`. Fields after an `&` are in the live type's `common`. Those after a `+` are not in the live
/// type, and their owner converts them.
macro_rules! structs {
    ($(
        $(#[$attribute:meta])*
        $name:ident = $live:ty { $($(#[$field_attribute:meta])* $field:ident: $type:ty),* $(,)? }
        $(& $common:ty { $($(#[$common_attribute:meta])* $common_field:ident: $common_type:ty),* $(,)? })?
        $(+ { $($extra:ident: $extra_type:ty),* })?
    )*) => {$(
        #[derive(Serialize, Deserialize)]
        $(#[$attribute])*
        pub struct $name {
            $($(#[$field_attribute])* $field: $type,)*
            $($($(#[$common_attribute])* $common_field: $common_type,)*)?
            $($($extra: $extra_type,)*)?
        }

        impl Frozen for $name {
            type Live = $live;

            #[inline]
            fn freeze(live: &$live) -> Self {
                Self {
                    $($field: <$type>::freeze(&live.$field),)*
                    $($($common_field: <$common_type>::freeze(&live.$common_field),)*)?
                    $($($extra: Default::default(),)*)?
                }
            }

            #[inline]
            fn thaw(self) -> $live {
                type Live = $live;
                Live {
                    $($field: self.$field.thaw().into(),)*
                    $(common: {
                        type Common = $common;
                        Common { $($common_field: self.$common_field.thaw().into(),)* }.into()
                    })?
                }
            }
        }
    )*};
}

/// `Name = LiveType { variants }`. A variant after a `+` is only read, as the value that is given for it.
macro_rules! enums {
    ($(
        $(#[$attribute:meta])*
        $name:ident = $live:ty {
            $(
                $variant:ident
                $(($($item:ident: $item_type:ty),*))?
                $({ $($(#[$field_attribute:meta])* $field:ident: $type:ty),* })?
            ),* $(,)?
        }
        $(+ { $retired:ident => $replacement:expr })?
    )*) => {$(
        #[derive(Serialize, Deserialize)]
        $(#[$attribute])*
        pub enum $name {
            $($variant $(($($item_type),*))? $({ $($(#[$field_attribute])* $field: $type),* })?,)*
            $($retired,)?
        }

        impl Frozen for $name {
            type Live = $live;

            #[inline]
            fn freeze(live: &$live) -> Self {
                type Live = $live;
                match live {$(
                    Live::$variant $(($($item),*))? $({ $($field),* })? => {
                        Self::$variant $(($(Frozen::freeze($item)),*))? $({ $($field: Frozen::freeze($field)),* })?
                    }
                )*}
            }

            #[inline]
            fn thaw(self) -> $live {
                type Live = $live;
                match self {
                    $(Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        Live::$variant $(($($item.thaw()),*))? $({ $($field: $field.thaw()),* })?
                    })*
                    $(Self::$retired => $replacement,)?
                }
            }
        }
    )*};
}

pub(super) use {enums, shared, structs};

impl<T: Frozen> Frozen for Option<T> {
    type Live = Option<T::Live>;

    fn freeze(live: &Self::Live) -> Self {
        live.as_ref().map(T::freeze)
    }

    fn thaw(self) -> Self::Live {
        self.map(T::thaw)
    }
}

impl<T: Frozen> Frozen for Box<T> {
    type Live = Box<T::Live>;

    fn freeze(live: &Self::Live) -> Self {
        Box::new(T::freeze(live))
    }

    fn thaw(self) -> Self::Live {
        Box::new((*self).thaw())
    }
}

impl<T: Frozen> Frozen for Vec<T> {
    type Live = Vec<T::Live>;

    fn freeze(live: &Self::Live) -> Self {
        live.iter().map(T::freeze).collect()
    }

    fn thaw(self) -> Self::Live {
        self.into_iter().map(T::thaw).collect()
    }
}

impl<T: Frozen, const N: usize> Frozen for SmallVec<[T; N]> {
    type Live = SmallVec<[T::Live; N]>;

    fn freeze(live: &Self::Live) -> Self {
        live.iter().map(T::freeze).collect()
    }

    fn thaw(self) -> Self::Live {
        self.into_iter().map(T::thaw).collect()
    }
}

impl<A: Frozen, B: Frozen> Frozen for (A, B) {
    type Live = (A::Live, B::Live);

    fn freeze((first, second): &Self::Live) -> Self {
        (A::freeze(first), B::freeze(second))
    }

    fn thaw(self) -> Self::Live {
        (self.0.thaw(), self.1.thaw())
    }
}

macro_rules! maps {
    ($($map:ident = $live:ident),*) => {$(
        impl<K: Frozen<Live: Ord> + Ord, V: Frozen> Frozen for $map<K, V> {
            type Live = $live<K::Live, V::Live>;

            fn freeze(live: &Self::Live) -> Self {
                live.iter().map(|(key, value)| (K::freeze(key), V::freeze(value))).collect()
            }

            fn thaw(self) -> Self::Live {
                self.into_iter().map(|(key, value)| (key.thaw(), value.thaw())).collect()
            }
        }
    )*};
}

// JSON has a `LiteMap` with numbers for keys as a list of pairs.
maps!(BTreeMap = BTreeMap, LiteMap = SmallMap);

/// For a value that the program shares where no conversion of the field can see that, as in a map.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Unshared<T>(pub T);

impl<T: Frozen> Frozen for Unshared<T> {
    type Live = Shared<T::Live>;

    fn freeze(live: &Self::Live) -> Self {
        Self(T::freeze(live))
    }

    fn thaw(self) -> Self::Live {
        self.0.thaw().into()
    }
}
