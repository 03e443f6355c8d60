package guard

import (
	"math"
	"strconv"
	"testing"
)

func TestNumbersKeepTheirTextWhenTheBufferRunsOut(t *testing.T) {
	numbers := []int64{0, 7, 10, 99, 100, 101, 1000, 1_800_000_011, 5, math.MaxInt64, 3}
	for size := range 50 {
		b, values := valueBuffer{make([]string, size/8), make([]byte, size)}, [][]string{}
		for _, n := range numbers {
			values = append(values, b.number(n))
		}
		for i, value := range values {
			if cap(value) != 1 || value[0] != strconv.FormatInt(numbers[i], 10) {
				t.Errorf("with %d bytes, %d became %q", size, numbers[i], value)
			}
		}
	}
}
