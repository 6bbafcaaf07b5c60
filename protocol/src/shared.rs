//! A value that like ranks hold only once.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Behaves as a `T` of its own: a change first makes a copy, if there is another holder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shared<T>(pub(crate) Arc<T>);

/// A list that takes no allocation for its first item, as for a process's threads.
pub type MostlyOne<T> = smallvec::SmallVec<[T; 1]>;

impl<T> Shared<T> {
    /// The same for all holders of one value, so that what follows from the value can be worked out once.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T: FromIterator<Item>, Item> FromIterator<Item> for Shared<T> {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        T::from_iter(items).into()
    }
}

impl<'a, T> IntoIterator for &'a Shared<Vec<T>> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(self, serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

/// Lets `$outer` be used as if the fields of its `common` were its own.
macro_rules! with_common {
    ($outer:ty, $common:ty) => {
        impl std::ops::Deref for $outer {
            type Target = $common;

            #[inline]
            fn deref(&self) -> &$common {
                &self.common
            }
        }

        impl std::ops::DerefMut for $outer {
            fn deref_mut(&mut self) -> &mut $common {
                &mut self.common
            }
        }
    };
}
pub(crate) use with_common;
