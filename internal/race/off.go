//go:build !race

// Package race lets tests that measure memory stand aside for the race detector, which changes it.
package race

// Enabled tells whether the race detector is on.
const Enabled = false
