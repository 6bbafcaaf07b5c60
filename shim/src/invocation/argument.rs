//! One word of a call's arguments.

/// One of the program's arguments. A narrow one arrives with garbage in its upper half.
///
/// The methods that follow a pointer are unsafe. `pointers` wraps them wherever a role alone says what the pointer leads to.
#[derive(Clone, Copy)]
pub struct Argument(pub(super) usize);

impl Argument {
    #[inline(always)]
    pub fn word(self) -> u64 {
        self.0 as u64
    }

    #[inline(always)]
    pub fn int(self) -> i32 {
        self.0 as i32
    }

    /// An `MPI_Count` or `MPI_Aint` if `wide`, else an `int`.
    #[inline(always)]
    pub fn number(self, wide: bool) -> i64 {
        if wide { self.0 as i64 } else { self.int().into() }
    }

    /// # Safety
    /// The argument must point to more than `at` integers of type `T`.
    #[inline(always)]
    pub(super) unsafe fn read<T>(self, at: usize) -> T {
        // SAFETY: the caller vouches for the array.
        unsafe { (self.0 as *const T).add(at).read_unaligned() }
    }

    /// # Safety
    /// The argument must be null, or point to more than `at` values of `int`.
    #[inline(always)]
    pub unsafe fn int_at(self, at: usize) -> Option<i32> {
        // SAFETY: the caller vouches for the array.
        (self.0 != 0).then(|| unsafe { self.read(at) })
    }

    /// # Safety
    /// The argument must be null, or point to more than `at` numbers of that width.
    #[inline(always)]
    pub unsafe fn number_at(self, at: usize, wide: bool) -> Option<i64> {
        // SAFETY: the caller vouches for the array.
        (self.0 != 0).then(|| unsafe { if wide { self.read(at) } else { self.read::<i32>(at).into() } })
    }

    /// # Safety
    /// The argument must be null, or point to a number of that width for each of `places`.
    pub unsafe fn read_numbers<'a>(self, wide: bool, places: impl Iterator<Item = &'a mut i64>) {
        // SAFETY: the caller vouches for the array.
        unsafe {
            match (self.0, wide) {
                (0, _) => {}
                (_, true) => places.enumerate().for_each(|(at, place)| *place = self.read(at)),
                (_, false) => places.enumerate().for_each(|(at, place)| *place = self.read::<i32>(at).into()),
            }
        }
    }

    /// # Safety
    /// The argument must be null, or point to more than `at` handles of that width.
    #[inline(always)]
    pub unsafe fn handle_at(self, at: usize, wide: bool) -> Option<u64> {
        // SAFETY: the caller vouches for the array.
        (self.0 != 0).then(|| unsafe { if wide { self.read(at) } else { self.read::<u32>(at).into() } })
    }
}
