//! Tells a change from the noise between equal runs.

/// Student's t that chance exceeds once in 100 times, in either direction, from each number of
/// degrees of freedom up to the next.
const CRITICAL_T: [(usize, f64); 15] = [
    (1, 63.657),
    (2, 9.925),
    (3, 5.841),
    (4, 4.604),
    (5, 4.032),
    (6, 3.707),
    (7, 3.499),
    (8, 3.355),
    (10, 3.169),
    (12, 3.055),
    (15, 2.947),
    (20, 2.845),
    (30, 2.750),
    (60, 2.660),
    (120, 2.617),
];

/// One measure in several runs.
#[derive(Clone, Copy, Debug)]
pub struct Values {
    count: usize,
    pub mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

impl Values {
    /// `None` if there are none.
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let values = Vec::from_iter(values);
        // Counting from the first keeps the mean of equal values exact.
        let (count, first) = (values.len(), *values.first()?);
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count as f64;
        let squares = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Self {
            count,
            mean,
            squares,
        })
    }

    /// The standard deviation, which one run does not have.
    pub fn spread(self) -> Option<f64> {
        (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt())
    }

    /// Whether the means differ, by Student's test. `None` with one run a side.
    pub fn stands_out_from(self, other: Self) -> Option<bool> {
        let freedom = self.count + other.count - 2;
        let (_, critical) = CRITICAL_T.iter().rfind(|(least, _)| *least <= freedom)?;
        let variance = (self.squares + other.squares) / freedom as f64;
        let error = (variance / self.count as f64 + variance / other.count as f64).sqrt();
        Some((self.mean - other.mean).abs() > critical * error)
    }
}
