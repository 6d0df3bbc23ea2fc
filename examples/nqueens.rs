//! Counts the ways to place N queens that do not attack each other, and then finds one of them.
//!
//! `cargo run --release --example nqueens -- [N]`
//!
//! Every placement is a child of a join, down to the last row: there is no cut-off.

// Rust cannot prove a recursive `async fn` to be `Send`, so recursion spells its return type out.
#![allow(clippy::manual_async_fn)]

use std::time::Instant;

use tines::{first_ok, join_all};

/// Sets of columns, as bits.
#[derive(Clone, Copy)]
struct Board {
    /// Those that have no queen yet.
    empty: u32,
    /// Those that the two kinds of diagonal attack in the next row.
    leftward: u32,
    rightward: u32,
}

impl Board {
    fn new(size: u32) -> Self {
        Self { empty: (1 << size) - 1, leftward: 0, rightward: 0 }
    }

    /// Each safe column of the next row, and the board with a queen there.
    fn moves(self) -> impl Iterator<Item = (u32, Self)> {
        let mut safe = self.empty & !(self.leftward | self.rightward);
        (0..safe.count_ones()).map(move |_| {
            let column = safe.trailing_zeros();
            let queen = 1 << column;
            safe ^= queen;
            let (leftward, rightward) =
                ((self.leftward | queen) << 1, (self.rightward | queen) >> 1);
            (column, Self { empty: self.empty ^ queen, leftward, rightward })
        })
    }
}

fn count(board: Board) -> impl Future<Output = u64> + Send {
    async move {
        if board.empty == 0 {
            return 1;
        }
        let children = board.moves().map(|(_, next)| async move || count(next).await);
        join_all(children).await.into_iter().sum()
    }
}

/// The columns of the remaining queens, last row first. A solution cancels the other searches.
fn solve(board: Board) -> impl Future<Output = Result<Vec<u32>, ()>> + Send {
    async move {
        if board.empty == 0 {
            return Ok(Vec::new());
        }
        let children = board.moves().map(|(column, next)| {
            async move || {
                let mut columns = solve(next).await?;
                columns.push(column);
                Ok::<_, ()>(columns)
            }
        });
        first_ok(children).await.map_err(drop)
    }
}

fn main() -> Result<(), String> {
    let size = std::env::args().nth(1).map_or(Some(13), |text| text.parse().ok());
    let size = size.filter(|size| (1..=20).contains(size)).ok_or("N must be from 1 to 20")?;

    let start = Instant::now();
    let solutions = tines::block_on(count(Board::new(size)));
    println!("{size} queens: {solutions} solutions in {:.1?}", start.elapsed());

    for column in tines::block_on(solve(Board::new(size))).unwrap_or_default() {
        let squares: Vec<_> = (0..size).map(|c| if c == column { "Q" } else { "." }).collect();
        println!("{}", squares.join(" "));
    }
    Ok(())
}
