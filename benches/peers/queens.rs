//! The n-queens board, and the count of its solutions on rayon.

use rayon::prelude::*;

/// The squares of the next row that the queens so far attack, as bit masks.
#[derive(Clone, Copy, Default)]
pub struct Board<const SIZE: u32> {
    columns: u32,
    left_diagonals: u32,
    right_diagonals: u32,
}

impl<const SIZE: u32> Board<SIZE> {
    pub fn is_full(self) -> bool {
        self.columns.count_ones() == SIZE
    }

    pub fn try_add_queen(self, column: u32) -> Option<Self> {
        let (Self { columns, left_diagonals, right_diagonals }, queen) = (self, 1 << column);
        ((columns | left_diagonals | right_diagonals) & queen == 0).then_some(Self {
            columns: columns | queen,
            left_diagonals: (left_diagonals | queen) << 1,
            right_diagonals: (right_diagonals | queen) >> 1,
        })
    }

    pub fn count_on_rayon(self) -> u64 {
        if self.is_full() {
            return 1;
        }
        let columns = (0..SIZE).into_par_iter();
        columns.filter_map(|column| self.try_add_queen(column)).map(Self::count_on_rayon).sum()
    }
}
