//! Lists that stay small and quick with an entry for each of a million ranks.

/// Many short lists, numbered from 0, in two allocations.
pub struct Lists<T> {
    /// One more than there are lists.
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl<T> Lists<T> {
    /// Room that is never filled takes no memory, whereas growing leaves holes that do.
    pub fn with_capacity(lists: usize, items: usize) -> Self {
        let mut starts = Vec::with_capacity(lists + 1);
        starts.push(0);
        Self { starts, items: Vec::with_capacity(items) }
    }

    pub fn get(&self, list: usize) -> &[T] {
        &self.items[self.starts[list] as usize..self.starts[list + 1] as usize]
    }

    pub fn get_mut(&mut self, list: usize) -> &mut [T] {
        &mut self.items[self.starts[list] as usize..self.starts[list + 1] as usize]
    }

    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.starts.push(self.items.len() as u32);
    }
}

impl<T: Copy + Default> Lists<T> {
    /// Sorts items into `count` lists, and keeps their order. `each` is run twice, and gives each item with its list.
    pub fn sorted(count: usize, each: impl Fn(&mut dyn FnMut(usize, T))) -> Self {
        let mut starts = vec![0u32; count + 2];
        each(&mut |list, _| starts[list + 2] += 1);
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut items = vec![T::default(); starts.pop().unwrap_or(0) as usize];
        each(&mut |list, item| {
            items[starts[list + 1] as usize] = item;
            starts[list + 1] += 1;
        });
        Self { starts, items }
    }
}

/// Where `key` is in `sorted`. That is mostly at `usual`, as when no rank is missing.
pub fn position_by<T, K: Ord>(sorted: &[T], key: K, usual: usize, key_of: impl Fn(&T) -> K) -> Option<usize> {
    let usual = Some(usual).filter(|at| sorted.get(*at).is_some_and(|found| key_of(found) == key));
    usual.or_else(|| sorted.binary_search_by_key(&key, key_of).ok())
}

pub fn position_of<K: Ord + Copy, V>(sorted: &[(K, V)], key: K, usual: u32) -> Option<usize> {
    position_by(sorted, key, usual as usize, |(found, _)| *found)
}

pub fn look_up<K: Ord + Copy, V: Copy>(sorted: &[(K, V)], key: K, usual: u32) -> Option<V> {
    position_of(sorted, key, usual).map(|at| sorted[at].1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorting_keeps_the_order_within_a_list() {
        let items = [(2, 'a'), (0, 'b'), (2, 'c'), (3, 'd')];
        let lists = Lists::sorted(5, |add| items.iter().for_each(|(list, item)| add(*list, *item)));
        let words: Vec<String> = (0..5).map(|list| lists.get(list).iter().collect()).collect();
        assert_eq!(words, ["b", "", "ac", "d", ""]);
    }
}
