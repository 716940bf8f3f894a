package cells

import "testing"

func TestValuesThatDifferInAnyByteAreNotEqual(t *testing.T) {
	t.Parallel()
	const text = "abcdefghijklmnopqrst"
	for n := range len(text) {
		values := []string{"first", text[:n]}
		if !equalValues(values, CloneValues(values)) || equalValues(values, values[:1]) || equalValues(values, []string{"first", text[:n+1]}) {
			t.Errorf("wrong at length %d", n)
		}
		for i := range n {
			if equalValues(values, []string{"first", text[:i] + "-" + text[i+1:n]}) {
				t.Errorf("byte %d of %d is not compared", i, n)
			}
		}
	}
}
