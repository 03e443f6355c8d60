package adaptive

import "math"

// moments sums up a set of numbers.
type moments struct{ count, sum, squares float64 }

func (m *moments) add(x, weight float64) {
	m.count += weight
	m.sum += weight * x
	m.squares += weight * x * x
}

func (m *moments) mean() float64 { return m.sum / m.count }

func (m *moments) variance() float64 { return max(m.squares/m.count-m.mean()*m.mean(), 0) }

// high returns a value that most of the numbers are below.
func (m *moments) high() float64 { return m.mean() + math.Sqrt(m.variance()) }

// low returns a value that most of the numbers are above.
func (m *moments) low() float64 { return m.mean() - math.Sqrt(m.variance()) }

// An average is a weighted mean with a standard error.
type average struct {
	moments
	squaredWeights float64
}

func (a *average) add(x, weight float64) {
	a.moments.add(x, weight)
	a.squaredWeights += weight * weight
}

// samples returns the number of equally weighted samples that would be as precise.
func (a *average) samples() float64 { return a.count * a.count / max(a.squaredWeights, 1e-30) }

func (a *average) estimate() (mean, stdErr float64) {
	if a.count == 0 {
		return 0, 0
	}
	return a.mean(), math.Sqrt(a.variance() / a.samples())
}
